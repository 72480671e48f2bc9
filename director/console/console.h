// The director's HTTP port: the console's page and its calls, /metrics and /healthz.
#pragma once

#include <memory>

#include "director/children.h"
#include "director/config_keeper.h"

namespace dbe {

// It serves on threads of its own until it is destroyed.
class Console {
 public:
  // Both must outlive it.
  static StatusOr<std::unique_ptr<Console>> Start(const ConfigKeeper& keeper, OrderedCaching& caching);
  virtual ~Console() = default;
};

}  // namespace dbe

#pragma once

#include <list>
#include <thread>
#include <vector>

#include "config/config.h"
#include "platform/log.h"

namespace dbe {

// What follows the closing of a source's audit files: `on_close`, notices to directors, and retention. Each has a
// thread, so that none waits for another, and keeps its place in the catalog, so that a restart loses nothing.
class Housekeeper {
 public:
  // Both must outlive it.
  Housekeeper(const Config& config, const HostSourceConfig& source);

  Status fault() const;

 private:
  std::list<Fault> faults_;
  std::vector<std::jthread> threads_;
};

// Tells one director that `afn` is the source's newest closed audit file.
Status SendNotice(const Config& config, const HostSourceConfig& source, const Endpoint& director, uint32_t afn);

}  // namespace dbe

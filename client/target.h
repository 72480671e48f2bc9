// Where `dbclient sync` keeps a replica.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/subscription.h"

namespace dbe {

// Commit makes the rows and the position durable together. A clone replaces the source's tables, and until its
// commit, readers of the target see the old ones.
class Target : public Consumer {
 public:
  // Empty before the first clone.
  virtual std::optional<Position> position() const = 0;
  // Drops what has not been committed.
  virtual void RollBack() = 0;
  // Without any password. It is the default name of its reader.
  virtual std::string name() const = 0;
};

StatusOr<std::unique_ptr<Target>> OpenTarget(const std::string& url, const std::string& source);

}  // namespace dbe

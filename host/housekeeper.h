#pragma once

#include <list>
#include <thread>
#include <vector>

#include "config/config.h"
#include "host/engine.h"
#include "platform/log.h"

namespace dbe {

// What goes on beside a source's capture: `on_close`, notices to directors, retention and the held-log alarm. Each has
// a thread, so that none waits for another, and keeps its place in the catalog, so that a restart loses nothing.
class Housekeeper {
 public:
  // All must outlive it. A mirror has no engine.
  Housekeeper(const Config& config, const HostSourceConfig& source, const Engine* engine);

  Status fault() const;

 private:
  std::list<Fault> faults_;
  std::vector<std::jthread> threads_;
};

// Tells one director that `afn` is the source's newest closed audit file.
Status SendNotice(const Config& config, const HostSourceConfig& source, const Endpoint& director, uint32_t afn);

}  // namespace dbe

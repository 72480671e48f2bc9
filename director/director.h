#pragma once

#include <functional>

#include "config/config.h"

namespace dbe {

// Owns the port, hands connections to workers, and keeps the host and the caching running, until it is told to stop.
// Calls `ready` once it listens.
Status RunDirector(const Config& config, const std::function<void()>& ready);

}  // namespace dbe

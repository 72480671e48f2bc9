#pragma once

#include "config/config.h"

namespace dbe {

// Owns the port, hands connections to workers, and keeps the host and the caching running, until it is told to stop.
Status RunDirector(const Config& config);

}  // namespace dbe

#pragma once

#include "config/config.h"

namespace dbe {

// In Prometheus's text format. docs/operating.md lists them.
StatusOr<std::string> Metrics(const Config& config);

}  // namespace dbe

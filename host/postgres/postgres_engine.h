#pragma once

#include "host/engine.h"

namespace dbe {

std::unique_ptr<Engine> MakePostgresEngine(const std::string& url, const HostSourceConfig& source);

}  // namespace dbe

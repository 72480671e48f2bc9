#pragma once

#include "host/engine.h"

namespace dbe {

std::unique_ptr<Engine> MakeSqliteEngine(const Path& file, const HostSourceConfig& source);

}  // namespace dbe

#pragma once

#include "host/engine.h"

namespace dbe {

// A folder of record files. `source` must outlive it.
std::unique_ptr<Engine> MakeFilesEngine(const Path& folder, const HostSourceConfig& source);

}  // namespace dbe

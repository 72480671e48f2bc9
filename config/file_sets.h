#pragma once

#include "config/config.h"
#include "config/table.h"

namespace dbe {

// The [file.NAME] tables under a host source. Their layouts are read only when the source is used.
std::vector<FileSetConfig> ReadFileSets(const Table& source, const Path& directory);

}  // namespace dbe

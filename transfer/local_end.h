#pragma once

#include <memory>

#include "platform/file.h"
#include "transfer/file_end.h"

namespace dbe {

// `path` within `root`, which nothing that it is asked or sent can lead out of.
StatusOr<std::unique_ptr<FileEnd>> OpenLocalEnd(const Path& root, std::string path);

}  // namespace dbe

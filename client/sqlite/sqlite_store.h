#pragma once

#include "client/store.h"
#include "platform/file.h"

namespace dbe {

StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const Path& file, const std::string& source);

}  // namespace dbe

#pragma once

#include "client/target.h"

namespace dbe {

StatusOr<std::unique_ptr<Target>> OpenSqliteTarget(const Path& file, const std::string& source);

}  // namespace dbe

#pragma once

#include "client/store.h"

namespace dbe {

StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url, const std::string& source);

}  // namespace dbe

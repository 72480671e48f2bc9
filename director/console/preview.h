#pragma once

#include "audit/json.h"
#include "config/config.h"
#include "dbenterprise/v1/console.pb.h"

namespace dbe {

// The data sets that the request's statements would pass from its source and, if it asks, their first rows.
Status WritePreview(const Config& config, const pb::ConsoleRequest& request, JsonLines& out);

}  // namespace dbe

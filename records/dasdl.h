// Unisys DMSII's DASDL, with the record layout that its published descriptions give.
#pragma once

#include <string_view>

#include "platform/status.h"
#include "records/item.h"

namespace dbe {

// Its data sets and remaps, or only those of `logical_database`, under the names that it gives them. Fails with
// kInvalidArgument, naming the line and column.
StatusOr<std::vector<RecordDescription>> ReadDasdl(const std::string& file, std::string_view text,
                                                   const std::string& logical_database);

}  // namespace dbe

#pragma once

#include "client/store.h"
#include "platform/file.h"

namespace dbe {

// A file for each data set, only ever appended to. A state file beside them, replaced at each commit, says how much
// of each was committed; the rest is cut off when the store is next opened. `extension` is "csv" or "jsonl".
StatusOr<std::unique_ptr<Store>> OpenFileStore(const Path& folder, const std::string& extension,
                                               const StoreOptions& options);

}  // namespace dbe

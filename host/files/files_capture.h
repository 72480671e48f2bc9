#pragma once

#include "host/engine.h"

namespace dbe {

// Looks at the folder several times a second. All that is new in one file set at one look is one transaction.
StatusOr<std::unique_ptr<Capture>> ConnectFiles(const Path& folder, const HostSourceConfig& source,
                                                const CaptureContext& context);

}  // namespace dbe

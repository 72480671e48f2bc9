// Replaces the damaged parts of a base source's caches with what lies behind them.
//
// It runs while no writer has the caches open, so even the newest file can be replaced whole. Readers stay, and find
// the new file as they do after a repack.
#pragma once

#include <vector>

#include "config/config.h"
#include "rpc/source.h"

namespace dbe {

// The base, then its cached local sources.
std::vector<const SourceConfig*> CachesOf(const Config& config, const SourceConfig& base);
bool HasSuspects(const Config& config, const SourceConfig& base);

// Clears each suspect, mends it, or gives it up if what is behind no longer has it. The caller holds the source's
// role. Fails, leaving the rest suspect, if upstream cannot be asked now.
Status MendCaches(const Config& config, const SourceConfig& base, const SourcePtr& upstream,
                  const Cancelled& cancelled);

}  // namespace dbe

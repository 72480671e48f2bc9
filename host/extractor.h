#pragma once

#include "host/engine.h"
#include "rpc/source.h"

namespace dbe {

// Reads several tables at a time, smallest first, and gives their frames to `sink` one at a time.
Status SendExtraction(const Extraction& extraction, const Cancelled& cancelled, ExtractSink& sink);

}  // namespace dbe

#pragma once

#include <string>

#include "audit/batch.h"
#include "audit/frame.h"

namespace dbe {

// A frame with the bytes that it views.
struct OwnedFrame {
  std::string storage;
  Frame frame;
};

Status EncodeFrame(const Batch& batch, OwnedFrame& out);

// Reuses the memory of `batch`. Fails with kDataLoss.
Status DecodeFrame(const Frame& frame, const LayoutMap& layouts, Batch& batch);

}  // namespace dbe

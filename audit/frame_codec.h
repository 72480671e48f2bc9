#pragma once

#include <string>

#include "audit/batch.h"
#include "audit/frame.h"

namespace dbe {

// Protobuf's own limit is 2 GiB. One update's images must fit in this.
inline constexpr size_t kMaxPlainBodyBytes = size_t{2000} << 20;

// A frame with the bytes that it views.
struct OwnedFrame {
  std::string storage;
  Frame frame;
};

Status EncodeFrame(const Batch& batch, OwnedFrame& out);

// Reuses the memory of `batch`. Fails with kDataLoss.
Status DecodeFrame(const Frame& frame, const LayoutMap& layouts, Batch& batch);

}  // namespace dbe

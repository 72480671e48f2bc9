// The bounds on what is stored and sent. docs/guarantees.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dbe {

inline constexpr int kMaxColumns = 2048;
inline constexpr uint32_t kMaxFrameUpdates = 1 << 16;
// A cell can take one bit in a frame and takes nine bytes once decoded. The largest audit block of the widest table
// fits.
inline constexpr uint64_t kMaxFrameCells = 1 << 25;
// Protobuf's own limit is 2 GiB. One update's images must fit in this.
inline constexpr size_t kMaxPlainBodyBytes = size_t{2000} << 20;
inline constexpr size_t kMaxRecordBytes = kMaxPlainBodyBytes + (32 << 20);

}  // namespace dbe

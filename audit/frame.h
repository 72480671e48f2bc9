// A stored frame, and what can be learnt from its header alone.
#pragma once

#include <string_view>

#include "audit/limits.h"
#include "audit/location.h"

namespace dbe {

// The views live as long as the bytes that were parsed.
struct Frame {
  std::string_view bytes;
  std::string_view body;
  pb::FrameHeader header;

  // Reads the frame that `from` starts with, checking its checksums and header. Fails with kDataLoss.
  Status Parse(std::string_view from);

  Location begin() const { return Location::From(header.begin()); }
  Location end() const { return Location::From(header.end()); }
  bool closes_file() const { return header.end().afn() > header.begin().afn(); }
  // How many of its updates lie before `location`.
  uint32_t CountBefore(Location location) const;
  // Of its last transaction; 0 if it has none.
  int64_t LastCommitTime() const;
};

// Gives the locations of a frame's updates, asked for in rising order.
class LocationWalker {
 public:
  explicit LocationWalker(const pb::FrameHeader& header) : header_(header), next_(Location::From(header.begin())) {}

  Location At(uint32_t update) {
    while (update >= run_end_ && run_ < header_.run_sizes_size()) NextRun();
    Location location = next_;
    if (update < run_end_) (location.part == 0 ? location.index : location.part) -= run_end_ - update;
    return location;
  }

  // The boundary just after an update.
  Location After(uint32_t update) { return At(update).Next(); }

 private:
  void NextRun() {
    if (header_.run_blocks(run_) != 0) next_ = {next_.afn, next_.absn + header_.run_blocks(run_)};
    next_.index += header_.run_gaps(run_);
    next_.part = header_.run_parts().empty() ? 0 : header_.run_parts(run_);
    (next_.part == 0 ? next_.index : next_.part) += header_.run_sizes(run_);
    run_end_ += header_.run_sizes(run_++);
  }

  const pb::FrameHeader& header_;
  Location next_;  // Just after the runs passed so far.
  uint32_t run_end_ = 0;
  int run_ = 0;
};

}  // namespace dbe

#pragma once

#include "platform/waker.h"
#include "rpc/source.h"

namespace dbe {

// A feed that waits for its frames.
class PatientFeed {
 public:
  PatientFeed(Source& source, const Position& from, const Cancelled& cancelled)
      : cancelled_(cancelled), feed_(source.Follow(from, [this] { waker_.Wake(); })) {}

  // Null if it has caught up.
  StatusOr<const Frame*> Next() {
    while (!cancelled_()) {
      DBE_ASSIGN(const Frame* frame, feed_->Next());
      if (frame != nullptr || feed_->caught_up()) return frame;
      Wait(absl::Milliseconds(100));
    }
    return absl::CancelledError("interrupted");
  }

  // Returns when there may be more.
  void Wait(absl::Duration patience) const { waker_.Wait(patience); }

  const LayoutMap& layouts() const { return feed_->layouts(); }

 private:
  const Cancelled cancelled_;
  const Waker waker_;
  const FeedPtr feed_;
};

}  // namespace dbe

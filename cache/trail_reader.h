#pragma once

#include <optional>

#include "audit/layout.h"
#include "cache/frame_file.h"
#include "cache/trail_folder.h"

namespace dbe {

// Reads a trail's published frames in order, from any process. It checks that each frame begins where the last
// ended, and finds its place again when a file is repacked under it.
class TrailReader {
 public:
  TrailReader(TrailFolder folder, Position from) : folder_(std::move(folder)), next_(std::move(from)) {}

  // The frame that holds position(), valid until the next call; it may begin earlier. Null if the trail has no more
  // for now. Fails with kOutOfRange if retention has removed that place, and with kDataLoss on damage.
  StatusOr<const Frame*> Next();

  // Treats the trail as ending before its open audit file.
  void ReadClosedFilesOnly() { closed_files_only_ = true; }
  // For another process's trail, perhaps on a share: it goes this far whatever the tip says, and opens no catalog, so
  // layouts() stays empty.
  void ReadUpTo(Location end) { told_end_ = end; }
  void MoveTo(Location location);

  Location position() const { return next_.location; }
  // The trail's end when Next last looked; empty if it had none under this reader's identity.
  const std::optional<Location>& end() const { return end_; }
  // After a null: the reader stands at the trail's end, a quiet point, rather than beyond it.
  bool AtEnd() const {
    return end_ && (next_.location == *end_ || (next_.location.afn == end_->afn && next_.location.index == 0));
  }
  // Includes those of every frame returned.
  const LayoutMap& layouts() const { return layouts_; }

 private:
  Status LookAtTip();
  Status OpenFile();
  Status MissingFile() const;
  StatusOr<const Frame*> ReadFrame();
  Status LoadLayouts(const Frame& frame);

  TrailFolder folder_;
  Position next_;
  bool closed_files_only_ = false;
  std::optional<Location> end_;
  std::optional<Location> told_end_;
  std::optional<FrameFileReader> file_;
  LayoutMap layouts_;
};

}  // namespace dbe

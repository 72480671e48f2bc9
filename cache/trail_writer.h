// The one writer of a trail.
//
// Readers see only what is published, and only whole transactions are: publishing stops at the last frame that ends
// at a quiet point. Recovery keeps exactly such frames. It tells a torn tail from corruption by the tip, which
// records how far the files had been synced. The host syncs before it publishes; a cache need not, since it can
// fetch the same locations again.
//
// After any failure the writer refuses further work, because the files may not hold what it thinks. Open it again.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cache/catalog.h"
#include "cache/repack.h"
#include "cache/seek_index.h"
#include "cache/trail_folder.h"

namespace dbe {

class TrailWriter {
 public:
  enum class Repacking { kNever, kWhenWorthwhile };

  // Locks and recovers the trail. Fails with kAborted if another writer still has it after `patience`.
  static StatusOr<std::unique_ptr<TrailWriter>> Open(const TrailFolder& folder, Repacking repacking,
                                                     absl::Duration patience = absl::ZeroDuration());

  bool started() const { return started_; }
  // Drops all audit and extracts, and begins again at the start of an audit file.
  Status Start(const Position& begin, const pb::TrailLabel& label = {}, const std::string& capture_state = "");
  // For a mirror: the header that the next file is to have, so that it has the bytes of its original.
  void CopyHeader(pb::FileHeader header) { copied_header_ = std::move(header); }

  // `frame` must begin at end(). Its layouts are stored first.
  Status Append(const Frame& frame, const LayoutMap& layouts);
  // Creates the next audit file now, rather than with its first frame.
  Status OpenNextFile();
  Status Sync();
  Status Publish();
  // Drops the frames of a transaction that has not ended.
  Status RollBack();
  // Syncs, publishes and completes any repacking that is worthwhile.
  Status Finish();

  // Fails with kDataLoss if the files that it has open are no longer those that readers find.
  Status CheckFiles() const;

  const TrailFolder& folder() const { return folder_; }
  const Catalog& catalog() const { return catalog_; }
  const Identity& identity() const { return identity_; }
  Location end() const { return end_; }
  Location synced() const { return synced_; }
  // As of the last quiet point.
  const std::string& capture_state() const { return capture_state_; }
  int64_t clock() const { return clock_; }
  uint32_t newest_afn() const { return afn_; }
  uint64_t newest_file_bytes() const { return size_; }

 private:
  TrailWriter(TrailFolder folder, Repacking repacking, File tip_file, Catalog catalog);

  Status Recover();
  Status Adopt(const FrameFileReader& file);
  void Note(const Frame& frame);
  Status Flush();
  Status StoreLayouts(const Frame& frame, const LayoutMap& layouts);
  Status WriteTip();
  Status AdvanceRepack(bool wait);
  Status InstallRepacked();
  Status Guarded(absl::FunctionRef<Status()> work);

  const TrailFolder folder_;
  const Repacking repacking_;
  const File tip_file_;  // Its lock is the trail's.
  const Catalog catalog_;
  Status failure_;
  SpaceReserve reserve_;

  bool started_ = false;
  Identity identity_;
  pb::TrailLabel label_;
  std::optional<pb::FileHeader> copied_header_;
  LayoutMap layouts_;  // Those in the catalog.
  Location end_;
  Location quiet_end_;
  Location synced_;
  Tip published_;
  std::string capture_state_;
  int64_t clock_ = 0;
  int64_t commit_time_ = 0;
  uint64_t updates_ = 0;

  // The newest file.
  uint32_t afn_ = 0;
  File file_;
  SeekIndexBuilder index_;
  std::string unwritten_;  // Its last frames, gathered into one write.
  uint64_t size_ = 0;      // Counts unwritten_.
  uint64_t quiet_size_ = 0;
  RepackGauge gauge_;
  std::unique_ptr<Repack> repack_;
};

// On this machine.
pb::TrailLabel LabelFor(const std::string& source, bool is_cache);

}  // namespace dbe

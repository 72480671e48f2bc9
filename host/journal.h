// What an engine writes committed transactions into. It gives updates their locations, groups them into audit
// blocks, closes audit files, and remembers each data set's layout.
#pragma once

#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>

#include "audit/frame_codec.h"
#include "cache/trail_writer.h"

namespace dbe {

struct DataSet {
  LayoutPtr layout;  // The last one that the audit announced.
  pb::CaptureMarks marks;
};

// A table as the database has it now. The layout has no id yet.
struct Table {
  Layout layout;
  pb::CaptureMarks marks;
};

class Journal {
 public:
  // Begins a new lineage in which `tables` are captured from the start.
  static Status Start(TrailWriter& writer, const std::string& lineage, const std::string& capture_state,
                      const std::vector<Table>& tables);
  static StatusOr<std::unique_ptr<Journal>> Open(TrailWriter& writer, uint64_t audit_file_bytes);

  void Begin(int64_t commit_time);
  // The caller then adds the update's images to each column of the result. `bytes` is about how large they are.
  StatusOr<Images*> Add(UpdateType type, const LayoutPtr& layout, size_t bytes = 0);
  // Who makes the transaction's updates from here on; null for the application. `version` is another site's, or 0.
  void SetOrigin(const pb::Origin* origin, int64_t version = 0);
  // The same for the last update alone, before any other is added.
  void StampLast(const pb::Origin& origin, int64_t version);
  // `capture_state` tells the engine where to resume after this transaction. One without updates leaves no trace.
  Status End(std::string capture_state);

  // Between transactions: makes all of them durable, then visible.
  Status Commit();
  // Also commits. Returns the closed file's number.
  StatusOr<uint32_t> CloseFile();

  // Inside a transaction: announces the layout if it is new. It is remembered by the next commit.
  StatusOr<LayoutPtr> Define(Table table);
  // The same for a layout that serves until the data set's reload, which it makes due.
  StatusOr<LayoutPtr> DefineInterim(Table table);
  // Durable at once, so that the need survives a crash.
  Status MakeReloadDue(const std::string& dataset);
  // Remembered by the next commit.
  void SetMarks(const std::string& dataset, pb::CaptureMarks marks);
  // Inside a transaction: drops the data sets that are not among `tables`.
  Status ForgetAllBut(const std::vector<Table>& tables);
  const std::map<std::string, DataSet>& datasets() const { return datasets_; }
  const LayoutMap& all_layouts() const { return layouts_; }
  LayoutList CurrentLayouts() const;

  bool inside_transaction() const { return inside_; }
  bool has_updates() const { return has_updates_; }
  bool file_is_empty() const { return end().location.index == 0; }
  // These two are as of the last commit.
  Position end() const { return {writer_.identity(), writer_.synced()}; }
  const std::string& capture_state() const { return committed_state_; }
  const Catalog& catalog() const { return writer_.catalog(); }

 private:
  Journal(TrailWriter& writer, uint64_t audit_file_bytes);

  void NoteOwner(const DataSet& dataset);
  void AddFormerNames(const LayoutPtr& last, Table& table) const;
  LayoutPtr Remember(Table table);
  Status SaveMarks() const;
  Status SaveDataSets();
  Status WriteBlock();
  Status SyncAndPublish();

  TrailWriter& writer_;
  const uint64_t audit_file_bytes_;
  std::map<std::string, DataSet> datasets_;
  LayoutMap layouts_;
  absl::flat_hash_map<uint64_t, LayoutPtr> owners_;  // The last data set that each relation was part of.
  uint32_t last_layout_id_ = 0;
  bool datasets_changed_ = false;
  bool close_due_ = false;

  Batch block_;
  absl::flat_hash_map<uint32_t, uint32_t> images_by_layout_;
  size_t block_bytes_ = 0;
  OwnedFrame encoded_;
  bool inside_ = false;
  bool has_updates_ = false;  // The open transaction does.
  int64_t commit_time_ = 0;
  int64_t own_version_ = 0;    // Of the open transaction, if that is not its commit time.
  int64_t foreign_clock_ = 0;  // The greatest of other sites' versions.
  std::optional<pb::Origin> origin_;
  int64_t origin_version_ = 0;
  uint32_t origin_number_ = 0;                                // In the block; 0 until it is needed.
  std::pair<const pb::Origin*, uint32_t> last_stamped_ = {};  // The same for StampLast.
  std::string committed_state_;
  absl::Time last_publication_;
};

}  // namespace dbe

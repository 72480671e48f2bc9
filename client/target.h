// A replica of one source in some store: which data sets it tracks, under which layouts, and up to where.
//
// A clone or a reload fills a staging table, which takes the data set's later updates too and replaces the rows of
// its real table at the next commit. So readers see the old rows until the new are whole.
#pragma once

#include <set>

#include "client/store.h"
#include "client/subscription.h"

namespace dbe {

class Target final : public Consumer {
 public:
  struct Options {
    bool take_over = false;  // Tables that exist already may be emptied and used.
    bool temporary = false;  // Clones are for comparing: nothing records them, and they go with the connection.
  };

  Target(std::unique_ptr<Store> store, Options options) : store_(std::move(store)), options_(options) {}

  Store& store() { return *store_; }
  // These two are as of Lock, with the changes since.
  const std::optional<Position>& position() const { return position_; }
  const DataSetStates& datasets() const { return datasets_; }

  // Begins a transaction in which no other process can move the position, and reads the state anew.
  Status Lock();
  // Commits without moving the position.
  Status Save();
  void RollBack();

  // The data set is left alone until it is cloned. A staged clone of it is discarded.
  Status MarkStale(const std::string& dataset);
  // For a data set that the filter no longer passes.
  Status Remove(const std::string& dataset);
  Status MarkDropped(const std::string& dataset);

  // Each of these commits as it goes, and leaves the position alone.
  Status BeginStaging(const Position& position, const LayoutList& layouts);
  Status Stage(const Batch& batch, std::span<const Update> updates);

  // From now on the data set's updates go to its staged clone, which the next commit installs.
  void Adopt(const std::string& dataset);
  // For temporary clones: takes them out of the state, so that the real tables can be updated, and puts one back.
  DataSetStates SetAside();
  Status Adopt(const std::string& dataset, const pb::TargetDataSet& aside);
  std::set<std::string> adopted() const { return working_; }
  // Installs and alters what a commit would.
  Status Settle();
  // Of an adopted data set. Its clone is then dropped, unless it is to be kept.
  StatusOr<std::vector<Difference>> Compare(const std::string& dataset, bool keep_if_different);

  // Both fail with kAlreadyExists if another process has moved the position.
  Status Take(const Batch& batch, std::span<const Update> updates) override;
  Status Commit(const Position& position) override;

  Status AdvanceSequences(const pb::SequencePositions& positions);

 private:
  Status Begin(bool lock);
  Status Write(const std::string& dataset);
  Place RealPlace(const std::string& dataset) const;
  Place StagedPlace(const std::string& dataset) const;
  Status Claim(const Layout& layout);
  Status DiscardStaging(const std::string& dataset);
  Status StartStaging(const LayoutPtr& layout);
  Status Reshape(const LayoutPtr& layout);
  StatusOr<TableWriter*> WriterFor(const LayoutPtr& layout);
  Status ApplyToTables(const Batch& batch, std::span<const Update> updates);
  Status AppendEvents(const Batch& batch, std::span<const Update> updates);
  Status ApplyMarker(const LayoutPtr& layout, UpdateType type);
  bool Tracks(const std::string& dataset) const;

  const std::unique_ptr<Store> store_;
  const Options options_;
  std::optional<Position> position_;
  DataSetStates datasets_;
  bool open_ = false;
  bool locked_ = false;

  std::set<std::string> working_;               // Data sets whose updates go to their staging table.
  std::map<std::string, LayoutPtr> announced_;  // Layouts not yet given to their tables; a purge may make it needless.
  absl::flat_hash_map<uint32_t, std::unique_ptr<TableWriter>> writers_;  // By layout id; null drops the updates.

  Position staging_position_;
  LayoutMap unfinished_;
  std::set<uint32_t> begun_;
  absl::Time last_save_;
};

}  // namespace dbe

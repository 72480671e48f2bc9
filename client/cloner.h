// Clones data sets into a target.
//
// Each is staged at the location of the extract that it came from, so a clone that was interrupted, or that adds a
// table to a replica, has data sets at different locations. Merging replays the audit from the earliest to the latest,
// giving each only the updates from its own location on.
#pragma once

#include "cli/output.h"
#include "client/annotator.h"
#include "client/target.h"

namespace dbe {

// Stages an extract, showing its progress.
class Stager final : public Consumer {
 public:
  Stager(Target& target, Annotator& annotator, std::string source)
      : target_(target), annotator_(annotator), source_(std::move(source)) {}

  Status BeginClone(const Position& position, const LayoutList& layouts) override;
  Status Take(const Batch& batch, std::span<const Update> updates) override;
  Status Commit(const Position& position) override;

  // For a clone that no audit will follow, and that would so wind the target back.
  void RefuseOlderExtracts() { refuses_older_ = true; }
  // A cache may describe one lineage and fetch its extract from a later one.
  void RefuseOtherLineages() { refuses_other_lineage_ = true; }

  uint64_t rows() const { return rows_; }
  size_t tables() const { return finished_; }

 private:
  void ShowProgress(uint32_t percent);

  Target& target_;
  Annotator& annotator_;
  const std::string source_;
  Progress progress_;
  LayoutMap layouts_;
  std::map<std::string, uint64_t> under_way_;  // Rows so far, by data set.
  uint64_t rows_ = 0;
  size_t finished_ = 0;
  bool refuses_older_ = false;
  bool refuses_other_lineage_ = false;
};

// Another lineage may be another database altogether, which is no reason to replace a replica unasked.
Status CheckLineage(const Target& target, const Identity& offered);

// The data sets that are stale and not yet staged.
std::vector<std::string> Unstaged(const Target& target);
// Whether the target's position still counts for some data set.
bool KeepsAny(const Target& target);

// Gives `target`, which is locked, the updates from `from` and before `to`. A data set in `starts` gets only those
// from its own location on, and any other those from `others_from` on.
Status Replay(Remote& remote, const SubscriptionOptions& options, const std::stop_token& stop, Annotator& annotator,
              Target& target, const Position& from, Location to, const std::map<std::string, Location>& starts,
              Location others_from);

// Brings all staged data sets and the tracked ones to one location, and commits them there. Those that are
// still unstaged were missing from `last_extract`.
StatusOr<Position> Merge(Remote& remote, const SubscriptionOptions& options, const std::stop_token& stop,
                         Annotator& annotator, Target& target, const Position& last_extract);

}  // namespace dbe

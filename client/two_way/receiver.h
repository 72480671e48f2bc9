// Takes the source's updates for one direction of two-way replication: holds back echoes, gathers the rest, and has
// them settled and committed together with the position.
#pragma once

#include <deque>

#include "client/two_way/settler.h"

namespace dbe {

struct ReceiverOptions {
  std::string reader;
  ConflictRule rule = ConflictRule::kLater;
  absl::Duration keep_revisions;
  size_t most_changes = 0;      // A transaction of the target ends at the first quiet point after so many.
  Location reloads_ignored_to;  // The operator has dealt with those before it.
};

class TwoWayReceiver final : public Consumer {
 public:
  struct Totals {
    uint64_t updates = 0;
    uint64_t echoes = 0;
    uint64_t conflicts = 0;
  };

  // The references must outlive it. `state` is as the target has it.
  TwoWayReceiver(Sites& sites, Peer& peer, const TwoWayState& state, ReceiverOptions options, Totals& totals,
                 const std::stop_token& stop)
      : sites_(sites),
        peer_(peer),
        options_(std::move(options)),
        totals_(totals),
        stored_(state),
        state_(state),
        versions_(sites, peer, state_, stop),
        settler_(sites, peer, versions_, state_, options_.rule) {}

  Status Take(const Batch& batch, std::span<const Update> updates) override;
  Status Commit(const Position& position) override;
  Status Pause() override;
  // Commits what has come, if that ends at a checkpoint.
  Status Finish();

  const Position& position() const { return *stored_.incoming; }

 private:
  Status TakeOne(const Batch& batch, const Update& update, int64_t commit_time);
  Status TakeMarker(const Batch& batch, const Update& update);
  void CheckRule(const pb::Origin& echo);
  Status Flush();

  Sites& sites_;
  Peer& peer_;
  const ReceiverOptions options_;
  Totals& totals_;
  TwoWayState stored_;
  TwoWayState state_;
  OwnVersions versions_;
  Settler settler_;

  std::deque<Batch> batches_;  // What `changes_` refer to.
  size_t held_bytes_ = 0;
  std::vector<KeyChange> changes_;
  std::vector<KeyChange> restated_;
  Versions new_tables_;     // Their marks, to be stored.
  std::string first_load_;  // The data set whose rows are coming for the first time.
  std::vector<Revision> revisions_;
  Totals uncommitted_;
  bool at_checkpoint_ = true;
  bool in_transaction_ = false;
  bool tables_changed_ = false;
  bool skipped_ = false;  // An update of a table that the target lacked.
  bool warned_of_rule_ = false;
  absl::Time last_commit_;
  absl::Time last_upkeep_;
};

}  // namespace dbe

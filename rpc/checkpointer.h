// Decides where one client's checkpoints fall and where its stream ends, from frame headers alone.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <vector>

#include "audit/frame.h"
#include "config/config.h"
#include "dbenterprise/v1/replication.pb.h"

namespace dbe {

// Every field of the result is set.
pb::CheckpointPolicy Grant(const CheckpointConfig& config, const pb::CheckpointPolicy& wanted);

// The part of a frame to send. Numbers count the frame's updates from its first.
struct Cut {
  struct Checkpoint {
    uint32_t after = 0;
    Location location;
    bool inside_transaction = false;
  };

  uint32_t skip = 0;
  uint32_t stop = 0;
  std::vector<Checkpoint> checkpoints;
  Location reached;
};

class Checkpointer {
 public:
  struct Limit {
    std::optional<Location> until;
    std::optional<int64_t> until_time;
  };

  Checkpointer(pb::CheckpointPolicy policy, Location from, Limit limit);

  // The result is valid until the next call.
  const Cut& Plan(const Frame& frame, absl::Time now);
  // Takes a checkpoint at position(), which the caller knows to be a quiet point.
  void TakeCheckpoint();

  Location position() const { return position_; }
  bool finished() const { return finished_; }
  bool inside_transaction() const { return inside_; }
  bool has_uncommitted_updates() const { return updates_ > 0; }
  bool gave_checkpoint() const { return gave_checkpoint_; }
  Location last_checkpoint() const { return last_checkpoint_; }

 private:
  bool ThresholdMet(absl::Time now) const;
  void Mark(uint32_t after);
  void PassUpdates(uint32_t stop);
  void SplitLongTransaction(LocationWalker& walker, uint32_t stop);
  void AtQuietPoint(absl::Time now);
  void Finish();

  const pb::CheckpointPolicy policy_;
  const Limit limit_;
  Location position_;
  bool finished_ = false;
  bool gave_checkpoint_ = false;
  bool inside_ = false;  // Some updates of an open transaction have been sent.
  Cut cut_;

  // Since the last checkpoint.
  Location last_checkpoint_;
  uint64_t updates_ = 0;
  uint64_t transactions_ = 0;
  std::optional<absl::Time> working_since_;
};

}  // namespace dbe

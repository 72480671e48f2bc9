// Turns a feed into the messages of one Follow call. It knows nothing of gRPC's threads.
#pragma once

#include <optional>

#include "config/run_folder.h"
#include "rpc/checkpointer.h"
#include "rpc/delivery_writer.h"
#include "rpc/source.h"

namespace dbe {

class Follower {
 public:
  // Works out where `request` starts and checks it, which may wait for an upstream server.
  static StatusOr<std::unique_ptr<Follower>> Open(const std::string& name, Source& source,
                                                  const CheckpointConfig& rules, const pb::FollowRequest& request,
                                                  const Cancelled& cancelled, Feed::Wake wake);
  Follower(FeedPtr feed, const pb::Start& start, const pb::FollowRequest& request);

  // The next message, if there is one now. It does not wait.
  std::optional<pb::Delivery> Next(Pace pace, absl::Time now);

  // Set once the call is to end, which is after Next has given its last message.
  const std::optional<Status>& outcome() const { return outcome_; }
  // Whether Next would have more without a wake.
  bool has_more() const { return writer_.has_message() || !idle_ || outcome_; }
  // When Next has a heartbeat or a checkpoint to give even without a wake.
  absl::Time next_due() const;

  Location position() const { return checkpointer_.position(); }
  const pb::CheckpointPolicy& policy() const { return policy_; }
  std::string_view tier() const { return feed_->tier(); }

 private:
  Status Fill(Pace pace, absl::Time now);
  void RunOut(absl::Time now);

  const FeedPtr feed_;
  const pb::CheckpointPolicy policy_;
  Checkpointer checkpointer_;
  DeliveryWriter writer_;
  std::optional<Status> outcome_;
  bool idle_ = false;
  bool told_caught_up_ = false;
  bool checkpoint_owed_ = false;
  absl::Time last_message_;
  absl::Time last_idle_checkpoint_ = absl::InfinitePast();
};

// Checks a client's reader name and notes its position.
Status NoteReader(Source& source, const std::string& name, const Position& position, bool forget = false);

}  // namespace dbe

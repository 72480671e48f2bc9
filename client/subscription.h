// A client's reading of one source, across lost connections and restarted servers.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <span>
#include <stop_token>

#include "audit/frame_codec.h"
#include "rpc/remote.h"
#include "rpc/retry.h"

namespace dbe {

// Gets each update once and in order. After an error it should drop what it has not committed.
class Consumer {
 public:
  virtual ~Consumer() = default;

  // Once, when following begins.
  virtual Status Start(const pb::Start& /*start*/) { return Ok(); }
  // Before the rows of a clone, which end with a commit.
  virtual Status BeginClone(const Position& /*position*/, const LayoutList& /*layouts*/) { return Ok(); }
  // `updates` are some of the batch's. In a clone, none means that its `finished_layout_id` is whole.
  virtual Status Take(const Batch& batch, std::span<const Update> updates) = 0;
  virtual Status Commit(const Position& position) = 0;
  // When no more has arrived for now.
  virtual Status Pause() { return Ok(); }
};

// Decodes an extract for a consumer.
class CloneSink final : public ExtractSink {
 public:
  explicit CloneSink(Consumer& consumer) : consumer_(consumer) {}

  Status Begin(const Position& position, const LayoutList& layouts) override {
    position_ = position;
    layouts_ = ById(layouts);
    return outcome_ = consumer_.BeginClone(position, layouts);
  }

  Status Add(const Frame& frame) override {
    gave_rows_ = true;
    DBE_TRY(DecodeFrame(frame, layouts_, batch_));
    return outcome_ = consumer_.Take(batch_, batch_.updates);
  }

  const Position& position() const { return position_; }
  bool gave_rows() const { return gave_rows_; }
  bool consumer_failed() const { return !outcome_.ok(); }

 private:
  Consumer& consumer_;
  Position position_;
  LayoutMap layouts_;
  Batch batch_;
  bool gave_rows_ = false;
  Status outcome_;
};

struct SubscriptionOptions {
  std::string source;
  std::string reader;
  pb::CheckpointPolicy checkpoint;
  bool once = false;
  std::optional<Location> until;
  std::optional<absl::Time> until_time;
  // For a server that cannot be reached or cannot serve for now.
  absl::Duration patience = kUsualRetryPatience;
  // For a consumer whose commits are dear: one that the server gave only for having run out may be joined with the
  // next, if that has arrived meanwhile.
  bool join_commits = false;
};

class Subscription {
 public:
  Subscription(Remote& remote, SubscriptionOptions options, std::stop_token stop)
      : remote_(remote), options_(std::move(options)), stop_(std::move(stop)), retrier_(options_.patience, stop_) {}

  // Under `once`, fixes where reading ends. Call it first.
  Status Begin();
  StatusOr<Position> Earliest();
  StatusOr<Position> Latest();
  StatusOr<LayoutList> Layouts();

  // Returns the position to follow from. `choose` may narrow the request before each attempt. Without it, there is
  // no other attempt once rows have been given.
  StatusOr<Position> Clone(Consumer& consumer, const std::function<void(pb::ExtractRequest&)>& choose = nullptr,
                           bool fresh = false);
  // Until the end that the options set. A stop gives kCancelled.
  Status Follow(const Position& from, Consumer& consumer);

 private:
  Status Retrying(absl::FunctionRef<Status()> attempt);
  Cancelled WhenStopped() const;
  bool TimeHasCome() const;
  StatusOr<std::optional<Location>> LatestCloneLocation();
  Status FollowOnce(Consumer& consumer);
  Status Deliver(const pb::Delivery& message, bool more_arrived, Consumer& consumer);
  Status Reach(const pb::Checkpoint& checkpoint, bool more_arrived, Consumer& consumer);
  Status Commit(Location location, Consumer& consumer);
  void Acknowledge(bool now);

  Remote& remote_;
  const SubscriptionOptions options_;
  const std::stop_token stop_;
  Retrier retrier_;
  std::optional<Position> barrier_;

  bool started_ = false;
  bool told_of_waiting_ = false;
  Position committed_;
  Location delivered_;  // After a reconnection, what lies between committed_ and this comes again and is dropped.
  std::optional<Location> deferred_;  // A checkpoint not yet committed, with no update after it.
  absl::Time last_commit_;
  Location acknowledged_;
  absl::Time last_acknowledgement_;
  LayoutMap layouts_;
  Frame frame_;
  Batch batch_;
};

}  // namespace dbe

#include "client/subscription.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/log.h"
#include "rpc/remote_source.h"

namespace dbe {
namespace {

constexpr absl::Duration kLookInterval = absl::Milliseconds(100);
constexpr absl::Duration kLongestDeferral = absl::Milliseconds(200);
constexpr absl::Duration kAcknowledgeInterval = absl::Seconds(2);

class LastCheckpoint final : public Consumer {
 public:
  explicit LastCheckpoint(Location start) : location_(start) {}

  Status Take(const Batch& /*batch*/, std::span<const Update> /*updates*/) override { return Ok(); }
  Status Commit(const Position& position) override {
    location_ = position.location;
    return Ok();
  }
  Location location() const { return location_; }

 private:
  Location location_;
};

// A consumer's failure is not the server's, to be retried or to call for a clone. One that may pass is kAborted.
Status Final(const Status& status) {
  if (absl::IsUnavailable(status)) return Error(StatusCode::kAborted, "{}", Message(status));
  return absl::IsOutOfRange(status) ? Refused("{}", Message(status)) : status;
}

}  // namespace

Cancelled Subscription::WhenStopped() const {
  return [this] { return stop_.stop_requested(); };
}

Status Subscription::Retrying(absl::FunctionRef<Status()> attempt) {
  Status status = attempt();
  while (retrier_.Again(status)) status = attempt();
  if (status.ok()) retrier_.Progressed();
  return absl::IsUnavailable(status) && stop_.stop_requested() ? absl::CancelledError("interrupted") : status;
}

StatusOr<Position> Subscription::Latest() {
  StatusOr<Position> position = barrier_.value_or(Position());
  if (!barrier_)
    DBE_TRY(Retrying([&] { return (position = remote_.Barrier(options_.source, WhenStopped())).status(); }));
  return position;
}

StatusOr<Position> Subscription::Earliest() {
  StatusOr<pb::SourceInfo> info;
  DBE_TRY(Retrying([&] { return (info = remote_.Describe(options_.source)).status(); }));
  return Position::From(info->earliest());
}

Status Subscription::Begin() {
  barrier_.reset();
  if (!options_.once) return Ok();
  DBE_ASSIGN(barrier_, Latest());
  return Ok();
}

StatusOr<LayoutList> Subscription::Layouts() {
  StatusOr<LayoutList> layouts;
  DBE_TRY(Retrying([&] { return (layouts = remote_.Layouts(options_.source)).status(); }));
  return layouts;
}

// An extract cannot be wound back, so it must not be from after the end that was asked for.
StatusOr<std::optional<Location>> Subscription::LatestCloneLocation() {
  if (!options_.until_time || *options_.until_time > absl::Now()) return options_.until;
  DBE_ASSIGN(const Position earliest, Earliest());
  LastCheckpoint last(earliest.location);
  DBE_TRY(Subscription(remote_, {.source = options_.source, .until_time = options_.until_time}, stop_)
              .Follow(earliest, last));
  return last.location();
}

StatusOr<Position> Subscription::Clone(Consumer& consumer, const std::function<void(pb::ExtractRequest&)>& choose,
                                       bool fresh) {
  DBE_ASSIGN(const std::optional<Location> not_after, LatestCloneLocation());
  Position position;
  DBE_TRY(Retrying([&] {
    pb::ExtractRequest request;
    request.set_source(options_.source);
    request.set_reader(options_.reader);
    if (not_after) not_after->To(request.mutable_not_after());
    request.set_fresh(fresh);
    if (choose) choose(request);
    CloneSink sink(consumer);
    const Status status = ReadExtract(remote_, request, WhenStopped(), sink);
    position = sink.position();
    return sink.consumer_failed() || (sink.gave_rows() && !choose) ? Final(status) : status;
  }));
  DBE_TRY(Final(consumer.Commit(position)));
  return position;
}

// All that was committed by then is before a barrier taken after it.
bool Subscription::TimeHasCome() const {
  return options_.until_time && !barrier_ && absl::Now() > *options_.until_time;
}

Status Subscription::Follow(const Position& from, Consumer& consumer) {
  committed_ = from;
  delivered_ = from.location;
  acknowledged_ = {};
  layouts_.clear();
  const Status status = Retrying([&] { return FollowOnce(consumer); });
  if (status.ok() || absl::IsCancelled(status)) Acknowledge(/*now=*/true);
  return status;
}

Status Subscription::FollowOnce(Consumer& consumer) {
  if (TimeHasCome()) {
    DBE_ASSIGN(barrier_, remote_.Barrier(options_.source, WhenStopped()));
  }
  pb::FollowRequest request;
  request.set_source(options_.source);
  request.set_format(pb::FORMAT_FRAMES);
  request.set_reader(options_.reader);
  committed_.To(request.mutable_position());
  *request.mutable_checkpoint() = options_.checkpoint;
  if (barrier_ || options_.until) {
    std::min(options_.until.value_or(Location{UINT32_MAX}), barrier_ ? barrier_->location : Location{UINT32_MAX})
        .To(request.mutable_until());
  }
  if (options_.until_time) request.set_until_time(absl::ToUnixMicros(*options_.until_time));
  const std::unique_ptr<DeliveryStream> stream = remote_.Follow(request);
  while (!stop_.stop_requested()) {
    if (TimeHasCome()) return Unavailable("taking a barrier");
    if (const std::optional<pb::Delivery> message = stream->Take(kLookInterval)) {
      // A server that starts a stream and then fails it, each time, is making no progress.
      if (!message->has_start() || !message->checkpoints().empty()) retrier_.Progressed();
      DBE_TRY(Final(Deliver(*message, stream->has_backlog(), consumer)));
    }
    if (!stream->has_backlog()) {
      if (deferred_) DBE_TRY(Final(Commit(*deferred_, consumer)));
      DBE_TRY(Final(consumer.Pause()));
    }
    if (const std::optional<Status> outcome = stream->outcome()) return *outcome;
    Acknowledge(/*now=*/false);
  }
  return absl::CancelledError("interrupted");
}

Status Subscription::Deliver(const pb::Delivery& message, bool more_arrived, Consumer& consumer) {
  if (message.has_start()) {
    committed_.identity = Position::From(message.start().position()).identity;
    if (barrier_) DBE_TRY(CheckIdentity(barrier_->identity, committed_.identity));
    if (!std::exchange(started_, true)) DBE_TRY(consumer.Start(message.start()));
  }
  DBE_TRY(CollectLayouts(message, layouts_));
  auto checkpoint = message.checkpoints().begin();
  uint32_t done = 0;
  const auto reach_checkpoints = [&]() -> Status {
    for (; checkpoint != message.checkpoints().end() && checkpoint->after_updates() <= done; ++checkpoint) {
      DBE_TRY(Reach(*checkpoint, more_arrived, consumer));
    }
    return Ok();
  };
  DBE_TRY(reach_checkpoints());
  size_t skip = message.skip();
  for (std::string_view unread = message.frames(); done < message.update_count();
       unread.remove_prefix(frame_.bytes.size())) {
    DBE_TRY(frame_.Parse(unread));
    DBE_TRY(DecodeFrame(frame_, layouts_, batch_));
    std::span<const Update> rest = batch_.updates;
    rest = rest.subspan(std::min(skip, rest.size()));
    skip -= batch_.updates.size() - rest.size();
    while (!rest.empty() && done < message.update_count()) {
      const uint32_t stop = checkpoint == message.checkpoints().end() ? UINT32_MAX : checkpoint->after_updates();
      const std::span<const Update> run =
          rest.first(std::min<size_t>(rest.size(), std::min(stop, message.update_count()) - done));
      const std::span<const Update> news(
          std::ranges::partition_point(run,
                                       [&](const Update& update) { return batch_.LocationOf(update) < delivered_; }),
          run.end());
      if (!news.empty()) {
        deferred_.reset();
        DBE_TRY(consumer.Take(batch_, news));
        delivered_ = batch_.LocationOf(news.back()).Next();
      }
      rest = rest.subspan(run.size());
      done += static_cast<uint32_t>(run.size());
      DBE_TRY(reach_checkpoints());
    }
  }
  return Ok();
}

Status Subscription::Reach(const pb::Checkpoint& checkpoint, bool more_arrived, Consumer& consumer) {
  const Location location = Location::From(checkpoint.location());
  if (location < delivered_) return Ok();
  if (checkpoint.caught_up() && !more_arrived && !options_.once && options_.patience != absl::InfiniteDuration() &&
      options_.until && options_.until->afn > location.afn && !std::exchange(told_of_waiting_, true))
    LogInfo("{}: up to date at {}, and waiting to reach --until; with --once it would end here", options_.source,
            location);
  if (options_.join_commits && checkpoint.caught_up() && more_arrived &&
      absl::Now() - last_commit_ < kLongestDeferral) {
    deferred_ = location;
    return Ok();
  }
  return Commit(location, consumer);
}

Status Subscription::Commit(Location location, Consumer& consumer) {
  deferred_.reset();
  DBE_TRY(consumer.Commit({committed_.identity, location}));
  committed_.location = delivered_ = location;
  if (options_.join_commits) last_commit_ = absl::Now();
  return Ok();
}

// One that is lost only makes the server keep more, until the next.
void Subscription::Acknowledge(bool now) {
  if (options_.reader.empty() || !started_ || committed_.location == acknowledged_) return;
  if (!now && committed_.location.afn == acknowledged_.afn &&
      absl::Now() - last_acknowledgement_ < kAcknowledgeInterval)
    return;
  last_acknowledgement_ = absl::Now();
  acknowledged_ = committed_.location;
  remote_.Acknowledge(options_.source, options_.reader, committed_).IgnoreError();
}

}  // namespace dbe

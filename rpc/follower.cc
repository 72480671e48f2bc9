#include "rpc/follower.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>

#include <algorithm>

namespace dbe {
namespace {

constexpr absl::Duration kHeartbeatInterval = absl::Seconds(10);
// A filter that passes nothing moves with every transaction of its base; its client need not commit each time.
constexpr absl::Duration kEmptyCheckpointInterval = absl::Seconds(1);
constexpr size_t kMaxReaderNameBytes = 1024;

StatusOr<Position> StartOf(Source& source, const pb::FollowRequest& request, const Cancelled& cancelled) {
  DBE_ASSIGN(const SourceFacts facts, source.Describe());
  if (!request.has_position()) {
    return request.origin() == pb::FollowRequest::ORIGIN_EARLIEST ? source.Earliest() : source.Barrier(cancelled);
  }
  Position from = Position::From(request.position());
  if (from.location.afn == 0) return Invalid("a position needs a location, whose AFN is 1 or more");
  if (from.identity.lineage.empty()) from.identity = facts.end.identity;
  DBE_TRY(CheckIdentity(from.identity, facts.end.identity));
  if (from.location > facts.end.location && !facts.held_back) {
    // Waiting for a location that the host never gave would skip all updates up to it.
    DBE_ASSIGN(const Position end, source.Barrier(cancelled));
    if (from.location > end.location) {
      // Not kOutOfRange, on which a replica is cloned again: it may hold the only copy of those updates.
      return Refused(
          "location {} is past the end of the audit, which is at {}. Either it is mistyped, or it comes from a host "
          "that had more than this server; only a new clone or cache goes back",
          from.location, end.location);
    }
  }
  return from;
}

Checkpointer::Limit LimitOf(const pb::FollowRequest& request) {
  Checkpointer::Limit limit;
  if (request.has_until()) limit.until = Location::From(request.until());
  if (request.has_until_time()) limit.until_time = request.until_time();
  return limit;
}

}  // namespace

Status NoteReader(Source& source, const std::string& name, const Position& position, bool forget) {
  if (name.empty() || name.size() > kMaxReaderNameBytes || std::ranges::any_of(name, absl::ascii_iscntrl) ||
      name.starts_with('[')) {
    return Invalid("a reader's name is one line of 1 to {} bytes, and does not start with [", kMaxReaderNameBytes);
  }
  if (position.location.afn == 0) return Invalid("a position needs a location, whose AFN is 1 or more");
  return source.Acknowledge(position.identity, {name, position.location, /*holds=*/!forget, /*counts=*/!forget});
}

StatusOr<std::unique_ptr<Follower>> Follower::Open(const std::string& name, Source& source,
                                                   const CheckpointConfig& rules, const pb::FollowRequest& request,
                                                   const Cancelled& cancelled, Feed::Wake wake) {
  DBE_ASSIGN(const Position from, StartOf(source, request, cancelled));
  if (!request.reader().empty()) DBE_TRY(NoteReader(source, request.reader(), from));
  pb::Start start;
  start.set_source(name);
  from.To(start.mutable_position());
  *start.mutable_checkpoint() = Grant(rules, request.checkpoint());
  FeedPtr feed = request.ends_only() ? source.FollowEnds(from, std::move(wake)) : source.Follow(from, std::move(wake));
  if (!feed) return Refused("only an unfiltered host source can be followed by its ends");
  return std::make_unique<Follower>(std::move(feed), start, request);
}

Follower::Follower(FeedPtr feed, const pb::Start& start, const pb::FollowRequest& request)
    : feed_(std::move(feed)),
      policy_(start.checkpoint()),
      checkpointer_(policy_, Location::From(start.position().location()), LimitOf(request)),
      writer_(request.format()),
      last_message_(absl::Now()) {
  writer_.AddStart(start);
  if (request.has_until() && position() == Location::From(request.until()))
    writer_.AddCheckpoint(position(), /*caught_up=*/false);
}

absl::Time Follower::next_due() const {
  const absl::Time heartbeat = last_message_ + kHeartbeatInterval;
  return checkpoint_owed_ ? std::min(heartbeat, last_idle_checkpoint_ + kEmptyCheckpointInterval) : heartbeat;
}

void Follower::RunOut(absl::Time now) {
  const Location last = checkpointer_.last_checkpoint();
  // The first is given even without news: a client that has reconnected may hold updates from before.
  const bool urgent =
      checkpointer_.has_uncommitted_updates() || last.afn != position().afn || !checkpointer_.gave_checkpoint();
  checkpoint_owed_ = last != position();
  if (urgent || (checkpoint_owed_ && now >= last_idle_checkpoint_ + kEmptyCheckpointInterval)) {
    writer_.AddCheckpoint(position(), /*caught_up=*/true);
    checkpointer_.TakeCheckpoint();
    checkpoint_owed_ = false;
    last_idle_checkpoint_ = now;
  }
  if (writer_.has_unflushed() || !told_caught_up_) writer_.Flush(/*caught_up=*/true);
  told_caught_up_ = true;
}

Status Follower::Fill(Pace pace, absl::Time now) {
  idle_ = checkpoint_owed_ = false;
  while (!writer_.has_message() && !checkpointer_.finished()) {
    if (pace == Pace::kHoldNow || (pace != Pace::kRun && !checkpointer_.inside_transaction())) {
      if (checkpointer_.has_uncommitted_updates() && !checkpointer_.inside_transaction()) {
        writer_.AddCheckpoint(position(), /*caught_up=*/false);
        checkpointer_.TakeCheckpoint();
      }
      idle_ = true;
      return pace == Pace::kStopAtQuietPoint ? Unavailable("the server is stopping, or has a new configuration or key")
                                             : Ok();
    }
    DBE_ASSIGN(const Frame* frame, feed_->Next());
    if (frame == nullptr) {
      idle_ = true;
      if (feed_->caught_up() && !checkpointer_.inside_transaction()) RunOut(now);
      return Ok();
    }
    told_caught_up_ = false;
    DBE_TRY(writer_.AddFrame(*frame, feed_->layouts(), checkpointer_.Plan(*frame, now)));
  }
  return Ok();
}

std::optional<pb::Delivery> Follower::Next(Pace pace, absl::Time now) {
  if (!writer_.has_message() && !outcome_) {
    const Status status = Fill(pace, now);
    if (!status.ok() || checkpointer_.finished()) outcome_ = status;
    const bool heartbeat = !writer_.has_message() && now >= last_message_ + kHeartbeatInterval;
    if (heartbeat || (writer_.has_unflushed() && (idle_ || outcome_))) writer_.Flush(told_caught_up_);
  }
  if (!writer_.has_message()) return std::nullopt;
  last_message_ = now;
  return writer_.TakeMessage();
}

}  // namespace dbe

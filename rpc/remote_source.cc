#include "rpc/remote_source.h"

#include <algorithm>

namespace dbe {
namespace {

// A refusal of our own key is the operator's to mend; passed on as it is, a client would take it for its own.
Status FromUpstream(const Status& status) {
  if (absl::IsUnauthenticated(status))
    return Refused("upstream: {} (the password, or `upstream_key`)", Message(status));
  return Within("upstream", status);
}

template <typename Value>
StatusOr<Value> FromUpstream(StatusOr<Value> result) {
  if (!result.ok()) return FromUpstream(result.status());
  return result;
}

class RemoteFeed final : public Feed {
 public:
  explicit RemoteFeed(std::unique_ptr<DeliveryStream> stream) : stream_(std::move(stream)) {}

  StatusOr<const Frame*> Next() override {
    while (unread_.empty()) {
      std::optional<pb::Delivery> message = stream_->Take(absl::ZeroDuration());
      if (!message) {
        if (const std::optional<Status> outcome = stream_->outcome())
          return FromUpstream(outcome->ok() ? Unavailable("the stream ended") : *outcome);
        return nullptr;
      }
      message_ = *std::move(message);
      DBE_TRY(CollectLayouts(message_, layouts_));
      unread_ = message_.frames();
    }
    DBE_TRY(FromUpstream(frame_.Parse(unread_)));
    unread_.remove_prefix(frame_.bytes.size());
    return &frame_;
  }

  bool caught_up() const override { return message_.caught_up(); }
  const LayoutMap& layouts() const override { return layouts_; }
  std::string_view tier() const override { return "host"; }

 private:
  const std::unique_ptr<DeliveryStream> stream_;
  pb::Delivery message_;
  std::string_view unread_;
  Frame frame_;
  LayoutMap layouts_;
};

}  // namespace

StatusOr<SourceFacts> RemoteSource::Describe() {
  DBE_ASSIGN(const pb::SourceInfo info, FromUpstream(remote_.Describe(name_)));
  return SourceFacts{{Position::From(info.earliest()).identity, Location::From(info.end())},
                     info.before_images(),
                     info.held_back(),
                     info.audit_folder()};
}

StatusOr<Position> RemoteSource::Earliest() {
  DBE_ASSIGN(const pb::SourceInfo info, FromUpstream(remote_.Describe(name_)));
  return Position::From(info.earliest());
}

StatusOr<LayoutList> RemoteSource::Layouts(Freshness freshness) {
  return FromUpstream(remote_.Layouts(name_, freshness == Freshness::kFormerToo));
}

StatusOr<Position> RemoteSource::Barrier(const Cancelled& cancelled) {
  return FromUpstream(remote_.Barrier(name_, cancelled));
}

FeedPtr RemoteSource::Follow(const Position& from, Feed::Wake wake) {
  return OpenFeed(from, std::move(wake), /*ends_only=*/false);
}

FeedPtr RemoteSource::FollowEnds(const Position& from, Feed::Wake wake) {
  return OpenFeed(from, std::move(wake), /*ends_only=*/true);
}

FeedPtr RemoteSource::OpenFeed(const Position& from, Feed::Wake wake, bool ends_only) {
  pb::FollowRequest request;
  request.set_ends_only(ends_only);
  request.set_source(name_);
  request.set_format(pb::FORMAT_FRAMES);
  from.To(request.mutable_position());
  return std::make_unique<RemoteFeed>(remote_.Follow(request, std::move(wake)));
}

Status RemoteSource::Extract(const ExtractOptions& options, ExtractSink& sink) {
  pb::ExtractRequest request;
  request.set_source(name_);
  request.set_fresh(options.fresh);
  request.mutable_datasets()->Assign(options.datasets.begin(), options.datasets.end());
  if (options.not_after) options.not_after->To(request.mutable_not_after());
  return FromUpstream(ReadExtract(remote_, request, options.cancelled, sink));
}

StatusOr<pb::SequencePositions> RemoteSource::Sequences(const Cancelled& cancelled) {
  return FromUpstream(remote_.Sequences(name_, cancelled));
}

Status RemoteSource::Acknowledge(const Identity& identity, const NamedReader& reader) {
  return FromUpstream(
      remote_.Acknowledge(name_, reader_prefix_ + reader.name, {identity, reader.location}, /*forget=*/!reader.holds));
}

Status ReadExtract(Remote& remote, pb::ExtractRequest request, const Cancelled& cancelled, ExtractSink& sink) {
  request.set_format(pb::FORMAT_FRAMES);
  const std::unique_ptr<DeliveryStream> stream = remote.Extract(request);
  Position position;
  LayoutList layouts;
  bool begun = false;
  Frame frame;
  while (!stream->outcome()) {
    if (cancelled()) return absl::CancelledError("interrupted");
    const std::optional<pb::Delivery> message = stream->Take(absl::Milliseconds(100));
    if (!message) continue;
    if (message->has_start()) position = Position::From(message->start().position());
    for (const Layout& layout : message->layouts()) {
      DBE_TRY(CheckLayout(layout));
      layouts.push_back(Share(layout));
    }
    // All layouts come before the first frame.
    if (message->frames().empty() && message->checkpoints().empty()) continue;
    if (!std::exchange(begun, true)) DBE_TRY(sink.Begin(position, layouts));
    for (std::string_view unread = message->frames(); !unread.empty(); unread.remove_prefix(frame.bytes.size())) {
      DBE_TRY(frame.Parse(unread));
      DBE_TRY(sink.Add(frame));
    }
  }
  return *stream->outcome();
}

}  // namespace dbe

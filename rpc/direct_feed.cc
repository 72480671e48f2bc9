#include "rpc/direct_feed.h"

#include <algorithm>

#include "cache/trail_reader.h"
#include "platform/log.h"

namespace dbe {
namespace {

class DirectFeed final : public Feed {
 public:
  DirectFeed(Source& host, const TrailFolder& folder, const Position& from, Wake wake)
      : host_(host),
        identity_(from.identity),
        wake_(std::move(wake)),
        reader_(folder, from),
        ends_(host.FollowEnds(from, wake_)),
        durable_(from.location) {}

  StatusOr<const Frame*> Next() override {
    if (sent_) return sent_->Next();
    while (reader_.position() >= durable_) {
      DBE_ASSIGN(const Frame* end, ends_->Next());
      if (end == nullptr) return nullptr;
      reader_.ReadUpTo(durable_ = end->end());
    }
    const Location position = reader_.position();
    const StatusOr<const Frame*> frame = reader_.Next();
    if (!frame.ok()) {
      LogWarning("direct disk: {}; going on through gRPC", Message(frame.status()));
      ends_.reset();
      sent_ = host_.Follow({identity_, position}, wake_);
    }
    if (!frame.ok() || *frame == nullptr) return Next();
    if (!std::ranges::all_of((*frame)->header.layout_ids(), [&](uint32_t id) { return layouts_.contains(id); })) {
      DBE_ASSIGN(const LayoutList all, host_.Layouts(Source::Freshness::kFormerToo));
      layouts_ = ById(all);
    }
    return frame;
  }

  bool caught_up() const override { return (sent_ ? sent_ : ends_)->caught_up(); }
  const LayoutMap& layouts() const override { return sent_ ? sent_->layouts() : layouts_; }
  std::string_view tier() const override { return sent_ ? sent_->tier() : kDirectTier; }

 private:
  Source& host_;
  const Identity identity_;
  const Wake wake_;
  TrailReader reader_;
  FeedPtr ends_;
  FeedPtr sent_;
  Location durable_;
  LayoutMap layouts_;
};

}  // namespace

std::optional<TrailFolder> DirectFolder(const UpstreamConfig& upstream, const SourceFacts& host) {
  if (!upstream.direct_disk || host.audit_folder.empty()) return std::nullopt;
  const TrailFolder folder(upstream.audit_folder.value_or(host.audit_folder));
  const StatusOr<FrameFileReader> newest = folder.OpenAuditFile(host.end.location.afn);
  // A cache has the same identity, but not yet all that the host has.
  const bool matches =
      newest.ok() && newest->begin().identity == host.end.identity && !newest->header().label().is_cache();
  return matches ? std::optional(folder) : std::nullopt;
}

FeedPtr FollowDirectly(Source& host, const TrailFolder& folder, const Position& from, Feed::Wake wake) {
  return std::make_unique<DirectFeed>(host, folder, from, std::move(wake));
}

}  // namespace dbe

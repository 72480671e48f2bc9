// A host's trail with no database behind it, such as a mirror.
#pragma once

#include "cache/trail_folder.h"
#include "config/config.h"
#include "rpc/source.h"

namespace dbe {

class TrailSource : public Source {
 public:
  // `config` must outlive it.
  explicit TrailSource(const HostSourceConfig& config) : config_(config), folder_(config.folder) {}

  StatusOr<SourceFacts> Describe() override;
  StatusOr<Position> Earliest() override;
  StatusOr<LayoutList> Layouts(Freshness freshness) override;
  StatusOr<Position> Barrier(const Cancelled& cancelled) override;
  FeedPtr Follow(const Position& from, Feed::Wake wake) override;
  FeedPtr FollowEnds(const Position& from, Feed::Wake wake) override;
  // From those that lie beside the trail.
  Status Extract(const ExtractOptions& options, ExtractSink& sink) override;
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) override;
  Status Acknowledge(const Identity& identity, const NamedReader& reader) override;

  // How far the source is offered now.
  StatusOr<Position> End() const;

 protected:
  // The same when the audit reaches `end`.
  StatusOr<Position> Offered(const Position& end) const;

 private:
  StatusOr<Tip> ReadTip() const;

  const HostSourceConfig& config_;
  const TrailFolder folder_;
};

}  // namespace dbe

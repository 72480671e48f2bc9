#pragma once

#include "host/capture_loop.h"
#include "rpc/source.h"

namespace dbe {

// A captured database: audit from its trail, which is served even while capture cannot run, and extracts from the
// database itself.
class HostSource final : public Source {
 public:
  // `config` must outlive it.
  HostSource(const HostSourceConfig& config, std::unique_ptr<Engine> engine)
      : config_(config), folder_(config.folder), loop_(config, std::move(engine)) {}

  StatusOr<SourceFacts> Describe() override;
  StatusOr<Position> Earliest() override;
  StatusOr<LayoutList> Layouts(Freshness freshness) override;
  StatusOr<Position> Barrier(const Cancelled& cancelled) override;
  FeedPtr Follow(const Position& from, Feed::Wake wake) override;
  Status Extract(const ExtractOptions& options, ExtractSink& sink) override;
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) override;
  Status Acknowledge(const Identity& identity, const NamedReader& reader) override;

  CaptureLoop& loop() { return loop_; }

 private:
  StatusOr<Tip> ReadTip() const;
  // How far the source is offered when the audit reaches `end`.
  StatusOr<Position> Offered(const Position& end) const;

  const HostSourceConfig& config_;
  const TrailFolder folder_;
  CaptureLoop loop_;
};

}  // namespace dbe

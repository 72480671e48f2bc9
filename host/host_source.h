// A captured database: audit from its trail, which is served even while capture cannot run, and extracts from the
// database itself.
#pragma once

#include "host/capture_loop.h"
#include "host/trail_source.h"

namespace dbe {

class HostSource final : public TrailSource {
 public:
  // `config` must outlive it.
  HostSource(const HostSourceConfig& config, std::unique_ptr<Engine> engine)
      : TrailSource(config), loop_(config, std::move(engine)) {}

  StatusOr<Position> Barrier(const Cancelled& cancelled) override;
  Status Extract(const ExtractOptions& options, ExtractSink& sink) override;
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) override;

  CaptureLoop& loop() { return loop_; }

 private:
  CaptureLoop loop_;
};

}  // namespace dbe

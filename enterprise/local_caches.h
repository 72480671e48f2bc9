// The cached local sources of one base, as its cacher writes them.
//
// Those that are level with the base take each frame as it arrives. One that is behind, because it is new or was
// stopped, is fed from the base cache in between until it is level. One that fails is set aside with its fault, and
// the others go on.
#pragma once

#include <list>
#include <optional>

#include "cache/trail_reader.h"
#include "config/run_folder.h"
#include "enterprise/cache_sink.h"
#include "platform/log.h"

namespace dbe {

class LocalCaches {
 public:
  // Gives an extract of the base that the filter fits, and after which the base cache has the audit.
  using Extractor = std::function<Status(const Filter&, bool fresh, ExtractSink&)>;

  // `base` and `current`, the base's current layouts, must outlive it.
  LocalCaches(const Config& config, const SourceConfig& base_config, CacheSink& base, const LayoutList& current,
              Extractor extractor);

  // Opens those whose filter fits and closes the others. One that cannot go on from `earliest`, the oldest audit
  // that it can be fed, starts again there. With `rebuild`, so does one that begins later.
  Status Review(const Position& earliest, bool rebuild = false);

  void Take(SharedFrame& frame);
  // Feeds a few frames to those that are behind. False if there was nothing to do.
  StatusOr<bool> CatchUpFromBase();
  // Returns when to call again.
  absl::Time Publish(absl::Time now);
  // Also notes them as readers of the base, and applies their retention.
  void Sync();
  void Rewind();
  void Finish();

  // The least end among them, or `limit`.
  Location LeastEnd(Location limit) const;
  Location LeastSynced(Location limit) const;
  bool any_set_aside() const;
  Status FirstFault() const;
  void Report(pb::ProcessReport& report) const;

 private:
  struct Local {
    explicit Local(const SourceConfig& source) : config(source), fault(source.name) {}

    const SourceConfig& config;
    std::unique_ptr<CacheSink> sink;  // Null while it is set aside.
    Fault fault;
    Location noted;
    bool outdated = false;  // Its lookups have met audit that they do not fit, and must start after that.
  };

  Status Open(Local& local, const Position& earliest, bool rebuild);
  Status NoteAsReader(Local& local);
  static void SetFault(Local& local, const Status& status);
  void ForEachOpen(absl::FunctionRef<Status(Local&)> work);

  CacheSink& base_;
  const LayoutList& current_;
  const Extractor extractor_;
  std::list<Local> locals_;
  std::optional<TrailReader> base_reader_;
  SharedFrame shared_;
};

}  // namespace dbe

#pragma once

#include "config/config.h"
#include "rpc/extract_store.h"
#include "rpc/source.h"

namespace dbe {

// A source with a cache in front of it. It only reads the cache; a Cacher in another process writes it.
class CachedSource final : public Source {
 public:
  enum class Role {
    kBase,
    kLocal,
    // A local cache whose frames nothing behind it can give.
    kLocalWithLookups,
    // A base cache without before-images, as its local sources see it: of use for all but frames.
    kBaseWithoutFrames,
  };

  CachedSource(std::string base_name, CacheConfig config, Role role, SourcePtr behind)
      : base_name_(std::move(base_name)),
        config_(std::move(config)),
        role_(role),
        behind_(std::move(behind)),
        folder_(config_.folder),
        extracts_(folder_) {}

  StatusOr<SourceFacts> Describe() override;
  StatusOr<Position> Earliest() override;
  StatusOr<LayoutList> Layouts(Freshness freshness) override;
  StatusOr<Position> Barrier(const Cancelled& cancelled) override;
  FeedPtr Follow(const Position& from, Feed::Wake wake) override;
  Status Extract(const ExtractOptions& options, ExtractSink& sink) override;
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) override;
  Status Acknowledge(const Identity& identity, const NamedReader& reader) override;

 private:
  bool is_local() const { return role_ == Role::kLocal || role_ == Role::kLocalWithLookups; }
  bool only() const { return config_.read == CacheConfig::Read::kOnly; }
  // Whether to believe the cache rather than ask what is behind it.
  bool Authoritative() const { return !is_local() && (only() || folder_.HasWriter()); }
  Status NothingCached() const;
  StatusOr<std::optional<FrameFileReader>> FindExtract(const Position& end, const ExtractOptions& options);

  const std::string base_name_;
  const CacheConfig config_;
  const Role role_;
  const SourcePtr behind_;
  const TrailFolder folder_;
  const ExtractStore extracts_;
};

}  // namespace dbe

#pragma once

#include <string>

#include "filter/filter.h"
#include "rpc/source.h"

namespace dbe {

// A source seen through a filter as it is served.
class FilteredSource final : public Source {
 public:
  // `base` itself if the filter changes nothing and there is no prefix. Readers are passed on as `reader_prefix`
  // plus their name.
  static SourcePtr Wrap(SourcePtr base, FilterPtr filter, std::string reader_prefix = "");
  FilteredSource(SourcePtr base, FilterPtr filter, std::string reader_prefix)
      : base_(std::move(base)), filter_(std::move(filter)), reader_prefix_(std::move(reader_prefix)) {}

  // Fails if the filter does not fit the base's data sets.
  StatusOr<SourceFacts> Describe() override;
  StatusOr<Position> Earliest() override;
  StatusOr<LayoutList> Layouts(Freshness freshness) override;
  StatusOr<Position> Barrier(const Cancelled& cancelled) override;
  FeedPtr Follow(const Position& from, Feed::Wake wake) override;
  Status Extract(const ExtractOptions& options, ExtractSink& sink) override;
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& cancelled) override;
  Status Acknowledge(const Identity& identity, const NamedReader& reader) override;

 private:
  StatusOr<Position> Outward(StatusOr<Position> position) const;
  Identity Inward(Identity identity) const;
  StatusOr<LayoutList> Project(Freshness freshness, bool base_has_before_images);
  StatusOr<LayoutList> BaseLayoutsAsOf(uint32_t id);

  const SourcePtr base_;
  const FilterPtr filter_;
  const std::string reader_prefix_;
};

}  // namespace dbe

#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>

#include "audit/frame_codec.h"
#include "filter/filter.h"
#include "filter/lookups.h"
#include "rpc/source.h"

namespace dbe {

// Gathers what a filter's lookups find in an extract. Their tables may come last, so that takes a pass of its own.
class LookupValues final : public ExtractSink {
 public:
  explicit LookupValues(const Filter& filter) : filter_(filter) {}

  Status Begin(const Position& position, const LayoutList& layouts) override;
  Status Add(const Frame& frame) override;

  const Position& position() const { return position_; }
  void AddResults(Images& images) const;

 private:
  const Filter& filter_;
  Position position_;
  LayoutMap layouts_;
  std::map<uint32_t, LookupRoles> roles_;  // By layout id.
  absl::flat_hash_set<std::pair<size_t, std::string>> values_;
};

// Passes an extract through a filter, one data set a frame.
class FilteredExtract final : public ExtractSink {
 public:
  // A `whole` extract must have every data set that the filter names.
  FilteredExtract(FilterPtr filter, bool whole, const LookupValues& lookups, ExtractSink& sink)
      : filter_(std::move(filter)),
        whole_(whole),
        lookups_(lookups),
        run_(filter_, [this](uint32_t) { return layout_list_; }),
        sink_(sink) {}

  Status Begin(const Position& position, const LayoutList& layouts) override;
  Status Add(const Frame& frame) override;

 private:
  Status Send(Batch& batch);

  const FilterPtr filter_;
  const bool whole_;
  const LookupValues& lookups_;
  FilterRun run_;
  ExtractSink& sink_;
  LayoutList layout_list_;
  LayoutMap layouts_;
  absl::flat_hash_map<uint32_t, Batch> passed_;  // By layout id, for the unfinished data sets that pass.
  Batch decoded_;
  OwnedFrame encoded_;
};

}  // namespace dbe

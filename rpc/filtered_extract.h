#pragma once

#include "audit/frame_codec.h"
#include "filter/filter.h"
#include "rpc/source.h"

namespace dbe {

// Passes an extract through a filter, one data set a frame.
class FilteredExtract final : public ExtractSink {
 public:
  // A `whole` extract must have every data set that the filter names.
  FilteredExtract(FilterPtr filter, bool whole, ExtractSink& sink)
      : filter_(std::move(filter)),
        whole_(whole),
        run_(filter_, [this](uint32_t) { return layout_list_; }),
        sink_(sink) {}

  Status Begin(const Position& position, const LayoutList& layouts) override;
  Status Add(const Frame& frame) override;

 private:
  Status Send(Batch& batch);

  const FilterPtr filter_;
  const bool whole_;
  FilterRun run_;
  ExtractSink& sink_;
  LayoutList layout_list_;
  LayoutMap layouts_;
  absl::flat_hash_map<uint32_t, Batch> passed_;  // By layout id, for the unfinished data sets that pass.
  Batch decoded_;
  OwnedFrame encoded_;
};

}  // namespace dbe

#pragma once

#include <optional>

#include "audit/batch.h"

namespace dbe {

// Adds the columns _update_type, _audit_time and _location to every row, and for a history turns each update into
// a new row. Its mode becomes part of each layout's filter, so a change of mode shows as a change of filter.
class Annotator {
 public:
  enum class Mode { kNone, kColumns, kHistory };

  explicit Annotator(Mode mode) : mode_(mode) {}

  static Mode ModeOf(const Layout& layout);
  Mode mode() const { return mode_; }

  LayoutPtr Annotated(const LayoutPtr& layout);
  LayoutList Annotated(const LayoutList& layouts);
  // The result is valid until the next call.
  std::pair<const Batch&, std::span<const Update>> Annotated(const Batch& batch, std::span<const Update> updates);

 private:
  void AddRow(const Batch& batch, const Update& update, std::optional<uint32_t> row, int64_t commit_time, Images& out);

  const Mode mode_;
  LayoutMap layouts_;
  Batch batch_;
};

bool IsAnnotation(const pb::Column& column);

}  // namespace dbe

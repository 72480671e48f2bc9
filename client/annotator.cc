#include "client/annotator.h"

#include <algorithm>

#include "audit/record.h"
#include "audit/value_text.h"
#include "client/store.h"
#include "filter/literal.h"

namespace dbe {
namespace {

constexpr uint32_t kFirstAnnotationId = 1U << 31;

void AddAnnotation(const std::string& name, pb::ColumnType type, uint32_t number, Layout& layout) {
  std::string free_name = name;
  while (std::ranges::count(layout.columns(), free_name, &pb::Column::name) > 0) free_name.insert(0, "_");
  pb::Column& column = *layout.add_columns();
  column.set_name(free_name);
  column.set_type(type);
  column.set_declared_type(DeclaredType(type, layout.engine()));
  column.set_id(kFirstAnnotationId + number);
}

// Versions repeat keys, a purge's row is all null, and a column keeps its name for ever.
void MakeHistory(Layout& layout) {
  layout.clear_key();
  layout.clear_deferrable_key();
  layout.clear_unsent_columns();
  layout.clear_awaits_reload();
  for (pb::Column& column : *layout.mutable_columns()) {
    column.clear_not_null();
    column.clear_default_expression();
    column.clear_generated_expression();
    column.clear_sequence();
    column.set_id(static_cast<uint32_t>(Hash(column.name())) % kFirstAnnotationId);
  }
}

}  // namespace

bool IsAnnotation(const pb::Column& column) { return column.id() >= kFirstAnnotationId; }

Annotator::Mode Annotator::ModeOf(const Layout& layout) {
  return IsHistory(layout) ? Mode::kHistory : layout.filter().ends_with("+columns") ? Mode::kColumns : Mode::kNone;
}

LayoutPtr Annotator::Annotated(const LayoutPtr& layout) {
  if (mode_ == Mode::kNone) return layout;
  LayoutPtr& known = layouts_[layout->id()];
  if (known) return known;
  Layout annotated = *layout;
  annotated.set_filter(layout->filter() + (mode_ == Mode::kHistory ? "+history" : "+columns"));
  if (mode_ == Mode::kHistory) MakeHistory(annotated);
  AddAnnotation("_update_type", pb::COLUMN_TYPE_TEXT, 0, annotated);
  AddAnnotation("_audit_time", pb::COLUMN_TYPE_TIMESTAMP_TZ, 1, annotated);
  AddAnnotation("_location", pb::COLUMN_TYPE_TEXT, 2, annotated);
  return known = Share(std::move(annotated));
}

LayoutList Annotator::Annotated(const LayoutList& layouts) {
  // Under another filter, the same ids stand for other layouts.
  layouts_.clear();
  batch_ = Batch();
  LayoutList annotated;
  for (const LayoutPtr& layout : layouts) annotated.push_back(Annotated(layout));
  return annotated;
}

void Annotator::AddRow(const Batch& batch, const Update& update, std::optional<uint32_t> row, int64_t commit_time,
                       Images& out) {
  const Images& in = batch.images[update.images];
  auto column = out.columns.begin();
  for (const Column& source : in.columns) (column++)->Add(row ? source.At(*row) : Cell());
  ++out.rows;
  // A before-image does not know what its row was last marked with.
  const bool marked = mode_ == Mode::kHistory || !HasBefore(update.type) || row != update.before_row();
  const Cell unknown = Cell::Word(Tag::kNotSent, 0);
  const Cell time =
      commit_time == 0 ? Cell() : Cell::Word(Tag::kTimestampTz, commit_time - absl::ToUnixMicros(CellEpoch()));
  column[0].Add(marked ? Cell::Bytes(Tag::kText, UpdateTypeName(update.type)) : unknown);
  column[1].Add(marked ? time : unknown);
  column[2].Add(marked ? Cell::Bytes(Tag::kText, batch.LocationOf(update).ToString()) : unknown);
}

std::pair<const Batch&, std::span<const Update>> Annotator::Annotated(const Batch& batch,
                                                                      std::span<const Update> updates) {
  if (mode_ == Mode::kNone) return {batch, updates};
  batch_.Reset(batch.begin);
  batch_.finished_layout_id = batch.finished_layout_id;
  CommitTimes times(batch);
  for (const Update& update : updates) {
    const int64_t time = times.Of(&update - batch.updates.data());
    const uint32_t index = batch_.ImagesFor(Annotated(batch.images[update.images].layout));
    Images& images = batch_.images[index];
    const auto add = [&](UpdateType type) {
      batch_.updates.push_back({update.absn, update.index, index, images.rows, type, update.part});
    };
    if (mode_ == Mode::kColumns || ImageCount(update.type) == 0) {
      add(update.type);
      for (uint32_t image = 0; image < ImageCount(update.type); ++image)
        AddRow(batch, update, update.row + image, time, images);
    }
    if (mode_ == Mode::kHistory && update.type <= UpdateType::kPurge) {
      add(UpdateType::kCreate);
      AddRow(batch, update,
             update.type == UpdateType::kPurge ? std::nullopt : std::optional(update.row + ImageCount(update.type) - 1),
             time, images);
    }
  }
  return {batch_, batch_.updates};
}

}  // namespace dbe

#include "client/two_way/sites.h"

#include <algorithm>

#include "platform/log.h"

namespace dbe {

Status Sites::Refresh() {
  // At a barrier, a host looks at its catalog.
  for (const SiteSource* site : {&incoming_, &own_})
    DBE_TRY(site->remote->Barrier(site->name, [] { return false; }).status());
  DBE_ASSIGN(incoming_layouts_, incoming_.remote->Layouts(incoming_.name));
  DBE_ASSIGN(own_layouts_, own_.remote->Layouts(own_.name));
  for (const LayoutPtr& layout : own_layouts_) newest_own_layout_ = std::max(newest_own_layout_, layout->id());
  tables_.clear();
  return Ok();
}

StatusOr<const SharedTable*> Sites::TableFor(const LayoutPtr& layout, bool of_own) {
  const std::pair key(of_own, layout->id());
  if (!tables_.contains(key)) {
    std::optional<SharedTable> table;
    if (const LayoutPtr other = Counterpart(*layout, of_own ? incoming_layouts_ : own_layouts_)) {
      DBE_ASSIGN(table, of_own ? SharedTable::Match(other, layout) : SharedTable::Match(layout, other));
    }
    tables_[key] = std::move(table);
  }
  const std::optional<SharedTable>& table = tables_[key];
  return table ? &*table : nullptr;
}

void Sites::WarnOfUnshared() {
  for (const LayoutPtr& layout : incoming_layouts_) {
    const SharedTable* table = TableFor(layout, /*of_own=*/false).value_or(nullptr);
    if (!Counterpart(*layout, own_layouts_))
      LogWarning("{}: the target has no table {}, so its updates do not travel", incoming_.name, layout->dataset());
    for (uint32_t index = 0; table != nullptr && std::cmp_less(index, layout->columns_size()); ++index) {
      const pb::Column& column = layout->columns(static_cast<int>(index));
      if (std::ranges::count(table->columns, index, &SharedColumn::source) == 0 &&
          column.generated_expression().empty()) {
        LogWarning("{}: the target's {} takes no column {}, so its values do not travel", incoming_.name,
                   layout->dataset(), column.name());
      }
    }
  }
}

Provenance Sites::ProvenanceOf(const Batch& batch, const Update& update, int64_t commit_time, bool of_own) const {
  const pb::Origin* origin = batch.OriginOf(update);
  const int64_t version = batch.StampOf(update).version;
  Provenance provenance = {
      .site = (of_own ? own_ : incoming_).lineage, .time = version == 0 ? commit_time : version, .origin = origin};
  if (origin == nullptr) return provenance;
  if (!origin->site().empty()) provenance.site = origin->site();
  provenance.via = origin->via();
  if (version == Stamp::kSideEffect) provenance.kind = Provenance::Kind::kSideEffect;
  if (!origin->writer().empty() && ignored_writers_.contains(origin->writer()))
    provenance.kind = Provenance::Kind::kIgnored;
  return provenance;
}

}  // namespace dbe

#include "filter/lookups.h"

#include "audit/canonical_text.h"

namespace dbe {

StatusOr<LookupRoles> LookupRoles::Of(const Filter& filter, const LayoutPtr& layout, const LayoutList& current) {
  LookupRoles roles;
  size_t number = 0;
  for (const Select& select : filter.rules().selects) {
    DBE_ASSIGN(const bool is_outer, select.lookups.empty() ? false : Names(select, layout, current));
    if (is_outer) {
      DBE_ASSIGN(const std::optional<BoundSelect> bound, filter.BindTo(layout, current));
      roles.first_lookup = number;
      if (bound) roles.probes = bound->probes;
    }
    for (const Lookup& lookup : select.lookups) {
      DBE_ASSIGN(const bool is_inner, Names(*lookup.inner, layout, current));
      if (is_inner) {
        DBE_ASSIGN(BoundSelect bound, Bind(*lookup.inner, *layout));
        DBE_ASSIGN(const uint32_t column, ColumnIndex(select, *layout, lookup.value));
        roles.supplies.push_back({number, column, std::move(bound.condition)});
      }
      ++number;
    }
  }
  return roles;
}

std::string LookupKey(const Images& images, uint32_t column, uint32_t row) {
  const Cell cell = images.columns[column].At(row);
  if (cell.tag <= Tag::kNotSent) return "";
  // In a column of SQLite that takes any type, the text '1' is not the number 1.
  std::string key(1, cell.tag == Tag::kText ? 't' : cell.tag == Tag::kBytes ? 'b' : 'n');
  AppendCanonicalText(cell, images.layout->columns(static_cast<int>(column)).type(), key);
  return key;
}

std::vector<std::string> SuppliedKeys(LookupRoles::Supply& supply, const Images& images) {
  const Column* truths = supply.condition ? &supply.condition->Evaluate(images) : nullptr;
  std::vector<std::string> keys(images.rows);
  for (uint32_t row = 0; row < images.rows; ++row) {
    if (truths == nullptr || (truths->tags[row] != Tag::kNull && truths->words[row] != 0))
      keys[row] = LookupKey(images, supply.column, row);
  }
  return keys;
}

void AddLookupResults(const LookupRoles& roles, absl::FunctionRef<bool(size_t, const std::string&)> contains,
                      Images& images) {
  images.columns.resize(images.layout->columns_size());
  for (size_t probe = 0; probe < roles.probes.size(); ++probe) {
    Column results;
    for (uint32_t row = 0; row < images.rows; ++row)
      results.AddWord(Tag::kBoolean,
                      contains(roles.first_lookup + probe, LookupKey(images, roles.probes[probe], row)) ? 1 : 0);
    images.columns.push_back(std::move(results));
  }
}

}  // namespace dbe

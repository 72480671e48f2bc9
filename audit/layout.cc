#include "audit/layout.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "audit/limits.h"
#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

std::string NamePart(std::string_view name) {
  return name.find_first_of(".\"") == std::string_view::npos ? std::string(name) : QuoteName(name);
}

}  // namespace

Layout NewLayout(std::string_view engine, std::string_view schema, std::string_view table) {
  Layout layout;
  layout.set_engine(std::string(engine));
  layout.set_schema(std::string(schema));
  layout.set_table(std::string(table));
  layout.set_dataset(schema.empty() || schema == "public" ? NamePart(table) : NamePart(schema) + "." + NamePart(table));
  return layout;
}

Status CheckLayout(const Layout& layout) {
  if (layout.columns_size() > kMaxColumns)
    return Refused("{} has {} columns, past the limit of {}", layout.dataset(), layout.columns_size(), kMaxColumns);
  const auto outside = [&](uint32_t column) { return std::cmp_greater_equal(column, layout.columns_size()); };
  if (std::ranges::none_of(layout.key(), outside) && std::ranges::none_of(layout.deferrable_key(), outside))
    return Ok();
  return DataLoss("layout {} has a key outside its columns", layout.id());
}

bool IsKey(const Layout& layout, uint32_t column) { return std::ranges::count(layout.key(), column) > 0; }

bool SameShape(const Layout& a, const Layout& b) {
  Layout renumbered = a;
  renumbered.set_id(b.id());
  *renumbered.mutable_former_names() = b.former_names();
  return renumbered.SerializeAsString() == b.SerializeAsString();
}

LayoutMap ById(const LayoutList& layouts) {
  LayoutMap map;
  for (const LayoutPtr& layout : layouts) map[layout->id()] = layout;
  return map;
}

LayoutList ListOf(const LayoutMap& layouts) {
  LayoutList list;
  for (const auto& [id, layout] : layouts) list.push_back(layout);
  return list;
}

std::string TypeName(pb::ColumnType type) {
  return Lower(absl::StrReplaceAll(pb::ColumnType_Name(type), {{"COLUMN_TYPE_", ""}, {"_", " "}}));
}

}  // namespace dbe

#include "records/item_names.h"

#include <algorithm>

#include "filter/binder.h"
#include "records/item_values.h"
#include "records/layout_text.h"

namespace dbe {
namespace {

const std::string& ShownName(const Item& item) { return item.alias.empty() ? item.name : item.alias; }

// A group that does not repeat has no column.
bool NeedsName(const Item& item) { return !item.hidden && (item.kind != Item::Kind::kGroup || item.occurs > 0); }

}  // namespace

void ItemNames::Collect(const Item& group) {
  for (const Item& item : group.children) {
    parents_[&item] = &group;
    if (!item.name.empty()) by_name_.emplace(item.name, &item);
    if (ShownName(item) != item.name) by_name_.emplace(item.alias, &item);
    Collect(item);
  }
}

const Item* ItemNames::ParentOf(const Item& item) const {
  const auto found = parents_.find(&item);
  return found == parents_.end() ? nullptr : found->second;
}

bool ItemNames::IsWithin(const Item& item, const Item& group) const {
  return &item == &group || (ParentOf(item) != nullptr && IsWithin(*ParentOf(item), group));
}

const Item* ItemNames::OccursOf(const Item& item) const {
  return item.occurs > 0 ? &item : ParentOf(item) == nullptr ? nullptr : OccursOf(*ParentOf(item));
}

std::string ItemNames::Qualified(const Item& item, int groups) const {
  std::string name = ShownName(item);
  for (const Item* group = ParentOf(item); group != nullptr && groups > 0; group = ParentOf(*group), --groups) {
    if (!group->name.empty()) name.insert(0, ShownName(*group) + "_");
  }
  return name;
}

std::string ItemNames::ColumnOf(const Item& item) const {
  const auto [first, last] = by_name_.equal_range(ShownName(item));
  for (int groups = 0; groups < kMaxItemDepth; ++groups) {
    const std::string name = Qualified(item, groups);
    const auto is_rival = [&](const auto& entry) {
      return entry.second != &item && NeedsName(*entry.second) && Qualified(*entry.second, groups) == name;
    };
    if (std::none_of(first, last, is_rival)) return name;
  }
  // Compilers allow this as long as no statement names the item.
  return fmt::format(
      "{}_{}", ShownName(item),
      1 + std::distance(first, std::find_if(first, last, [&](const auto& entry) { return entry.second == &item; })));
}

StatusOr<const Item*> ItemNames::Find(std::span<const std::string> qualified) const {
  std::vector<const Item*> found;
  for (auto [entry, last] = by_name_.equal_range(qualified.front()); entry != last; ++entry) {
    size_t matched = 1;
    for (const Item* group = ParentOf(*entry->second); group != nullptr && matched < qualified.size();
         group = ParentOf(*group))
      matched += group->name == qualified[matched] ? 1 : 0;
    if (matched == qualified.size()) found.push_back(entry->second);
  }
  if (found.size() == 1) return found.front();
  if (!found.empty())
    return Invalid("several items are named {}; say which, as in {}", qualified.front(), ColumnOf(*found.front()));
  for (const auto& [name, item] : by_name_) {
    if (qualified.front().ends_with(name) && ColumnOf(*item) == qualified.front()) return item;
  }
  return Invalid("the layout has no item {}", qualified.front());
}

StatusOr<const Item*> ItemNames::Find(const std::string& name) const { return Find(std::vector{ColumnName(name)}); }

std::vector<const Item*> ItemNames::AllNamed(const std::string& name) const {
  std::vector<const Item*> items;
  for (auto [entry, last] = by_name_.equal_range(ColumnName(name)); entry != last; ++entry)
    items.push_back(entry->second);
  return items;
}

Status ItemNames::AddItems(const Expression& expression, RecordCondition& condition) const {
  for (const Expression& operand : expression.operands) DBE_TRY(AddItems(operand, condition));
  if (expression.kind != Expression::Kind::kColumn ||
      std::ranges::count(condition.layout.columns(), expression.name.text, &pb::Column::name) > 0)
    return Ok();
  const StatusOr<const Item*> item = Find(expression.name.text);
  if (!item.ok())
    return condition.select.ErrorAt(expression.offset, Message(item.status()) + "; write _ for - in a name");
  if ((*item)->kind == Item::Kind::kGroup)
    return condition.select.ErrorAt(expression.offset, "this is a group; name an item in it");
  pb::Column& column = *condition.layout.add_columns();
  column.set_name(expression.name.text);
  column.set_type(TypeOf(**item));
  condition.items.push_back(*item);
  return Ok();
}

StatusOr<RecordCondition> ItemNames::Condition(const std::string& text) const {
  RecordCondition condition = {.layout = NewLayout("files", "", "record")};
  DBE_ASSIGN(condition.select, ParseSelect("SELECT * FROM record WHERE\n" + text));
  if (!condition.select.lookups.empty()) return Invalid("a condition on a record cannot have a lookup");
  if (condition.select.where) DBE_TRY(AddItems(*condition.select.where, condition));
  DBE_TRY(Bind(condition.select, condition.layout).status());
  return condition;
}

}  // namespace dbe

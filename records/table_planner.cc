#include "records/table_planner.h"

#include <algorithm>
#include <set>

#include "audit/batch.h"
#include "audit/limits.h"
#include "records/item_names.h"
#include "records/item_values.h"

namespace dbe {
namespace {

using Purpose = RecordPlan::Purpose;

constexpr int kBitsPerDigit = 4;

pb::Column& AddColumn(Layout& layout, const std::string& name, pb::ColumnType type, const std::string& declared) {
  pb::Column& column = *layout.add_columns();
  column.set_name(name);
  column.set_type(type);
  column.set_declared_type(declared);
  column.set_id(layout.columns_size());
  return column;
}

// The run of items that lie over one another, of which `member` is one.
std::span<const Item> FamilyOf(const Item& member, const Item& group) {
  const Item* first = &member;
  while (first->redefines) --first;
  const Item* end = first + 1;
  while (end != group.children.data() + group.children.size() && end->redefines) ++end;
  return {first, end};
}

class Planner {
 public:
  Planner(const std::string& name, const RecordOptions& options, RecordPlan& plan)
      : name_(name), options_(options), plan_(plan), names_(plan.record.root) {}

  Status Run() {
    DBE_TRY(ResolveNames());
    for (const Item* type : types_) DBE_TRY(AddType(type));
    for (const Item* item : key_) {
      if (!keys_used_.contains(item)) return Invalid("key: {} is in no data set, or inside an OCCURS", item->name);
    }
    std::set<std::string> datasets;
    for (size_t table = 0; table < layouts_.size(); ++table) {
      Layout& layout = layouts_[table];
      layout.set_id(static_cast<uint32_t>(table) + 1);
      std::set<std::string> seen;
      for (pb::Column& column : *layout.mutable_columns()) {
        while (!seen.insert(column.name()).second) *column.mutable_name() += "_";
      }
      if (plan_.purpose != Purpose::kShow && layout.columns().empty())
        return Invalid("{} would have no column", layout.dataset());
      if (plan_.purpose != Purpose::kShow && !datasets.insert(layout.dataset()).second)
        return Invalid("two data sets would be named {}", layout.dataset());
      plan_.tables[table].layout = Share(std::move(layout));
    }
    if (most_rows_ > kMaxFrameUpdates && plan_.purpose != Purpose::kShow)
      return Invalid("a record would give more than {} rows, which is the limit", kMaxFrameUpdates);
    plan_.batch_records = std::clamp<size_t>(std::min(kMaxFrameUpdates / most_rows_, kMaxFrameCells / 4 / most_cells_),
                                             1, kFullBatchUpdates);
    return Ok();
  }

 private:
  StatusOr<RecordCondition> Condition(const std::string& text, const Item* chosen) {
    DBE_ASSIGN(RecordCondition condition, names_.Condition(text));
    for (const Item* item : condition.items) DBE_TRY(Refer(*item, chosen));
    return condition;
  }

  // From `user`, or before any item is read if that is null.
  Status Refer(const Item& item, const Item* user) {
    const Item* occurs = names_.OccursOf(item);
    if (occurs != nullptr && (user == nullptr || user == occurs || !names_.IsWithin(*user, *occurs)))
      return Invalid("{} has several values there, since it is inside an OCCURS", item.name);
    if (user == nullptr && plan_.packs_occurs != false && FollowsCount(item, plan_.record.root))
      return Invalid("{} has no fixed place, since it follows an OCCURS DEPENDING ON", item.name);
    referenced_.insert(&item);
    return Ok();
  }

  static bool FollowsCount(const Item& item, const Item& group) {
    return std::ranges::any_of(group.children, [&](const Item& other) {
      return (!other.depending_on.empty() && other.offset + other.extent() <= item.offset) || FollowsCount(item, other);
    });
  }

  static bool HasItemFrom(const Item& item, int offset) {
    if (item.kind != Item::Kind::kGroup) return !item.name.empty() && item.offset >= offset;
    return std::ranges::any_of(item.children, [&](const Item& child) { return HasItemFrom(child, offset); });
  }

  Status ResolveCounters(const Item& group) {
    for (const Item& item : group.children) {
      DBE_TRY(ResolveCounters(item));
      if (item.depending_on.empty()) continue;
      const StatusOr<const Item*> counter = names_.Find(item.depending_on);
      Status status = counter.ok() ? Refer(**counter, &item) : counter.status();
      if (status.ok() && (TypeOf(**counter) != pb::COLUMN_TYPE_INT64 || (*counter)->kind == Item::Kind::kGroup ||
                          (*counter)->offset >= item.offset))
        status = Invalid("it must name a whole number that comes before");
      DBE_TRY(Within(item.place + ": DEPENDING ON", status));
      counters_[&item] = *counter;
    }
    return Ok();
  }

  Status ResolveTypes() {
    const Item* group = nullptr;
    std::span<const Item> family;
    for (const auto& [name, text] : plan_.record.types) {
      DBE_ASSIGN(const Item* item, names_.Find(name));
      if (group == nullptr) family = FamilyOf(*item, *(group = names_.ParentOf(*item)));
      if (item < family.data() || item >= family.data() + family.size() || names_.OccursOf(*group) != nullptr)
        return Invalid("they must redefine one another, outside any OCCURS; for other choices, use `when`");
      DBE_ASSIGN(type_conditions_[item], Condition(text, nullptr));
    }
    type_family_ = family;
    for (const Item& item : family) {
      if (type_conditions_.contains(&item)) types_.push_back(&item);
    }
    // The first of them takes the other records, unless it has a condition itself.
    if (family.empty() || !type_conditions_.contains(family.data()))
      types_.push_back(family.empty() ? nullptr : family.data());
    return Ok();
  }

  void AddKey(const Item& item) {
    if (item.kind != Item::Kind::kGroup && !item.name.empty() && !item.hidden) key_.push_back(&item);
    for (const Item& child : item.children) {
      if (!child.redefines) AddKey(child);
    }
  }

  Status ResolveNames() {
    const auto each = [&](std::string_view option, const auto& entries, const auto& take) -> Status {
      for (const auto& entry : entries) DBE_TRY(Within(option, take(entry)));
      return Ok();
    };
    DBE_TRY(ResolveCounters(plan_.record.root));
    DBE_TRY(Within("types", ResolveTypes()));
    DBE_TRY(each("when", options_.when, [&](const auto& entry) -> Status {
      DBE_ASSIGN(const Item* item, names_.Find(entry.first));
      DBE_ASSIGN(conditions_[item], Condition(entry.second, item));
      return Ok();
    }));
    DBE_TRY(each("key", plan_.record.key, [&](const std::string& name) -> Status {
      // Each record type may have its own item of that name.
      if (const std::vector<const Item*> namesakes = names_.AllNamed(name);
          namesakes.size() > 1 && types_.size() >= namesakes.size()) {
        for (const Item* item : namesakes) AddKey(*item);
        return Ok();
      }
      DBE_ASSIGN(const Item* item, names_.Find(name));
      AddKey(*item);
      return Ok();
    }));
    DBE_TRY(each("children", options_.children, [&](const std::string& name) -> Status {
      if (name == "*") return Ok();
      DBE_ASSIGN(const Item* item, names_.Find(name));
      children_.insert(item);
      return item->occurs > 0 ? Ok() : Invalid("{} has no OCCURS", name);
    }));
    if (plan_.record.skip.empty()) return Ok();
    StatusOr<RecordCondition> skip = Condition(plan_.record.skip, nullptr);
    DBE_TRY(Within("skip", skip.status()));
    plan_.skip = *std::move(skip);
    return Ok();
  }

  // Once any of a family has a condition, only those with one count, and the first as the default.
  bool TakesPart(const Item& item, const Item& group, const Item* type) const {
    const std::span<const Item> family = FamilyOf(item, group);
    if (family.data() == type_family_.data()) return &item == type;
    return !item.redefines || conditions_.contains(&item) ||
           std::ranges::none_of(family, [&](const Item& other) { return conditions_.contains(&other); });
  }

  Step StepFor(const Item& item, const Item* type) const {
    Step step = {.item = &item, .referenced = referenced_.contains(&item)};
    if (!item.hidden && !item.name.empty()) step.name = names_.ColumnOf(item);
    if (conditions_.contains(&item)) step.when = conditions_.at(&item);
    if (counters_.contains(&item)) step.counter = counters_.at(&item);
    step.placing_is_assumed = step.counter != nullptr && plan_.packs_occurs == false && options_.depending.empty() &&
                              plan_.record.name.empty() &&
                              HasItemFrom(type == nullptr || !names_.IsWithin(item, *type) ? plan_.record.root : *type,
                                          item.offset + item.extent());
    bool family_begun = false;
    for (const Item& child : item.children) {
      family_begun &= child.redefines;
      if (!TakesPart(child, item, type)) continue;
      Step inner = StepFor(child, type);
      const bool shown = child.kind == Item::Kind::kGroup ? !inner.steps.empty() : !inner.name.empty();
      if (!shown && !inner.referenced && inner.counter == nullptr && !inner.when) continue;
      inner.alternative = std::exchange(family_begun, true);
      step.steps.push_back(std::move(inner));
    }
    return step;
  }

  static const Step* FirstShown(const Step& step) {
    if (step.item->kind != Item::Kind::kGroup) return step.name.empty() ? nullptr : &step;
    for (const Step& inner : step.steps) {
      if (const Step* shown = FirstShown(inner)) return shown;
    }
    return nullptr;
  }

  bool IsChild(const Step& step) const {
    return step.item->occurs > 0 && FirstShown(step) != nullptr &&
           (plan_.purpose == Purpose::kShow || children_.contains(step.item) ||
            std::ranges::count(options_.children, "*") > 0);
  }

  size_t AddTable(const std::string& name) {
    layouts_.push_back(NewLayout("files", "", name));
    plan_.tables.emplace_back();
    return layouts_.size() - 1;
  }

  struct Place {
    size_t table = 0;
    std::string suffix;  // The numbers of the occurrences that are columns.
    int shift = 0;
    std::vector<std::string> occurs;  // The names of all around it.
    size_t repeats = 1;               // Of its table's rows in one record.
  };

  Status AddColumns(Step& step, Place place) {
    if (step.item->occurs == 0 || FirstShown(step) == nullptr) return AddOccurrence(step, place);
    if (step.name.empty()) step.name = FirstShown(step)->name;
    place.occurs.push_back(step.name);
    if (!IsChild(step)) {
      for (int index = 1; index <= step.item->occurs; ++index) {
        DBE_TRY(AddOccurrence(step, {place.table, fmt::format("{}_{}", place.suffix, index),
                                     place.shift + (index - 1) * step.item->size, place.occurs, place.repeats}));
      }
      return Ok();
    }
    place.repeats *= step.item->occurs;
    rows_ += place.repeats;
    if (step.child_table) return Ok();  // An earlier occurrence around it has made it.
    step.child_table = AddTable(layouts_[plan_.types.back().table].table() + "_" + step.name);
    plan_.tables.back().indexes = place.occurs.size();
    for (const std::string& occurs : place.occurs)
      AddColumn(layouts_.back(), occurs + "_index", pb::COLUMN_TYPE_INT64, "occurrence");
    return AddOccurrence(step, {*step.child_table, "", 0, place.occurs, place.repeats});
  }

  Status AddOccurrence(Step& step, const Place& place) {
    const Item& item = *step.item;
    for (Step& inner : step.steps) DBE_TRY(AddColumns(inner, place));
    if (item.kind == Item::Kind::kGroup || step.name.empty()) return Ok();
    Layout& layout = layouts_[place.table];
    if (layout.columns_size() >= kMaxColumns - 1 && plan_.purpose != Purpose::kShow) {
      return Invalid("{} would have over {} columns; make its OCCURS child data sets with `children`", layout.dataset(),
                     kMaxColumns - 1);
    }
    pb::Column& column = AddColumn(layout, step.name + place.suffix, TypeOf(item), item.declared);
    column.set_offset_bits((item.offset + place.shift) * kBitsPerDigit);
    column.set_size_bits(item.size * kBitsPerDigit);
    if (place.occurs.empty()) columns_[&item] = layout.columns_size() - 1;
    cells_ += place.repeats;
    return Ok();
  }

  bool HasChild(const Step& step) const {
    return IsChild(step) || std::ranges::any_of(step.steps, [&](const Step& inner) { return HasChild(inner); });
  }

  Status AddType(const Item* item) {
    RecordType& type = plan_.types.emplace_back(RecordType{.root = StepFor(plan_.record.root, item)});
    if (type_conditions_.contains(item)) type.when = type_conditions_[item];
    type.table = AddTable(
        item == nullptr || item->name == "0" || item->name.empty() ? name_ : name_ + "_" + names_.ColumnOf(*item));
    type.numbers_records = plan_.purpose == Purpose::kAppended && HasChild(type.root);
    if (type.numbers_records) {
      AddColumn(layouts_.back(), "_file", pb::COLUMN_TYPE_TEXT, "file name");
      AddColumn(layouts_.back(), "_record", pb::COLUMN_TYPE_INT64, "record number");
      for (const uint32_t column : {0, 1}) layouts_.back().add_key(column);
    }
    columns_.clear();
    rows_ = cells_ = 1;
    DBE_TRY(AddColumns(type.root, {.table = type.table}));
    most_rows_ = std::max(most_rows_, rows_);
    most_cells_ = std::max(most_cells_, cells_ + rows_ * (key_.size() + 4));
    type.table_count = layouts_.size() - type.table;
    // A type's key is those of the key's items that it has.
    for (const Item* part : key_) {
      if (!columns_.contains(part) || IsKey(layouts_[type.table], columns_[part])) continue;
      layouts_[type.table].add_key(columns_[part]);
      keys_used_.insert(part);
    }
    if (plan_.purpose == Purpose::kShow) return Ok();
    if (type.table_count > 1 && layouts_[type.table].key().empty())
      return Invalid("the child data sets of {} need it to have a key", layouts_[type.table].dataset());
    for (size_t child = type.table + 1; child < layouts_.size(); ++child) PrependKey(type.table, child);
    return Ok();
  }

  void PrependKey(size_t parent, size_t child) {
    Layout& layout = layouts_[child];
    const auto own = std::move(*layout.mutable_columns());
    layout.clear_columns();
    for (const uint32_t column : layouts_[parent].key()) {
      *layout.add_columns() = layouts_[parent].columns(static_cast<int>(column));
      plan_.tables[child].parent_columns.push_back(column);
    }
    for (uint32_t column = 0; column < layout.columns_size() + plan_.tables[child].indexes; ++column)
      layout.add_key(column);
    layout.mutable_columns()->MergeFrom(own);
    for (int column = 0; column < layout.columns_size(); ++column) layout.mutable_columns(column)->set_id(column + 1);
  }

  const std::string& name_;
  const RecordOptions& options_;
  RecordPlan& plan_;
  const ItemNames names_;

  std::span<const Item> type_family_;
  std::vector<const Item*> types_;  // In the order in which they are tried; null is the whole record.
  std::map<const Item*, RecordCondition> type_conditions_;
  std::map<const Item*, RecordCondition> conditions_;
  std::map<const Item*, const Item*> counters_;
  std::set<const Item*> referenced_;
  std::set<const Item*> children_;
  std::vector<const Item*> key_;
  std::set<const Item*> keys_used_;

  std::vector<Layout> layouts_;
  std::map<const Item*, uint32_t> columns_;  // Of the type at hand, as are the next two.
  size_t rows_ = 0;
  size_t cells_ = 0;
  size_t most_rows_ = 1;
  size_t most_cells_ = 1;
};

}  // namespace

Status PlanTables(const std::string& name, const RecordOptions& options, RecordPlan& plan) {
  return Planner(name, options, plan).Run();
}

}  // namespace dbe

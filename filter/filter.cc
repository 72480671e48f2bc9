#include "filter/filter.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "audit/record.h"

namespace dbe {
namespace {

// For a Layout or a Layout::TableName.
template <typename Named>
bool MayName(const Select& select, const Named& named) {
  const bool in_schema =
      select.schema ? select.schema->Matches(named.schema()) : named.schema().empty() || named.schema() == "public";
  return in_schema && select.table.Matches(named.table());
}

Status LacksBeforeImages(const Layout& layout) {
  return Invalid(
      "the WHERE on {} needs before-images, which its base does not keep; set before_images = true there, "
      "or cache this source beside the base",
      layout.dataset());
}

Status CheckLookup(const Select& select, const Lookup& lookup, const Layout& outer, const LayoutList& current) {
  DBE_ASSIGN(const LayoutPtr inner, Resolve(*lookup.inner, current));
  if (inner->dataset() == outer.dataset())
    return select.ErrorAt(lookup.inner->table_offset, "a lookup must be in another data set");
  DBE_TRY(Bind(*lookup.inner, *inner).status());
  DBE_ASSIGN(const uint32_t probe, ColumnIndex(select, outer, lookup.probe));
  DBE_ASSIGN(const uint32_t value, ColumnIndex(select, *inner, lookup.value));
  const auto family = [](pb::ColumnType type) {
    return IsIntegerType(type)                   ? pb::COLUMN_TYPE_DECIMAL
           : type == pb::COLUMN_TYPE_PADDED_TEXT ? pb::COLUMN_TYPE_TEXT
                                                 : type;
  };
  const pb::ColumnType left = outer.columns(static_cast<int>(probe)).type();
  const pb::ColumnType right = inner->columns(static_cast<int>(value)).type();
  if (left != pb::COLUMN_TYPE_OTHER &&
      (family(left) == family(right) || left == pb::COLUMN_TYPE_ANY || right == pb::COLUMN_TYPE_ANY))
    return Ok();
  return select.ErrorAt(lookup.probe.offset,
                        fmt::format("cannot look {} up among {}", TypeName(left), TypeName(right)));
}

bool Changed(const Images& images, const Projection& projection, uint32_t before_row) {
  for (size_t column = 0; column < projection.columns.size(); ++column) {
    if (!projection.Source(images, column).SameCells(before_row, before_row + 1)) return true;
  }
  return false;
}

bool AnyNotSent(const Images& images, const std::vector<uint32_t>& columns) {
  return std::ranges::any_of(
      columns, [&](uint32_t column) { return std::ranges::count(images.columns[column].tags, Tag::kNotSent) > 0; });
}

}  // namespace

StatusOr<LayoutPtr> Resolve(const Select& select, const LayoutList& layouts) {
  LayoutList matches;
  std::vector<std::string> tables;
  for (const LayoutPtr& layout : layouts) {
    if (!MayName(select, *layout)) continue;
    matches.push_back(layout);
    tables.push_back(layout->table());
  }
  const std::optional<size_t> chosen = Choose(select.table, tables);
  if (chosen && std::ranges::count(tables, tables[*chosen]) == 1) return matches[*chosen];
  if (!matches.empty())
    return select.ErrorAt(select.table_offset, "several data sets match; put the exact name in double quotes");
  constexpr size_t kMostNamed = 20;
  for (const LayoutPtr& layout : layouts) {
    if (tables.size() <= kMostNamed) tables.push_back(tables.size() < kMostNamed ? layout->dataset() : "...");
  }
  return select.ErrorAt(select.table_offset,
                        fmt::format("there is no data set {} (the source has {})", select.table.text,
                                    tables.empty() ? "none" : absl::StrJoin(tables, ", ")));
}

StatusOr<bool> Names(const Select& select, const LayoutPtr& layout, const LayoutList& current) {
  if (!MayName(select, *layout)) return false;
  LayoutList rivals = {layout};
  std::ranges::remove_copy(current, std::back_inserter(rivals), layout->dataset(), &Layout::dataset);
  DBE_ASSIGN(const LayoutPtr named, Resolve(select, rivals));
  return named == layout;
}

Filter::Filter(Rules rules) : rules_(std::move(rules)) {
  if (rules_.selects.empty() && rules_.pass_others) return;
  std::vector<std::string> forms = {rules_.pass_others ? "all" : "none"};
  for (const Select& select : rules_.selects) forms.push_back(select.normal_form);
  std::ranges::sort(forms);
  fingerprint_ = fmt::format("{:016x}", Hash(absl::StrJoin(forms, ";")));
}

StatusOr<std::optional<BoundSelect>> Filter::BindTo(const LayoutPtr& layout, const LayoutList& current) const {
  const auto same_dataset = [&](const LayoutPtr& other) { return other->dataset() == layout->dataset(); };
  const Select* own = nullptr;
  bool nearly_named = false;
  for (const Select& select : rules_.selects) {
    nearly_named |= std::ranges::any_of(layout->former_names(),
                                        [&](const Layout::TableName& name) { return MayName(select, name); });
    // A lookup's table holds every audience's subscriptions, so only a SELECT of its own passes it.
    nearly_named |= MayName(select, *layout) || std::ranges::any_of(select.lookups, [&](const Lookup& lookup) {
                      return MayName(*lookup.inner, *layout);
                    });
    DBE_ASSIGN(const bool named, Names(select, layout, current));
    if (!named) continue;
    if (own != nullptr)
      return select.ErrorAt(select.table_offset, "this data set has a SELECT already; join the two with OR");
    own = &select;
  }
  if (own == nullptr) {
    // A table that a SELECT once named, or would but for another, may hold what that SELECT was to keep back.
    if (!rules_.pass_others || nearly_named) return std::nullopt;
    return BoundSelect{.projection = Projection::Whole(layout)};
  }
  StatusOr<BoundSelect> bound = Bind(*own, *layout);
  if (bound.ok()) return *std::move(bound);
  // Audit from when a column did not exist cannot be filtered on it. No replica misses that audit: a clone is never
  // older than the column, and the host reloads a table when a column's name comes back.
  const auto successor = std::ranges::find_if(current, same_dataset);
  if (successor != current.end() && (*successor)->id() > layout->id() && Bind(*own, **successor).ok())
    return std::nullopt;
  return bound.status();
}

StatusOr<LayoutList> Filter::Project(const LayoutList& current, bool base_has_before_images) const {
  for (const Select& select : rules_.selects) {
    DBE_ASSIGN(const LayoutPtr outer, Resolve(select, current));
    for (const Lookup& lookup : select.lookups) DBE_TRY(CheckLookup(select, lookup, *outer, current));
  }
  LayoutList projected;
  for (const LayoutPtr& layout : current) {
    DBE_ASSIGN(const std::optional<BoundSelect> bound, BindTo(layout, current));
    if (!bound) continue;
    const auto always_sent = [&](uint32_t column) { return layout->key().empty() || IsKey(*layout, column); };
    if (!base_has_before_images && !std::ranges::all_of(bound->condition_columns, always_sent)) {
      return LacksBeforeImages(*layout);
    }
    projected.push_back(bound->projection.layout);
  }
  return projected;
}

StatusOr<FilterRun::Route*> FilterRun::RouteFor(const LayoutPtr& layout) {
  if (const auto known = routes_.find(layout->id()); known != routes_.end()) return known->second.get();
  const bool named =
      std::ranges::any_of(filter_->rules().selects, [&](const Select& select) { return MayName(select, *layout); });
  DBE_ASSIGN(const LayoutList current, named ? current_(layout->id()) : LayoutList());
  auto route = std::make_unique<Route>();
  DBE_ASSIGN(route->select, filter_->BindTo(layout, current));
  route->drops_unchanged = named;
  return (routes_[layout->id()] = std::move(route)).get();
}

Status FilterRun::Apply(const Batch& in, Batch& out, uint32_t skip) {
  struct Verdicts {
    const Route* route = nullptr;
    const Column* truths = nullptr;

    bool Passes(uint32_t row) const {
      return truths == nullptr || (truths->tags[row] != Tag::kNull && truths->words[row] != 0);
    }
  };
  bool partial = false;
  std::vector<Verdicts> verdicts(in.images.size());
  std::vector<const Projection*> projections(in.images.size());
  for (size_t i = 0; i < in.images.size(); ++i) {
    const Images& images = in.images[i];
    DBE_ASSIGN(Route * route, RouteFor(images.layout));
    if (!route->select) continue;
    BoundSelect& select = *route->select;
    DBE_CHECK(images.columns.size() == images.layout->columns_size() + select.probes.size(), "lookups of {}",
              images.layout->dataset());
    if (AnyNotSent(images, select.condition_columns)) return LacksBeforeImages(*images.layout);
    // What is computed from a cell that was not sent would pass for a null.
    partial |= AnyNotSent(images, select.computed_from);
    select.projection.computed.clear();
    for (const TermPtr& term : select.computed)
      select.projection.computed.push_back(term ? &term->Evaluate(images) : nullptr);
    verdicts[i] = {route, route->select->condition ? &route->select->condition->Evaluate(images) : nullptr};
    projections[i] = &route->select->projection;
    layouts_.try_emplace(images.layout->id(), projections[i]->layout);
  }
  picks_.clear();
  for (uint32_t i = skip; i < in.updates.size(); ++i) {
    const Update& update = in.updates[i];
    const Verdicts& verdict = verdicts[update.images];
    if (verdict.route == nullptr) continue;
    if (update.type != UpdateType::kModify) {
      if (ImageCount(update.type) == 0 || verdict.Passes(update.row)) picks_.push_back({i, update.row, update.type});
      continue;
    }
    const bool was_in = verdict.Passes(update.before_row());
    const bool is_in = verdict.Passes(update.after_row());
    if (was_in != is_in) {
      picks_.push_back(is_in ? Pick{i, update.after_row(), UpdateType::kCreate}
                             : Pick{i, update.before_row(), UpdateType::kDelete});
    } else if (is_in && (partial || !verdict.route->drops_unchanged ||
                         Changed(in.images[update.images], *projections[update.images], update.row))) {
      picks_.push_back({i, update.row, UpdateType::kModify});
    }
  }
  const size_t first_new = out.updates.size();
  out.Append(in, picks_, projections);
  if (partial || !filter_->rules().keep_before_images) out.DropBeforeImages(first_new);
  return Ok();
}

}  // namespace dbe

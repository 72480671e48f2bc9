#include "host/postgres/relation_resolver.h"

#include <algorithm>

#include "audit/value_text.h"

namespace dbe {
namespace {

// Partitions may order their columns differently.
bool SameColumns(const Layout& a, const Layout& b) {
  return std::ranges::is_permutation(a.columns(), b.columns(), [](const pb::Column& x, const pb::Column& y) {
    return x.name() == y.name() && x.declared_type() == y.declared_type();
  });
}

}  // namespace

StatusOr<Layout> RelationResolver::AsLogged(const LoggedRelation& relation, const Layout& last) {
  Layout layout = NewLayout(last.engine(), last.schema(), last.table());
  for (const LoggedRelation::Attribute& attribute : relation.attributes) {
    if (!IsUtf8(attribute.name)) return Refused("a column of {} has a name that is not UTF-8", last.dataset());
    const auto [type, added] = types_.try_emplace({attribute.type, attribute.modifier});
    if (added) DBE_TRY(DescribeType(queries_, attribute.type, attribute.modifier, type->second));
    (*layout.add_columns() = type->second).set_name(attribute.name);
  }
  for (const uint32_t old : last.key()) {
    const auto column =
        std::ranges::find(layout.columns(), last.columns(static_cast<int>(old)).name(), &pb::Column::name);
    if (column == layout.columns().end()) {
      layout.clear_key();
      break;
    }
    layout.add_key(static_cast<uint32_t>(column - layout.columns().begin()));
  }
  return layout;
}

StatusOr<LayoutPtr> RelationResolver::Resolve(const LoggedRelation& relation) {
  const auto known = std::ranges::find_if(journal_.datasets(), [&](const auto& entry) {
    return std::ranges::count(entry.second.marks.relations(), relation.oid) > 0;
  });
  // A newly published table's audit starts with its reload.
  if (known == journal_.datasets().end()) return nullptr;
  const LayoutPtr last = known->second.layout;
  if (!relation.full_identity) {
    DBE_TRY(journal_.MakeReloadDue(last->dataset()));
    return nullptr;
  }
  DBE_ASSIGN(Layout logged, AsLogged(relation, *last));
  if (SameColumns(logged, *last)) return last;
  // A type may have been renamed.
  types_.clear();
  DBE_ASSIGN(logged, AsLogged(relation, *last));
  if (SameColumns(logged, *last)) return last;
  DBE_ASSIGN(const PostgresCatalog catalog, ReadCatalog(queries_, publication_, source_.choice));
  const auto table = catalog.tables.find(last->dataset());
  if (table != catalog.tables.end() && SameColumns(logged, table->second.layout) &&
      Compare(journal_, table->second) == TableChange::kLayout) {
    return journal_.Define(table->second);
  }
  return journal_.DefineInterim({std::move(logged), known->second.marks});
}

}  // namespace dbe

#include "client/sqlite/replica_table.h"

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <ranges>

#include "audit/sqlite_cell.h"
#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr size_t kMostIndexedColumns = 8;

std::string SqlType(const Layout& layout, const pb::Column& column) {
  if (layout.engine() == "sqlite") {
    // A declared type is the source's text; in quotes it has the same affinity and can only be a type.
    static const RE2 kPlain(
        R"((?i)|(?:(?:unsigned|big|double|varying|native|character) )*[a-z]\w*(?: ?\( *\d+ *(?:, *\d+ *)?\))?)");
    static const RE2 kConstraint("(?i)unique|null|check|default|primary|references|collate|constraint|as|not");
    const std::string& declared = column.declared_type();
    return RE2::FullMatch(declared, kPlain) && !RE2::FullMatch(declared, kConstraint) ? declared : QuoteName(declared);
  }
  switch (TagOf(column.type())) {
    case Tag::kBoolean:
    case Tag::kInteger:
      return "INTEGER";
    case Tag::kBytes:
      return "BLOB";
    case Tag::kFloat32:
    case Tag::kFloat64:
      return "";  // A REAL column would turn -0 into 0.
    default:
      return "TEXT";
  }
}

std::string Definition(const Layout& layout, const pb::Column& column) {
  const std::string type = SqlType(layout, column);
  return QuoteName(column.name()) + (type.empty() ? "" : " " + type);
}

std::string ColumnName(const Layout& layout, uint32_t column) {
  return QuoteName(layout.columns(static_cast<int>(column)).name());
}

// `pattern` for each of `columns`, with {0} its name and {1} its parameter's number.
template <typename Columns>
std::string Each(const Layout& layout, const Columns& columns, std::string_view pattern, const char* separator = ", ") {
  return absl::StrJoin(columns, separator, [&](std::string* out, uint32_t column) {
    *out += fmt::format(fmt::runtime(pattern), ColumnName(layout, column), column + 1);
  });
}

std::vector<uint32_t> KeyIds(const Layout& layout) {
  std::vector<uint32_t> ids;
  for (const uint32_t column : layout.key()) ids.push_back(layout.columns(static_cast<int>(column)).id());
  return ids;
}

template <typename Columns>
Status RunWith(sqlite::Statement& statement, const Images& images, uint32_t row, const Columns& columns) {
  for (const uint32_t column : columns)
    BindSqliteCell(statement, static_cast<int>(column) + 1, images.columns[column].At(row));
  return statement.Run();
}

}  // namespace

std::string SqliteReplicaTable::NameFor(const Layout& layout) {
  return layout.schema().empty() ? layout.table() : layout.dataset();
}

std::string SqliteReplicaTable::CreateStatement(const Layout& layout) {
  std::vector<std::string> parts;
  for (const pb::Column& column : layout.columns()) parts.push_back(Definition(layout, column));
  if (!layout.key().empty()) parts.push_back(fmt::format("PRIMARY KEY ({})", Each(layout, layout.key(), "{0}")));
  return fmt::format("CREATE TABLE {} ({})", QuoteName(NameFor(layout)), absl::StrJoin(parts, ", "));
}

std::optional<std::vector<std::string>> SqliteReplicaTable::Alterations(const Layout& from, const Layout& to) {
  if (KeyIds(from) != KeyIds(to)) return std::nullopt;
  const std::string table = QuoteName(NameFor(to));
  std::vector<std::string> statements;
  for (const pb::Column& column : to.columns()) {
    const auto old = std::ranges::find(from.columns(), column.id(), &pb::Column::id);
    const bool added = old == from.columns().end();
    if (!added && SqlType(from, *old) != SqlType(to, column)) return std::nullopt;
    if (!added && old->name() == column.name()) continue;
    const auto takes_its_name = [&](const pb::Column& other) {
      return other.id() != column.id() && Lower(other.name()) == Lower(column.name());
    };
    if (std::ranges::any_of(from.columns(), takes_its_name)) return std::nullopt;
    statements.push_back(added ? fmt::format("ALTER TABLE {} ADD COLUMN {}", table, Definition(to, column))
                               : fmt::format("ALTER TABLE {} RENAME COLUMN {} TO {}", table, QuoteName(old->name()),
                                             QuoteName(column.name())));
  }
  for (const pb::Column& old : from.columns()) {
    if (std::ranges::count(to.columns(), old.id(), &pb::Column::id) > 0) continue;
    statements.push_back("DROP INDEX IF EXISTS " + QuoteName(std::string(kOwnTablePrefix) + "rows_of_" + NameFor(to)));
    statements.push_back(fmt::format("ALTER TABLE {} DROP COLUMN {}", table, QuoteName(old.name())));
  }
  return statements;
}

StatusOr<SqliteReplicaTable> SqliteReplicaTable::Open(const sqlite::Database& database, LayoutPtr shared) {
  SqliteReplicaTable table(database, std::move(shared));
  const Layout& layout = *table.layout_;
  const std::string name = QuoteName(NameFor(layout));
  const std::vector<uint32_t> all = Projection::Whole(table.layout_).columns;
  std::string insert =
      fmt::format("INSERT INTO {} ({}) VALUES ({})", name, Each(layout, all, "{0}"), Each(layout, all, "?{1}"));
  if (!layout.key().empty()) {
    std::vector<uint32_t> others = all;
    std::erase_if(others, [&](uint32_t column) { return IsKey(layout, column); });
    insert += fmt::format(" ON CONFLICT ({}) DO {}", Each(layout, layout.key(), "{0}"),
                          others.empty() ? "NOTHING" : "UPDATE SET " + Each(layout, others, "{0} = ?{1}"));
    DBE_ASSIGN(table.delete_by_key_, database.Prepare(fmt::format("DELETE FROM {} WHERE {}", name,
                                                                  Each(layout, layout.key(), "{0} = ?{1}", " AND "))));
  }
  DBE_ASSIGN(table.insert_, database.Prepare(insert));
  return table;
}

// SQLite lets key columns be null, and such rows repeat like those of a table with no key.
bool SqliteReplicaTable::HasWholeKey(const Images& images, uint32_t row) const {
  return !layout_->key().empty() && std::ranges::none_of(layout_->key(), [&](uint32_t column) {
    return images.columns[column].tags[row] == Tag::kNull;
  });
}

Status SqliteReplicaTable::Insert(const Images& images, uint32_t row) {
  return RunWith(insert_, images, row, std::views::iota(0U, static_cast<uint32_t>(images.columns.size())));
}

Status SqliteReplicaTable::Delete(const Images& images, uint32_t row) {
  return HasWholeKey(images, row) ? RunWith(delete_by_key_, images, row, layout_->key()) : DeleteOneLike(images, row);
}

Status SqliteReplicaTable::DeleteOneLike(const Images& images, uint32_t row) {
  const std::vector<uint32_t> all = Projection::Whole(layout_).columns;
  if (!delete_one_like_) {
    const std::string name = NameFor(*layout_);
    // Made at the first delete, so that a table which is only added to goes without.
    DBE_TRY(database_->Execute(fmt::format(
        "CREATE INDEX IF NOT EXISTS {} ON {} ({})", QuoteName(std::string(kOwnTablePrefix) + "rows_of_" + name),
        QuoteName(name), Each(*layout_, std::span(all).first(std::min(all.size(), kMostIndexedColumns)), "{0}"))));
    // As row values, to stay within SQLite's depth of expression; with types, since 1 IS 1.0.
    DBE_ASSIGN(
        delete_one_like_,
        database_->Prepare(fmt::format(
            "DELETE FROM {0} WHERE {1} = (SELECT {1} FROM {0} WHERE {2} AND ({3}) IS ({4}) AND ({5}) = ({6}) LIMIT 1)",
            QuoteName(name), FreeRowidName(*layout_),
            Each(*layout_, std::span(all).first(std::min(all.size(), kMostIndexedColumns)), "{0} IS ?{1}", " AND "),
            Each(*layout_, all, "{0}"), Each(*layout_, all, "?{1}"), Each(*layout_, all, "typeof({0})"),
            Each(*layout_, all, "typeof(?{1})"))));
  }
  return RunWith(*delete_one_like_, images, row, all);
}

Status SqliteReplicaTable::Apply(const Images& images, const Update& update) {
  const auto unchanged = [&](uint32_t column) {
    return images.columns[column].SameCells(update.before_row(), update.after_row());
  };
  const bool keeps_key = update.type == UpdateType::kModify && HasWholeKey(images, update.row) &&
                         std::ranges::all_of(layout_->key(), unchanged);
  if (HasBefore(update.type) && !keeps_key) DBE_TRY(Delete(images, update.before_row()));
  return HasAfter(update.type) ? Insert(images, update.after_row()) : Ok();
}

}  // namespace dbe

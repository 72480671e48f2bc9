#include "client/sqlite/sqlite_table.h"

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "audit/sqlite_cell.h"
#include "platform/text.h"
#include "sql/quote.h"
#include "sql/sqlite_affinity.h"

namespace dbe {
namespace {

std::string SqliteType(const Layout& layout, const pb::Column& column) {
  if (layout.engine() != "sqlite") return std::string(SqliteTypeFor(column.type()));
  // A declared type is the source's text; in quotes it has the same affinity and can only be a type.
  static const RE2 kPlain(
      R"((?i)|(?:(?:unsigned|big|double|varying|native|character) )*[a-z]\w*(?: ?\( *\d+ *(?:, *\d+ *)?\))?)");
  static const RE2 kConstraint("(?i)unique|null|check|default|primary|references|collate|constraint|as|not");
  const std::string& declared = column.declared_type();
  return RE2::FullMatch(declared, kPlain) && !RE2::FullMatch(declared, kConstraint) ? declared : QuoteName(declared);
}

// All of a definition but the name.
std::string Description(const Layout& layout, const pb::Column& column) {
  std::string text = SqliteType(layout, column);
  if (layout.engine() != "sqlite") return text;
  if (column.has_sequence()) text += " PRIMARY KEY AUTOINCREMENT";
  if (column.not_null()) text += " NOT NULL";
  // SQLite tells a default without its parentheses, and a bare word must not get any.
  static const RE2 kBare(R"([\w.+-]+|'(?:[^']|'')*'|"(?:[^"]|"")*"|[xX]'\w*')");
  const std::string& value = column.default_expression();
  if (!value.empty())
    text += fmt::format(fmt::runtime(RE2::FullMatch(value, kBare) ? " DEFAULT {}" : " DEFAULT ({}\n)"), value);
  return text;
}

std::vector<uint32_t> KeyIds(const Layout& layout) {
  std::vector<uint32_t> ids;
  for (const uint32_t column : layout.key()) ids.push_back(layout.columns(static_cast<int>(column)).id());
  return ids;
}

}  // namespace

std::vector<std::string> SqliteColumnNames(const Layout& layout) {
  std::set<std::string> taken;
  if (FreeRowidName(layout).empty()) taken.insert("_rowid_");
  std::vector<std::string> names;
  for (const pb::Column& column : layout.columns()) {
    std::string name = column.name();
    for (int suffix = 2; !taken.insert(Lower(name)).second; ++suffix)
      name = fmt::format("{}~{}", column.name(), suffix);
    names.push_back(QuoteName(name));
  }
  return names;
}

std::string SqliteColumnDefinition(const Layout& layout, int column) {
  return Trimmed(SqliteColumnNames(layout)[column] + " " + Description(layout, layout.columns(column)));
}

std::string SqliteCreateStatement(const Place& place) {
  const Layout& layout = *place.layout;
  const std::vector<std::string> names = SqliteColumnNames(layout);
  std::vector<std::string> parts;
  parts.reserve(names.size() + 1);
  for (int column = 0; column < layout.columns_size(); ++column)
    parts.push_back(Trimmed(names[column] + " " + Description(layout, layout.columns(column))));
  if (parts.empty()) parts.emplace_back("_no_columns");
  const bool keyed_in_place =
      layout.engine() == "sqlite" && std::ranges::any_of(layout.columns(), &pb::Column::has_sequence);
  if (!layout.key().empty() && !keyed_in_place) {
    parts.push_back(fmt::format(
        "PRIMARY KEY ({})",
        absl::StrJoin(layout.key(), ", ", [&](std::string* out, uint32_t column) { *out += names[column]; })));
  }
  return fmt::format("CREATE {}TABLE {} ({})", place.kind == Place::Kind::kTemporary ? "TEMP " : "",
                     QuoteName(place.table), absl::StrJoin(parts, ", "));
}

std::optional<std::vector<std::string>> SqliteAlterations(const std::string& table, const Layout& from,
                                                          const Layout& to) {
  if (KeyIds(from) != KeyIds(to)) return std::nullopt;
  const std::string alter = "ALTER TABLE " + QuoteName(table);
  const std::vector<std::string> old_names = SqliteColumnNames(from);
  const std::vector<std::string> new_names = SqliteColumnNames(to);
  std::vector<std::string> statements;
  // Dropped columns step aside first and go last, since a table must always have one.
  std::vector<std::string> drops;
  for (int i = 0; i < from.columns_size(); ++i) {
    if (std::ranges::count(to.columns(), from.columns(i).id(), &pb::Column::id) > 0) continue;
    statements.push_back(fmt::format("{} RENAME COLUMN {} TO _dropped_{}", alter, old_names[i], i));
    drops.push_back("DROP INDEX IF EXISTS " + SqliteRowIndexName(table));
    drops.push_back(fmt::format("{} DROP COLUMN _dropped_{}", alter, i));
  }
  if (to.columns().empty() && !drops.empty()) statements.push_back(alter + " ADD COLUMN _no_columns");
  std::vector<std::string> renames;
  for (int i = 0; i < to.columns_size(); ++i) {
    const pb::Column& column = to.columns(i);
    const auto old = std::ranges::find(from.columns(), column.id(), &pb::Column::id);
    if (old == from.columns().end()) {
      // SQLite adds only columns whose default is a constant.
      if (to.engine() == "sqlite" && (column.not_null() || !column.default_expression().empty())) return std::nullopt;
      renames.push_back(fmt::format("{} ADD COLUMN {}", alter, SqliteColumnDefinition(to, i)));
    } else if (Description(from, *old) != Description(to, column)) {
      return std::nullopt;
    } else if (const std::string& old_name = old_names[old - from.columns().begin()]; old_name != new_names[i]) {
      statements.push_back(fmt::format("{} RENAME COLUMN {} TO _renamed_{}", alter, old_name, i));
      renames.push_back(fmt::format("{} RENAME COLUMN _renamed_{} TO {}", alter, i, new_names[i]));
    }
  }
  std::ranges::move(renames, std::back_inserter(statements));
  std::ranges::move(drops, std::back_inserter(statements));
  return statements;
}

bool SqliteTypeHolds(const std::string& type, const Layout& layout, const pb::Column& column) {
  using enum sqlite::Affinity;
  const auto stores_as = [](const std::string& declared) {
    const sqlite::Affinity affinity = sqlite::AffinityOf(declared);
    return affinity == kInteger ? kNumeric : affinity;
  };
  const sqlite::Affinity affinity = stores_as(type);
  return affinity == kBlob || affinity == stores_as(SqliteType(layout, column)) ||
         (affinity == kReal && IsFloat(TagOf(column.type())));
}

std::string SqliteRowIndexName(const std::string& table) {
  return QuoteName(std::string(kOwnTablePrefix) + "rows_of_" + table);
}

}  // namespace dbe

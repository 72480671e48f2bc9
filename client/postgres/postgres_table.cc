#include "client/postgres/postgres_table.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "client/annotator.h"
#include "sql/quote.h"

namespace dbe {
namespace {

// The cast to name cuts a long one as CREATE TABLE did.
constexpr char kColumns[] = R"(
  SELECT w.n - 1, format_type(a.atttypid, a.atttypmod), format_type(a.atttypid, -1), a.attnotnull, a.attgenerated <> '', a.attidentity = 'a',
         coalesce(pg_get_serial_sequence(a.attrelid::regclass::text, a.attname),
                  (SELECT s.seqrelid::regclass::text FROM pg_attrdef d JOIN pg_depend p ON p.objid = d.oid AND p.classid = 'pg_attrdef'::regclass
                   JOIN pg_sequence s ON s.seqrelid = p.refobjid WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum LIMIT 1)),
         (SELECT e.oid::regtype FROM pg_type t JOIN pg_type e ON e.oid IN (t.oid, t.typelem, t.typbasetype) WHERE t.oid = a.atttypid AND e.typtype = 'e'),
         (WITH RECURSIVE under (oid) AS (SELECT a.atttypid UNION SELECT typbasetype FROM pg_type JOIN under USING (oid))
          SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator JOIN under ON oprleft = under.oid
          WHERE oprname = '=' AND oprright = oprleft AND oprnamespace <> 'pg_catalog'::regnamespace LIMIT 1)
  FROM pg_attribute a LEFT JOIN unnest($2::text[]) WITH ORDINALITY w (name, n) ON w.name::name = a.attname
  WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY w.n)";

constexpr char kTriggers[] = R"(
  SELECT tgrelid::regclass, quote_ident(tgname), tgisinternal FROM pg_trigger
  WHERE (tgrelid = to_regclass($1) OR tgrelid IN (SELECT relid FROM pg_partition_tree(to_regclass($1)))) AND tgenabled = 'O'
    AND (NOT tgisinternal OR tgconstrrelid <> 0))";

template <typename Columns, typename Get>
std::string Formatted(const Columns& columns, std::string_view pattern, std::string_view separator, Get get) {
  return absl::StrJoin(columns, std::string(separator), [&](std::string* out, const auto& item) {
    const TargetColumn& column = get(item);
    *out += fmt::format(fmt::runtime(pattern), column.name, column.type, column.bare_type, column.equals);
  });
}

}  // namespace

std::string SchemaOf(const Layout& layout) { return layout.schema().empty() ? "public" : layout.schema(); }

std::string QualifiedName(const Place& place, const Layout& layout) {
  return (place.kind == Place::Kind::kTemporary ? "pg_temp" : QuoteName(SchemaOf(layout))) + "." +
         QuoteName(place.table);
}

void AppendArrayItem(std::string_view text, std::string& out) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

StatusOr<TargetTable> TargetTable::Read(const postgres::Connection& connection, const Place& place,
                                        const Layout& layout) {
  TargetTable table = {.place = place, .name = QualifiedName(place, layout)};
  DBE_ASSIGN(const postgres::Row found, connection.QueryRow("SELECT to_regclass($1)", {table.name}));
  table.exists = !found[0].empty();
  std::vector<std::string> names;
  for (const pb::Column& column : layout.columns()) names.push_back(column.name());
  const auto append_name = [](std::string* out, const std::string& name) { AppendArrayItem(name, *out); };
  DBE_ASSIGN(const auto columns,
             connection.Query(kColumns, {table.name, "{" + absl::StrJoin(names, ",", append_name) + "}"}));
  std::set<uint32_t> matched;
  for (const postgres::Row& row : columns) {
    if (!row[0].empty()) matched.insert(std::stoul(row[0]));
    if (row[4] == "t") continue;
    table.has_other_columns |= row[0].empty();
    if (row[0].empty()) continue;
    const int source = std::stoi(row[0]);
    TargetColumn& column = table.columns.emplace_back(
        TargetColumn{static_cast<uint32_t>(source), QuoteName(names[source]), row[1], row[2], row[3] == "t",
                     row[5] == "t", IsAnnotation(layout.columns(source)), row[6], row[7]});
    if (!row[8].empty()) column.equals = row[8];
    if (column.enum_type.empty()) continue;
    DBE_ASSIGN(const auto labels,
               connection.Query("SELECT enumlabel FROM pg_enum WHERE enumtypid = $1::regtype", {column.enum_type}));
    for (const postgres::Row& label : labels) column.labels.insert(label[0]);
  }
  for (uint32_t column = 0; column < names.size(); ++column) {
    if (!matched.contains(column)) table.missing.push_back(column);
  }
  for (const uint32_t source : layout.key()) {
    table.key.push_back(std::ranges::find(table.columns, source, &TargetColumn::source) - table.columns.begin());
  }
  // With part of its key generated here, rows are found by all that we write.
  if (std::ranges::count(table.key, table.columns.size()) > 0) table.key.clear();
  DBE_ASSIGN(const auto triggers, connection.Query(kTriggers, {table.name}));
  for (const postgres::Row& row : triggers) {
    table.has_foreign_keys |= row[2] == "t";
    if (row[2] != "t") table.triggers.emplace_back(row[0], row[1]);
  }
  return table;
}

std::string TargetTable::Each(std::string_view pattern, std::string_view separator) const {
  return Formatted(columns, pattern, separator, std::identity());
}

std::string TargetTable::EachOfKey(std::string_view pattern, std::string_view separator) const {
  return Formatted(key, pattern, separator, [&](size_t index) -> const TargetColumn& { return columns[index]; });
}

}  // namespace dbe

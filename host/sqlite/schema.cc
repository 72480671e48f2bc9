#include "host/sqlite/schema.h"

#include <re2/re2.h>
#include <sqlite3.h>

#include <algorithm>
#include <sstream>

#include "audit/record.h"
#include "audit/sqlite_cell.h"
#include "audit/value_text.h"
#include "platform/text.h"
#include "sql/quote.h"
#include "sql/sqlite_affinity.h"

namespace dbe {
namespace {

// By SQLite's rules of affinity, except that of the numeric ones only NUMERIC and DECIMAL are taken at their word:
// a DATETIME or BOOLEAN column holds whatever the application puts there.
pb::ColumnType TypeOf(const std::string& declared) {
  switch (sqlite::AffinityOf(declared)) {
    case sqlite::Affinity::kInteger:
      return pb::COLUMN_TYPE_INT64;
    case sqlite::Affinity::kText:
      return pb::COLUMN_TYPE_TEXT;
    case sqlite::Affinity::kBlob:
      return declared.empty() ? pb::COLUMN_TYPE_ANY : pb::COLUMN_TYPE_BYTES;
    case sqlite::Affinity::kReal:
      return pb::COLUMN_TYPE_FLOAT64;
    case sqlite::Affinity::kNumeric:
      break;
  }
  return RE2::PartialMatch(declared, "(?i)numeric|decimal") ? pb::COLUMN_TYPE_DECIMAL : pb::COLUMN_TYPE_ANY;
}

// SQLite tells an index's expressions and condition only as the text of its CREATE INDEX.
// Returns each term in the parentheses, then what follows WHERE, without the table's name before columns.
std::vector<std::string> SplitIndexText(const std::string& sql) {
  static const RE2 kToken(
      R"((?s)(--[^\n]*|/\*.*?(?:\*/|$))|('[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\d*\.\d\w*|\d+\.?|[\w$\x80-\xff]+|.))",
      RE2::Latin1);
  std::vector<std::string> parts;
  re2::StringPiece rest = sql;
  int depth = 0;
  bool closed = false;
  size_t last_word = 0;  // Where it starts in the last part.
  for (std::string comment, token; RE2::Consume(&rest, kToken, &comment, &token);) {
    if (token == ")") --depth;
    if (!closed && ((token == "(" && depth == 0) || (token == "," && depth == 1) || (token == ")" && depth == 0))) {
      closed = token == ")";
      parts.emplace_back();
    } else if (token == "." && closed) {
      parts.back().resize(last_word);
    } else if (!parts.empty()) {
      if (!Trimmed(token).empty()) last_word = parts.back().size();
      parts.back() += comment.empty() ? token : " ";
    }
    if (token == "(") ++depth;
  }
  for (std::string& part : parts) {
    RE2::Replace(&part, &part == &parts.back() ? R"((?i)^\s*where\b)" : R"((?i)\b(?:asc|desc)\s*$)", "");
    part = Trimmed(part);
  }
  return parts;
}

Status ReadUniqueIndexes(const sqlite::Database& database, SqliteTable& table, bool has_rowid) {
  DBE_ASSIGN(const auto indexes, database.Query(R"(
      SELECT i.name, i.origin, iif(i.origin = 'c', (SELECT sql FROM sqlite_schema WHERE type = 'index' AND name = i.name), '')
      FROM pragma_index_list(?) i WHERE i."unique" ORDER BY i.name)",
                                                table.layout.table()));
  for (const sqlite::Row& row : indexes) {
    table.definition += "\n" + row[2];
    const std::vector<std::string> texts = SplitIndexText(row[2]);
    SqliteUniqueIndex& index = table.unique_indexes.emplace_back();
    if (!texts.empty()) index.condition = texts.back();
    DBE_ASSIGN(const auto terms,
               database.Query("SELECT cid, name, coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno", row[0]));
    for (const sqlite::Row& term : terms) {
      const int column = std::max(std::stoi(term[0]), -1);
      index.terms.push_back({column >= 0 ? QuoteName(term[1]) : texts.at(index.terms.size()), term[2], column});
    }
    if (row[1] != "pk") continue;
    if (!has_rowid) table.primary_key = index;
    // Such a key is no rowid and may hold text, which a replica's INTEGER PRIMARY KEY would refuse.
    pb::Column& first = *table.layout.mutable_columns(index.terms[0].column);
    if (index.terms.size() == 1 && Lower(first.declared_type()) == "integer") first.set_declared_type("INT");
  }
  return Ok();
}

Status ReadColumns(const sqlite::Database& database, SqliteTable& table, bool strict) {
  DBE_ASSIGN(const auto columns,
             database.Query(R"(SELECT name, type, "notnull", pk, dflt_value FROM pragma_table_xinfo(?) ORDER BY cid)",
                            table.layout.table()));
  std::map<int, uint32_t> key;
  for (const sqlite::Row& row : columns) {
    if (!IsUtf8(row[0]) || !IsUtf8(row[1]))
      return Refused("a column of {} has a name that is not UTF-8", table.layout.table());
    if (row[3] != "0") key[std::stoi(row[3])] = table.layout.columns_size();
    pb::Column& column = *table.layout.add_columns();
    column.set_name(row[0]);
    // Outside a STRICT table, ANY would convert text that looks like a number.
    column.set_declared_type(strict && Lower(row[1]) == "any" ? "" : row[1]);
    column.set_type(TypeOf(row[1]));
    column.set_not_null(row[2] == "1");
    column.set_id(table.layout.columns_size());
    column.set_default_expression(IsUtf8(row[4]) ? row[4] : "");
    int autoincrement = 0;
    sqlite3_table_column_metadata(database.get(), "main", table.layout.table().c_str(), row[0].c_str(), nullptr,
                                  nullptr, nullptr, nullptr, &autoincrement);
    if (autoincrement != 0) column.mutable_sequence();
  }
  for (const auto& [order, column] : key) table.layout.add_key(column);
  return Ok();
}

}  // namespace

StatusOr<SchemaDigest> SchemaDigest::Read(const sqlite::Database& database) {
  DBE_ASSIGN(const int64_t version, database.QueryInteger("PRAGMA schema_version"));
  DBE_ASSIGN(
      const auto rows,
      database.Query("SELECT type || name, sql FROM sqlite_schema WHERE sql NOT NULL AND name NOT GLOB 'sqlite_*' AND "
                     "(name NOT GLOB '_dbenterprise_*' OR type = 'table')"));
  SchemaDigest digest = {version, {}};
  for (const sqlite::Row& row : rows) digest.objects[Hash(row[0])] = Hash(row[1]);
  return digest;
}

std::string SchemaDigest::ToString() const {
  std::string text = std::to_string(version);
  for (const auto& [name, sql] : objects) text += fmt::format(" {} {}", name, sql);
  return text;
}

bool SchemaDigest::HidesChangesSince(const std::string& earlier) const {
  std::istringstream in(earlier);
  int64_t earlier_version = version;
  in >> earlier_version;
  std::map<uint64_t, uint64_t> unmatched = objects;
  int64_t seen = 0;
  for (uint64_t name = 0, sql = 0; in >> name >> sql; unmatched.erase(name))
    seen += objects.contains(name) && objects.at(name) == sql ? 0 : 1;
  return version - earlier_version >= seen + std::ssize(unmatched) + 2;
}

StatusOr<SqliteSchema> ReadSqliteSchema(const sqlite::Database& database, const TableChoice& choice) {
  DBE_ASSIGN(const auto rows, database.Query(R"(
      SELECT t.name, t.type, t.wr, t.strict, s.rootpage || ' ' || s.sql
      FROM pragma_table_list t JOIN sqlite_schema s ON s.name = t.name AND s.type = 'table'
      WHERE t.schema = 'main' AND t.type IN ('table', 'virtual') AND t.name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY t.name)"));
  SqliteSchema schema;
  for (const sqlite::Row& row : rows) {
    if (!IsUtf8(row[0])) return Refused("a table has a name that is not UTF-8");
    SqliteTable table = {.layout = NewLayout("sqlite", "", row[0]), .definition = row[4]};
    if (!choice.Includes(table.layout)) continue;
    if (row[1] == "virtual") {
      schema.left_out.push_back(row[0]);
      continue;
    }
    const bool has_rowid = row[2] == "0";
    DBE_TRY(ReadColumns(database, table, row[3] == "1"));
    DBE_TRY(ReadUniqueIndexes(database, table, has_rowid));
    if (has_rowid) table.rowid = FreeRowidName(table.layout);
    if (has_rowid && table.rowid.empty())
      return Refused("{} has columns named rowid, _rowid_ and oid; leave it out with `tables`", row[0]);
    schema.tables.push_back(std::move(table));
  }
  return schema;
}

}  // namespace dbe

// A table of a PostgreSQL target as its catalog has it, matched by name with a layout's columns.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "client/store.h"
#include "sql/postgres.h"

namespace dbe {

struct TargetColumn {
  uint32_t source = 0;  // Into the layout.
  std::string name;     // Quoted.
  std::string type;
  std::string bare_type;  // Without a size, so that a cast to it cuts nothing off.
  bool not_null = false;
  bool always_identity = false;
  bool annotation = false;
  std::string sequence;
  std::string enum_type;  // Of the column or of its elements.
  std::set<std::string> labels;
  std::string equals = "=";  // With its schema if it is an extension's, which is not on our search path.
};

struct TargetTable {
  Place place;
  std::string name;  // Quoted, with its schema.
  bool exists = false;
  std::vector<TargetColumn> columns;  // Those that we write.
  std::vector<size_t> key;            // Into `columns`.
  std::vector<uint32_t> missing;      // Columns of the layout that the table lacks.
  bool has_other_columns = false;
  bool has_foreign_keys = false;                              // From it or to it.
  std::vector<std::pair<std::string, std::string>> triggers;  // The user's that are enabled: table and name, quoted.

  // For a place without a layout, `layout` gives the schema.
  static StatusOr<TargetTable> Read(const postgres::Connection& connection, const Place& place, const Layout& layout);

  // In parentheses; empty if there are no columns.
  std::string ColumnList() const { return columns.empty() ? "" : "(" + Each("{0}") + ")"; }
  // `pattern` for each column, or each of the key, with {0} its name, {1} its type, {2} its bare type and {3} its
  // equality.
  std::string Each(std::string_view pattern, std::string_view separator = ", ") const;
  std::string EachOfKey(std::string_view pattern, std::string_view separator = ", ") const;
};

std::string SchemaOf(const Layout& layout);
std::string QualifiedName(const Place& place, const Layout& layout);
// Quoted, for the literal of a PostgreSQL array.
void AppendArrayItem(std::string_view text, std::string& out);

// Moves the sequence $1 up to $2, and never back.
inline constexpr char kAdvanceSequence[] = R"(
  SELECT setval(seqrelid, $2) FROM pg_sequence WHERE seqrelid = $1::regclass AND $2::bigint BETWEEN seqmin AND seqmax
    AND sign(seqincrement) * ($2::numeric - coalesce(pg_sequence_last_value(seqrelid), seqstart::numeric - seqincrement)) > 0)";

}  // namespace dbe

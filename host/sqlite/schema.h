// What capture needs to know of an SQLite database's tables.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "audit/layout.h"
#include "host/table_choice.h"
#include "sql/sqlite.h"

namespace dbe {

struct SqliteUniqueIndex {
  struct Term {
    std::string sql;  // A quoted column name, or an expression.
    std::string collation;
    int column = -1;  // Into the layout; -1 for an expression.
  };

  std::vector<Term> terms;
  std::string condition;  // Of a partial index.
};

struct SqliteTable {
  Layout layout;
  // Changes when the table is altered or rebuilt, or gains or loses a unique index.
  std::string definition;
  std::string rowid;  // A name for it that no column hides; empty if there is none.
  std::vector<SqliteUniqueIndex> unique_indexes;
  SqliteUniqueIndex primary_key;  // Of a table without rowid.
};

struct SqliteSchema {
  std::vector<SqliteTable> tables;
  std::vector<std::string> left_out;  // Virtual tables, which cannot have triggers.
};

// A schema's version, and a hash of the name and of the text of each of the application's objects.
struct SchemaDigest {
  int64_t version = 0;
  std::map<uint64_t, uint64_t> objects;

  static constexpr char kNote[] = "schema";  // Of the last one seen, in the catalog.

  static StatusOr<SchemaDigest> Read(const sqlite::Database& database);
  std::string ToString() const;
  // Whether there were enough changes since the earlier digest to make an object and drop it again unseen.
  bool HidesChangesSince(const std::string& earlier) const;
};

StatusOr<SqliteSchema> ReadSqliteSchema(const sqlite::Database& database, const TableChoice& choice);

}  // namespace dbe

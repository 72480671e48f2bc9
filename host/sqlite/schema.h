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

StatusOr<SqliteSchema> ReadSqliteSchema(const sqlite::Database& database, const TableChoice& choice);

}  // namespace dbe

#pragma once

#include "audit/layout.h"
#include "sql/sqlite.h"

namespace dbe {

// Valid until the statement's next step.
Cell ReadSqliteCell(const sqlite::Statement& row, int column);

// What SQLite has no type for goes in as text, so no digit is lost. The cell's bytes must outlive the statement's run.
void BindSqliteCell(sqlite::Statement& statement, int parameter, const Cell& cell);

// A declaration under which SQLite keeps such cells as BindSqliteCell gives them.
std::string_view SqliteTypeFor(pb::ColumnType type);

// A name for the rowid that no column hides; empty if all are taken.
std::string FreeRowidName(const Layout& layout);

}  // namespace dbe

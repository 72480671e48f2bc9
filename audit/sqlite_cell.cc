#include "audit/sqlite_cell.h"

#include <sqlite3.h>

#include <algorithm>
#include <cmath>

#include "audit/value_text.h"
#include "platform/text.h"

namespace dbe {

Cell ReadSqliteCell(const sqlite::Statement& row, int column) {
  switch (sqlite3_column_type(row.get(), column)) {
    case SQLITE_INTEGER:
      return Cell::Word(Tag::kInteger, row.Integer(column));
    case SQLITE_FLOAT:
      return Cell::Float(Tag::kFloat64, sqlite3_column_double(row.get(), column));
    case SQLITE_TEXT:
      return Cell::Bytes(Tag::kText, row.Bytes(column));
    case SQLITE_BLOB:
      return Cell::Bytes(Tag::kBytes, row.Bytes(column));
    default:
      return {};
  }
}

void BindSqliteCell(sqlite::Statement& statement, int parameter, const Cell& cell) {
  if (cell.tag <= Tag::kNotSent) return statement.BindNull(parameter);
  if (cell.tag == Tag::kInteger || cell.tag == Tag::kBoolean) return statement.Bind(parameter, cell.word);
  if (cell.tag == Tag::kBytes) return statement.Bind(parameter, sqlite::Blob{cell.bytes});
  if (HasBytes(cell.tag)) return statement.Bind(parameter, cell.bytes);
  // SQLite would turn NaN into NULL.
  if (!IsFloat(cell.tag) || std::isnan(cell.real())) return statement.BindCopy(parameter, ToText(cell));
  // A REAL of 0.1 becomes the double that reads as 0.1, not 0.10000000149.
  statement.Bind(parameter,
                 cell.tag == Tag::kFloat32 ? ParseNumber<double>(ToText(cell)).value_or(cell.real()) : cell.real());
}

std::string_view SqliteTypeFor(pb::ColumnType type) {
  const Tag tag = TagOf(type);
  if (IsFloat(tag)) return "";  // A REAL column would turn -0 into 0.
  return tag == Tag::kBoolean || tag == Tag::kInteger ? "INTEGER" : tag == Tag::kBytes ? "BLOB" : "TEXT";
}

std::string FreeRowidName(const Layout& layout) {
  for (const char* name : {"rowid", "_rowid_", "oid"}) {
    if (std::ranges::none_of(layout.columns(), [&](const pb::Column& column) { return Lower(column.name()) == name; }))
      return name;
  }
  return "";
}

}  // namespace dbe

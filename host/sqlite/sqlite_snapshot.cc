#include "host/sqlite/sqlite_snapshot.h"

#include <absl/strings/str_join.h>
#include <sqlite3.h>

#include "audit/sqlite_cell.h"
#include "sql/quote.h"

namespace dbe {

size_t RowBytes(const sqlite::Statement& row, int first_column, int columns) {
  size_t bytes = 0;
  for (int column = first_column; column < first_column + columns; ++column)
    bytes += sizeof(int64_t) + ReadSqliteCell(row, column).bytes.size();
  return bytes;
}

Status AddImage(const sqlite::Statement& row, int first_column, Images& images) {
  if (first_column + std::ssize(images.columns) > row.column_count())
    return DataLoss("the capture log has lost columns");
  for (Column& column : images.columns) column.Add(ReadSqliteCell(row, first_column++));
  return Ok();
}

Status SqliteSnapshot::Read(const Layout& layout, AddRow add_row) {
  const auto append_name = [](std::string* out, const pb::Column& column) { *out += QuoteName(column.name()); };
  DBE_ASSIGN(sqlite::Statement select,
             database_->Prepare(fmt::format("SELECT {} FROM {}", absl::StrJoin(layout.columns(), ", ", append_name),
                                            QuoteName(layout.table()))));
  while (true) {
    DBE_ASSIGN(const bool found, select.Step());
    if (!found) return Ok();
    DBE_ASSIGN(Images * images, add_row(RowBytes(select, 0, layout.columns_size())));
    DBE_TRY(AddImage(select, 0, *images));
  }
}

uint64_t SqliteSnapshot::EstimateRows(const Layout& layout) {
  return database_->QueryInteger("SELECT count(*) FROM " + QuoteName(layout.table())).value_or(0);
}

StatusOr<std::vector<sqlite::Row>> SqliteSnapshot::Moment() const {
  return database_->Query(
      fmt::format("SELECT (SELECT max(seq) FROM {}), schema_version FROM pragma_schema_version", log_table_));
}

// SQLite cannot share a snapshot, but a second one is the same if nothing captured was written in between.
std::unique_ptr<Snapshot> SqliteSnapshot::Fork() {
  StatusOr<sqlite::Database> database =
      sqlite::Database::Open(sqlite3_db_filename(database_->get(), "main"), sqlite::Database::Mode::kExisting);
  if (log_table_.empty() || !database.ok() || !database->Execute("BEGIN").ok()) return nullptr;
  auto fork = std::make_unique<SqliteSnapshot>(std::make_shared<sqlite::Database>(*std::move(database)), log_table_);
  const auto moment = Moment();
  return moment.ok() && moment == fork->Moment() ? std::move(fork) : nullptr;
}

}  // namespace dbe

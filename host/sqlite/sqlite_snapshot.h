#pragma once

#include "host/engine.h"
#include "sql/sqlite.h"

namespace dbe {

// Reads through a connection that is inside a transaction.
class SqliteSnapshot final : public Snapshot {
 public:
  // `log_table` tells whether another connection sees the same moment; it is empty if the database has none.
  SqliteSnapshot(std::shared_ptr<sqlite::Database> database, std::string log_table)
      : database_(std::move(database)), log_table_(std::move(log_table)) {}

  Status Read(const Layout& layout, AddRow add_row) override;
  uint64_t EstimateRows(const Layout& layout) override;
  std::unique_ptr<Snapshot> Fork() override;

 private:
  StatusOr<std::vector<sqlite::Row>> Moment() const;

  const std::shared_ptr<sqlite::Database> database_;
  const std::string log_table_;
};

// The size of a row's `columns` cells from `first_column` on.
size_t RowBytes(const sqlite::Statement& row, int first_column, int columns);
Status AddImage(const sqlite::Statement& row, int first_column, Images& images);

}  // namespace dbe

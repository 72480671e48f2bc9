// One data set's table in an SQLite replica.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/batch.h"
#include "sql/sqlite.h"

namespace dbe {

class SqliteReplicaTable {
 public:
  static std::string NameFor(const Layout& layout);
  static std::string CreateStatement(const Layout& layout);
  // Takes a table from one layout to another with its rows and indexes. Empty if ALTER TABLE cannot.
  static std::optional<std::vector<std::string>> Alterations(const Layout& from, const Layout& to);

  // The table must have this layout already.
  static StatusOr<SqliteReplicaTable> Open(const sqlite::Database& database, LayoutPtr layout);

  // A create replaces a row with its key, and a delete of a missing row does nothing. The audit is exact except
  // just before a reload, which must still be reached.
  Status Apply(const Images& images, const Update& update);

 private:
  SqliteReplicaTable(const sqlite::Database& database, LayoutPtr layout)
      : database_(&database), layout_(std::move(layout)) {}

  Status Insert(const Images& images, uint32_t row);
  Status Delete(const Images& images, uint32_t row);
  Status DeleteOneLike(const Images& images, uint32_t row);
  bool HasWholeKey(const Images& images, uint32_t row) const;

  const sqlite::Database* database_;
  LayoutPtr layout_;
  sqlite::Statement insert_;
  sqlite::Statement delete_by_key_;
  std::optional<sqlite::Statement> delete_one_like_;
};

}  // namespace dbe

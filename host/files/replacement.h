// Compares a replaced file's rows with those before, in bounded memory: SQLite sorts the new rows on disk, and one pass
// merges them with the kept rows, which are in the same order.
#pragma once

#include <optional>

#include "host/files/kept_rows.h"
#include "host/journal.h"
#include "sql/sqlite.h"

namespace dbe {

class Replacement {
 public:
  // `scratch` is a file for its own use. `plan` must outlive it.
  static StatusOr<std::unique_ptr<Replacement>> Create(const Path& scratch, const RecordPlan& plan);
  ~Replacement();

  Status Add(const Batch& batch);
  // After the last. Fails, naming the key, if two rows share one.
  Status Sort();
  // Inside a transaction: adds the differences to `journal`, under `layouts`, which has one for each table or null to
  // leave it out. All new rows go to `next`.
  Status Merge(KeptRowsReader& before, const LayoutList& layouts, Journal& journal, KeptRowsWriter& next);

 private:
  Replacement(Path scratch, const RecordPlan& plan) : scratch_(std::move(scratch)), plan_(plan) {}

  const Path scratch_;
  const RecordPlan& plan_;
  sqlite::Database database_;
  sqlite::Statement insert_;
};

}  // namespace dbe

// Reads the log that the triggers write. They cannot see commits, so all that one look finds is one transaction.
//
// A write by us could make the application's own fail for want of a busy timeout, so we write rarely, and when it is
// quiet if possible: to trim the log, and to bring the triggers into line with a changed schema.
#pragma once

#include "host/engine.h"
#include "host/sqlite/triggers.h"

namespace dbe {

struct SqliteSource {
  std::string name;
  Path file;
  TableChoice choice;
  SqliteTriggers triggers;

  StatusOr<sqlite::Database> Open() const;
};

// `source` must outlive the capture.
StatusOr<std::unique_ptr<Capture>> ConnectSqlite(const SqliteSource& source, const CaptureContext& context);

// The capture state after log row `seq`: its number and a hash of it, by which a restored database is noticed.
// Empty if there is no such row.
StatusOr<std::string> SqliteStateAt(const sqlite::Database& database, const SqliteTriggers& triggers, int64_t seq);

Status ExecuteAll(const sqlite::Database& database, const std::vector<std::string>& statements);

}  // namespace dbe

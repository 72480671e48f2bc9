#include "host/postgres/postgres_snapshot.h"

#include <absl/strings/str_join.h>

#include "host/postgres/copy_rows.h"
#include "host/postgres/slot_reader.h"
#include "host/postgres/values.h"
#include "platform/system.h"
#include "sql/quote.h"

namespace dbe {

StatusOr<std::unique_ptr<PostgresSnapshot>> PostgresSnapshot::Take(const PostgresSource& source,
                                                                   const std::string& publication,
                                                                   absl::Duration patience) {
  std::unique_ptr<PostgresSnapshot> snapshot(new PostgresSnapshot(source, publication));
  const std::string limit_waits = fmt::format("SET lock_timeout = {}", absl::ToInt64Milliseconds(patience));

  // The slot goes with this connection, as soon as its snapshot has been imported.
  DBE_ASSIGN(const auto exporter, postgres::Connection::Open(source.url, postgres::Connection::Mode::kReplication));
  DBE_TRY(exporter.Run(limit_waits));
  DBE_ASSIGN(const postgres::Row slot,
             exporter.QueryRow(fmt::format(
                 "CREATE_REPLICATION_SLOT dbenterprise_snapshot_{} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'export')",
                 RandomHex(6))));
  snapshot->lsn_ = ParseLsn(slot[1]);
  DBE_TRY(snapshot->Open(slot[2]));
  DBE_TRY(snapshot->connection_.Run(limit_waits));
  DBE_ASSIGN(snapshot->catalog_, ReadCatalogInTransaction(snapshot->connection_, publication, source.choice));
  return snapshot;
}

StatusOr<std::unique_ptr<PostgresSnapshot>> PostgresSnapshot::TakePlain(const PostgresSource& source) {
  std::unique_ptr<PostgresSnapshot> snapshot(new PostgresSnapshot(source, ""));
  DBE_TRY(snapshot->Open(""));
  DBE_ASSIGN(snapshot->catalog_, ReadCatalogInTransaction(snapshot->connection_, "", source.choice));
  return snapshot;
}

Status PostgresSnapshot::Open(const std::string& exported) {
  DBE_ASSIGN(connection_, postgres::Connection::Open(source_.url));
  return connection_.Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" +
                         (exported.empty() ? "" : "; SET TRANSACTION SNAPSHOT " + QuoteText(exported)));
}

std::unique_ptr<Snapshot> PostgresSnapshot::Fork() {
  std::unique_ptr<PostgresSnapshot> fork(new PostgresSnapshot(source_, publication_));
  fork->catalog_ = catalog_;
  const StatusOr<postgres::Row> exported = connection_.QueryRow("SELECT pg_export_snapshot()");
  // Waiting for a lock would be waiting behind someone who waits for us.
  if (!exported.ok() || !fork->Open((*exported)[0]).ok() || !fork->connection_.Run(lock_statement_ + " NOWAIT").ok())
    return nullptr;
  return fork;
}

Status PostgresSnapshot::Lock(const std::set<std::string>& datasets, const postgres::Connection& queries) {
  const Status changed = absl::AbortedError("a table changed while a snapshot was being taken");
  std::vector<std::string> relations;
  for (const std::string& dataset : datasets) {
    for (const PostgresRelation& relation : catalog_.tables.at(dataset).relations)
      relations.push_back("ONLY " + relation.sql_name);
  }
  if (relations.empty()) return Ok();
  lock_statement_ = fmt::format("LOCK TABLE {} IN ACCESS SHARE MODE", absl::StrJoin(relations, ", "));
  const Status locked = connection_.Run(lock_statement_);
  DBE_TRY(absl::IsNotFound(locked) ? changed : locked);
  DBE_ASSIGN(const PostgresCatalog now, ReadCatalog(queries, publication_, source_.choice));
  for (const std::string& dataset : datasets) {
    const PostgresTable& then = catalog_.tables.at(dataset);
    const auto table = now.tables.find(dataset);
    if (table == now.tables.end() || !SameShape(table->second.layout, then.layout) ||
        table->second.marks.SerializeAsString() != then.marks.SerializeAsString()) {
      return changed;
    }
  }
  return Ok();
}

Status PostgresSnapshot::Read(const Layout& layout, AddRow add_row) {
  const bool binary = HasKnownBinaryForms(layout);
  const auto append_name = [](std::string* out, const pb::Column& column) { *out += QuoteName(column.name()); };
  for (const PostgresRelation& relation : catalog_.tables.at(layout.dataset()).relations) {
    BinaryCopyRows rows;
    const auto take = [&](std::string_view message) -> Status {
      const std::optional<WireReader> row = binary ? rows.Row(message) : std::nullopt;
      if (binary && !row) return Ok();
      DBE_ASSIGN(Images * images, add_row(message.size()));
      const bool sound = binary ? AddBinaryCopyRow(*row, *images) : AddTextCopyRow(message, *images);
      return sound ? Ok() : DataLoss("COPY sent a row of {} that cannot be read", layout.dataset());
    };
    DBE_TRY(connection_.CopyOut(
        fmt::format("COPY (SELECT {} FROM ONLY {}) TO STDOUT (FORMAT {})",
                    absl::StrJoin(layout.columns(), ", ", append_name), relation.sql_name, binary ? "binary" : "text"),
        take));
  }
  return Ok();
}

}  // namespace dbe

#include "host/postgres/postgres_engine.h"

#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "host/postgres/postgres_capture.h"
#include "host/postgres/publication.h"
#include "host/postgres/slot_reader.h"

namespace dbe {
namespace {

constexpr int kOldestVersion = 15'0000;
constexpr absl::Duration kSetupLockPatience = absl::Milliseconds(500);
constexpr int kLockAttempts = 30;

// Each row is a statement that an administrator must run first.
constexpr char kMissingRights[] = R"(
  SELECT 'ALTER SYSTEM SET wal_level = logical;  -- then restart the server' WHERE current_setting('wal_level') <> 'logical'
  UNION ALL SELECT format('ALTER SYSTEM SET max_replication_slots = %s;  -- then restart the server', count(*) + 4)
    FROM pg_replication_slots HAVING count(*) + 2 > current_setting('max_replication_slots')::int
  UNION ALL SELECT format('ALTER ROLE %I REPLICATION;', rolname) FROM pg_roles
    WHERE rolname = current_user AND NOT rolreplication AND NOT rolsuper
      AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))
  UNION ALL SELECT format('GRANT CREATE ON DATABASE %I TO %I;', current_database(), current_user)
    WHERE NOT has_database_privilege(current_database(), 'CREATE'))";

// Each row is something that the operator should know. The releases named mend losses in logical decoding.
constexpr char kCautions[] = R"(
  SELECT 'With synchronous_standby_names = ''*'', the server may take this host for its standby. Name the real ones.'
    WHERE current_setting('synchronous_standby_names') LIKE '%*%'
  UNION ALL SELECT format('Update PostgreSQL to %s.%s or later: earlier releases can leave updates out of any logical slot.', major, minor)
    FROM (VALUES (15, 13), (16, 9), (17, 5)) mended (major, minor)
    WHERE current_setting('server_version_num')::int - major * 10000 BETWEEN 0 AND minor - 1)";

// Between attempts the application gets its turn at the table.
Status RunPatiently(const postgres::Connection& connection, const std::vector<std::string>& transactions) {
  for (const std::string& statements : transactions) {
    Status status = RunTransaction(connection, statements, kSetupLockPatience);
    for (int attempt = 1; attempt < kLockAttempts && absl::IsAborted(status); ++attempt) {
      absl::SleepFor(kSetupLockPatience);
      status = RunTransaction(connection, statements, kSetupLockPatience);
    }
    if (absl::IsAborted(status))
      return Refused("something in the database stayed in the way; try again when it has ended. {}, in: {}",
                     Message(status), statements);
    DBE_TRY(status);
  }
  return Ok();
}

class PostgresEngine final : public Engine {
 public:
  explicit PostgresEngine(PostgresSource source) : source_(std::move(source)) {}

  std::string DescribeDatabase() const override { return postgres::DescribeUrl(source_.url); }

  StatusOr<std::optional<std::string>> PreparedLineage() const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(const Publication publication, Publication::Find(connection, source_.name));
    DBE_ASSIGN(const bool has_slot, HasSlot(connection, publication));
    // Half of a setup belongs to no lineage, but must be released all the same.
    return has_slot == publication.lineage().has_value() ? publication.lineage() : "";
  }

  StatusOr<std::vector<Table>> Tables() const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(const PostgresCatalog catalog, ReadCatalog(connection, "", source_.choice));
    return TablesOf(catalog);
  }

  StatusOr<Extraction> OpenPlainExtraction() const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(std::unique_ptr<PostgresSnapshot> snapshot, PostgresSnapshot::TakePlain(source_));
    std::set<std::string> all;
    for (const auto& [name, table] : snapshot->catalog().tables) all.insert(name);
    DBE_TRY(snapshot->Lock(all, connection));
    return Extraction{{}, NumberedLayouts(TablesOf(snapshot->catalog())), std::move(snapshot)};
  }

  StatusOr<pb::SequencePositions> Sequences(const LayoutList& layouts) const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(const auto rows, connection.Query("SELECT format('%I.%I', schemaname, sequencename), last_value FROM "
                                                 "pg_sequences WHERE last_value IS NOT NULL"));
    std::map<std::string, int64_t> last_values;
    for (const postgres::Row& row : rows) last_values[row[0]] = std::stoll(row[1]);
    pb::SequencePositions positions;
    for (const LayoutPtr& layout : layouts) {
      for (const pb::Column& column : layout->columns()) {
        if (last_values.contains(column.sequence().name()))
          AddPosition(*layout, column, last_values[column.sequence().name()], positions);
      }
    }
    return positions;
  }

  StatusOr<uint64_t> HeldLogBytes() const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(const Publication publication, Publication::Find(connection, source_.name));
    DBE_ASSIGN(const postgres::Row row,
               connection.QueryRow(
                   "SELECT max(pg_current_wal_lsn() - restart_lsn) FROM pg_replication_slots WHERE slot_name = $1",
                   {publication.name()}));
    return ParseNumber<uint64_t>(row[0]).value_or(0);
  }

  StatusOr<Plan> Prepare(const std::string& lineage, Action action) const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(Publication publication, Publication::Find(connection, source_.name));
    DBE_ASSIGN(const PostgresCatalog catalog, ReadCatalog(connection, publication.name(), source_.choice));
    Plan plan = {.tables = TablesOf(catalog)};
    DBE_TRY(source_.choice.CheckNames(plan.tables));
    DBE_TRY(CheckRights(connection, catalog));
    DBE_ASSIGN(const auto cautions, connection.Query(kCautions));
    plan.statements = publication.Create(connection, lineage);
    DBE_ASSIGN(const std::vector<std::string> additions, publication.Align(connection, catalog));
    plan.statements.insert(plan.statements.end(), additions.begin(), additions.end());
    const std::string create_slot =
        fmt::format("SELECT lsn FROM pg_create_logical_replication_slot('{}', 'pgoutput')", publication.name());
    if (action == Action::kCarryOut) {
      const Status status = CarryOut(connection, publication, create_slot, plan);
      if (!status.ok()) Release(action).IgnoreError();
      DBE_TRY(status);
    }
    plan.statements.push_back(create_slot);
    for (const postgres::Row& row : cautions) plan.notices.push_back(row[0]);
    for (const std::string& table : catalog.left_out)
      plan.notices.push_back(table + " is unlogged or foreign, and is not captured.");
    plan.notices.emplace_back(
        "REPLICA IDENTITY FULL puts before-images in the log, which makes updates and deletes write more of it. "
        "Tables made later get the same treatment.");
    plan.notices.push_back(fmt::format(
        "The slot keeps the log while dbserver is stopped. If you stop it for good, run `dbserver release {}`.",
        source_.name));
    return plan;
  }

  StatusOr<Plan> Release(Action action) const override {
    DBE_ASSIGN(const postgres::Connection connection, Open());
    DBE_ASSIGN(const Publication publication, Publication::Find(connection, source_.name));
    DBE_ASSIGN(const bool has_slot, HasSlot(connection, publication));
    Plan plan;
    DBE_ASSIGN(plan.statements, publication.Drop(connection));
    if (has_slot)
      plan.statements.insert(plan.statements.begin(),
                             fmt::format("SELECT pg_drop_replication_slot('{}')", publication.name()));
    if (action == Action::kCarryOut) DBE_TRY(RunPatiently(connection, plan.statements));
    return plan;
  }

  StatusOr<std::unique_ptr<Capture>> Connect(const CaptureContext& context) const override {
    return ConnectPostgres(source_, context, text_only_);
  }

 private:
  StatusOr<postgres::Connection> Open() const {
    DBE_ASSIGN(postgres::Connection connection, postgres::Connection::Open(source_.url));
    if (connection.server_version() < kOldestVersion)
      return Refused("capture needs PostgreSQL 15 or later; this is {}", connection.server_version() / 1'0000);
    return connection;
  }

  static StatusOr<bool> HasSlot(const postgres::Connection& connection, const Publication& publication) {
    DBE_ASSIGN(const auto slots,
               connection.Query("SELECT 1 FROM pg_replication_slots WHERE slot_name = $1", {publication.name()}));
    return !slots.empty();
  }

  static std::vector<Table> TablesOf(const PostgresCatalog& catalog) {
    std::vector<Table> tables;
    tables.reserve(catalog.tables.size());
    for (const auto& [name, table] : catalog.tables) tables.push_back(table);
    return tables;
  }

  static Status CheckRights(const postgres::Connection& connection, const PostgresCatalog& catalog) {
    DBE_ASSIGN(const auto rows, connection.Query(kMissingRights));
    std::vector<std::string> missing;
    for (const postgres::Row& row : rows) missing.push_back(row[0]);
    const size_t general = missing.size();
    for (const auto& [name, table] : catalog.tables) {
      for (const PostgresRelation& relation : table.relations) {
        if (!relation.obstacle.empty() && std::ranges::count(missing, relation.obstacle) == 0)
          missing.push_back(relation.obstacle);
      }
    }
    if (missing.empty()) return Ok();
    return Refused("the database is not ready for capture. Have its administrator run this{}:\n  {}",
                   missing.size() > general ? ", or leave tables out with `tables`" : "",
                   absl::StrJoin(missing, "\n  "));
  }

  Status CarryOut(const postgres::Connection& connection, const Publication& publication,
                  const std::string& create_slot, Plan& plan) const {
    DBE_TRY(RunPatiently(connection, plan.statements));
    // Read before the audit starts, so that any later change shows as one.
    DBE_ASSIGN(PostgresCatalog catalog, ReadCatalog(connection, publication.name(), source_.choice));
    std::erase_if(catalog.tables, [](const auto& entry) { return !entry.second.IsPublished(); });
    plan.tables = TablesOf(catalog);
    DBE_TRY(connection.Run("SET lock_timeout = '60s'"));
    const StatusOr<postgres::Row> slot = connection.QueryRow(create_slot);
    if (absl::IsAborted(slot.status()))
      return Refused("a transaction in the database has been writing for over a minute; try again when it has ended");
    DBE_TRY(slot.status());
    plan.capture_state = PgoutputDecoder::CaptureState(ParseLsn((*slot)[0]), {});
    return Ok();
  }

  const PostgresSource source_;
  mutable bool text_only_ = false;
};

}  // namespace

std::unique_ptr<Engine> MakePostgresEngine(const std::string& url, const HostSourceConfig& source) {
  return std::make_unique<PostgresEngine>(PostgresSource{source.name, url, TableChoice(source.tables)});
}

}  // namespace dbe

#include "host/sqlite/sqlite_engine.h"

#include "host/sqlite/sqlite_capture.h"
#include "host/sqlite/sqlite_snapshot.h"

namespace dbe {
namespace {

constexpr char kWalMode[] = "PRAGMA journal_mode = WAL";

class SqliteEngine final : public Engine {
 public:
  explicit SqliteEngine(SqliteSource source) : source_(std::move(source)) {}

  std::string DescribeDatabase() const override { return "sqlite:" + source_.file.string(); }

  StatusOr<std::optional<std::string>> PreparedLineage() const override {
    DBE_ASSIGN(const sqlite::Database database, source_.Open());
    return source_.triggers.Lineage(database);
  }

  StatusOr<std::vector<Table>> Tables() const override {
    DBE_ASSIGN(const sqlite::Database database, source_.Open());
    return TablesIn(database);
  }

  StatusOr<Extraction> OpenPlainExtraction() const override {
    DBE_ASSIGN(sqlite::Database database, source_.Open());
    DBE_TRY(database.Execute("BEGIN"));
    DBE_ASSIGN(const std::vector<Table> tables, TablesIn(database));
    return Extraction{{},
                      NumberedLayouts(tables),
                      std::make_unique<SqliteSnapshot>(std::make_shared<sqlite::Database>(std::move(database)), "")};
  }

  StatusOr<pb::SequencePositions> Sequences(const LayoutList& layouts) const override {
    DBE_ASSIGN(const sqlite::Database database, source_.Open());
    pb::SequencePositions positions;
    for (const LayoutPtr& layout : layouts) {
      for (const pb::Column& column : layout->columns()) {
        if (!column.has_sequence()) continue;
        DBE_ASSIGN(const int64_t last,
                   database.QueryInteger("SELECT seq FROM sqlite_sequence WHERE name = ?", layout->table()));
        AddPosition(*layout, column, last, positions);
      }
    }
    return positions;
  }

  // Estimated from the newest rows, since the log may be long.
  StatusOr<uint64_t> HeldLogBytes() const override {
    DBE_ASSIGN(const sqlite::Database database, source_.Open());
    const std::string log = source_.triggers.LogTable();
    DBE_ASSIGN(const int64_t rows, database.QueryInteger(fmt::format(
                                       "SELECT (SELECT max(seq) FROM {0}) - (SELECT min(seq) FROM {0})", log)));
    DBE_ASSIGN(const std::vector<sqlite::Row> sample,
               database.Query("SELECT * FROM " + log + " ORDER BY seq DESC LIMIT 32"));
    uint64_t bytes = 0;
    for (const sqlite::Row& row : sample) {
      for (const std::string& cell : row) bytes += cell.size() + 1;
    }
    return sample.empty() ? 0 : rows * bytes / sample.size();
  }

  StatusOr<Plan> Prepare(const std::string& lineage, Action action) const override {
    DBE_ASSIGN(const sqlite::Database database, source_.Open());
    DBE_ASSIGN(const auto modes, database.Query("PRAGMA journal_mode"));
    const std::string& mode = modes.at(0).at(0);
    DBE_ASSIGN(Plan plan, Install(database, lineage, mode, action));
    if (mode != "wal") {
      plan.statements.emplace_back(kWalMode);
      plan.notices.emplace_back(
          "WAL mode keeps capture's reads from ever blocking the application. It needs a local disk, and a "
          "copy of the database must be made with .backup or VACUUM INTO.");
      if (action == Action::kCarryOut) {
        const Status switched = database.Execute(kWalMode);
        if (!switched.ok()) Release(action).IgnoreError();
        DBE_TRY(switched);
      }
    }
    plan.notices.emplace_back(
        "Capture writes to the database briefly, to trim its log and after a schema change, so the "
        "application should have a busy timeout.");
    plan.notices.push_back(fmt::format(
        "The triggers block DROP COLUMN until `dbserver release {}`, and do not see incremental blob writes.",
        source_.name));
    return plan;
  }

  StatusOr<Plan> Release(Action action) const override {
    DBE_ASSIGN(const sqlite::Database database, source_.Open());
    DBE_ASSIGN(sqlite::Transaction transaction, Begin(database, action));
    DBE_ASSIGN(const std::string mode, SqliteTriggers::EarlierJournalMode(database));
    DBE_ASSIGN(const bool shared, source_.triggers.SharedWithOtherSources(database));
    Plan plan;
    DBE_ASSIGN(plan.statements, source_.triggers.Uninstall(database));
    if (action == Action::kCarryOut) DBE_TRY(ExecuteAll(database, plan.statements));
    DBE_TRY(transaction.Commit());
    if (shared || mode != "delete") return plan;
    const std::string restore = "PRAGMA journal_mode = DELETE";
    if (action == Action::kShow || database.Execute(restore).ok()) {
      plan.statements.push_back(restore);
    } else {
      plan.notices.push_back("The database is in use, so it stays in WAL mode. To change that, run later: " + restore);
    }
    return plan;
  }

  StatusOr<std::unique_ptr<Capture>> Connect(const CaptureContext& context) const override {
    return ConnectSqlite(source_, context);
  }

 private:
  StatusOr<std::vector<Table>> TablesIn(const sqlite::Database& database) const {
    DBE_ASSIGN(const SqliteSchema schema, ReadSqliteSchema(database, source_.choice));
    std::vector<Table> tables;
    tables.reserve(schema.tables.size());
    for (const SqliteTable& table : schema.tables) tables.push_back({table.layout, {}});
    return tables;
  }

  static StatusOr<sqlite::Transaction> Begin(const sqlite::Database& database, Action action) {
    return sqlite::Transaction::Begin(
        database, action == Action::kShow ? sqlite::Transaction::Mode::kRead : sqlite::Transaction::Mode::kWrite);
  }

  StatusOr<Plan> Install(const sqlite::Database& database, const std::string& lineage, const std::string& mode,
                         Action action) const {
    DBE_ASSIGN(sqlite::Transaction transaction, Begin(database, action));
    DBE_ASSIGN(const SqliteSchema schema, ReadSqliteSchema(database, source_.choice));
    DBE_ASSIGN(const std::string earlier_mode, SqliteTriggers::EarlierJournalMode(database));
    DBE_ASSIGN(SqliteTriggers::Arming arming, source_.triggers.Arm(database, schema, /*installed=*/false));
    Plan plan = {.statements = source_.triggers.Install(lineage, earlier_mode.empty() ? mode : earlier_mode, schema),
                 .tables = std::move(arming.tables)};
    DBE_TRY(source_.choice.CheckNames(plan.tables));
    std::ranges::move(arming.statements, std::back_inserter(plan.statements));
    for (const std::string& table : schema.left_out)
      plan.notices.push_back(table + " is a virtual table and is not captured.");
    if (action == Action::kShow) return plan;
    DBE_TRY(ExecuteAll(database, plan.statements));
    DBE_ASSIGN(const SchemaDigest digest, SchemaDigest::Read(database));
    plan.notes[SchemaDigest::kNote] = digest.ToString();
    DBE_ASSIGN(plan.capture_state, SqliteStateAt(database, source_.triggers, 1));
    DBE_TRY(transaction.Commit());
    return plan;
  }

  const SqliteSource source_;
};

}  // namespace

std::unique_ptr<Engine> MakeSqliteEngine(const Path& file, const HostSourceConfig& source) {
  return std::make_unique<SqliteEngine>(
      SqliteSource{source.name, file, TableChoice(source.tables), SqliteTriggers(source.name)});
}

}  // namespace dbe

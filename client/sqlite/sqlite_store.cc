#include "client/sqlite/sqlite_store.h"

#include <absl/strings/str_join.h>
#include <sqlite3.h>

#include <algorithm>
#include <set>

#include "client/sqlite/sqlite_table.h"
#include "client/sqlite/sqlite_writer.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr char kOwnSqliteTables[] = R"(
  CREATE TABLE IF NOT EXISTS _dbenterprise_position (
    source TEXT PRIMARY KEY, lineage TEXT NOT NULL, filter TEXT NOT NULL, location TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS _dbenterprise_datasets (
    source TEXT NOT NULL, dataset TEXT NOT NULL, state BLOB NOT NULL, PRIMARY KEY (source, dataset)))";

// WAL lets others read while we write. The old ALTER TABLE leaves the user's views and triggers alone.
constexpr char kSettings[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768; PRAGMA legacy_alter_table = ON";

class SqliteStore final : public TableStore {
 public:
  SqliteStore(Path file, std::string source) : file_(std::move(file)), source_(std::move(source)) {}

  std::string name() const override { return fmt::format("sqlite:{}:{}", HostName(), file_.string()); }

  Status Begin(bool /*lock*/) override {
    if (database_.get() == nullptr) DBE_TRY(Connect());
    DBE_ASSIGN(transaction_, sqlite::Transaction::Begin(database_, sqlite::Transaction::Mode::kWrite));
    DBE_ASSIGN(const int64_t version, database_.QueryInteger("PRAGMA schema_version"));
    return std::exchange(schema_version_, version) == version ? Ok() : Adapt();
  }

  StatusOr<std::optional<Position>> ReadPosition() override {
    DBE_ASSIGN(
        const auto rows,
        database_.Query("SELECT lineage, filter, location FROM _dbenterprise_position WHERE source = ?", source_));
    return PositionIn(rows);
  }

  StatusOr<DataSetStates> ReadDataSets() override {
    DBE_ASSIGN(const auto rows,
               database_.Query("SELECT dataset, state FROM _dbenterprise_datasets WHERE source = ?", source_));
    return StatesIn(rows);
  }

  Status WritePosition(const Position& position) override {
    return database_.Run("INSERT OR REPLACE INTO _dbenterprise_position VALUES (?, ?, ?, ?)", source_,
                         position.identity.lineage, position.identity.filter, position.location.ToString());
  }

  Status WriteDataSet(const std::string& dataset, const pb::TargetDataSet* state) override {
    if (state == nullptr)
      return database_.Run("DELETE FROM _dbenterprise_datasets WHERE source = ? AND dataset = ?", source_, dataset);
    return database_.Run("INSERT OR REPLACE INTO _dbenterprise_datasets VALUES (?, ?, ?)", source_, dataset,
                         sqlite::Blob{state->SerializeAsString()});
  }

  Status Commit() override {
    DBE_TRY(transaction_->Commit());
    transaction_.reset();
    return Ok();
  }

  void RollBack() override {
    transaction_.reset();
    schema_version_ = -1;
  }

  std::string TableName(const Layout& layout, const DataSetStates& others) const override {
    std::string wanted = layout.schema().empty() ? layout.table() : layout.dataset();
    if (Lower(wanted).starts_with("sqlite_")) wanted.insert(0, "_");
    std::string name = wanted;
    const auto has_it = [&](const auto& other) { return Lower(other.second.table()) == Lower(name); };
    for (int suffix = 2; std::ranges::any_of(others, has_it); ++suffix) name = fmt::format("{}~{}", wanted, suffix);
    return name;
  }

  StatusOr<bool> IsOriginOf(const std::string& lineage) override {
    DBE_ASSIGN(
        const auto tables,
        database_.Query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB '_dbenterprise_*state'"));
    for (const sqlite::Row& table : tables) {
      DBE_ASSIGN(const auto rows,
                 database_.Query(fmt::format("SELECT 1 FROM {} WHERE lineage = ?", QuoteName(table[0])), lineage));
      if (!rows.empty()) return true;
    }
    return false;
  }

  StatusOr<bool> HasTable(const Place& place) override {
    DBE_ASSIGN(const int64_t count,
               database_.QueryInteger("SELECT count(*) FROM sqlite_schema WHERE name = ? COLLATE NOCASE", place.table));
    return count > 0;
  }

  Status Create(const Place& staging) override {
    return Within(staging.layout->dataset(), database_.Run(SqliteCreateStatement(staging)));
  }
  Status Drop(const Place& place) override { return database_.Run("DROP TABLE IF EXISTS " + QuoteName(place.table)); }

  Status Alter(const Place& place, const Layout& to) override {
    if (place.kind == Place::Kind::kTakenOver || IsHistory(to))
      return Within(to.dataset(), AddMissingColumns(place, to));
    const auto statements = SqliteAlterations(place.table, *place.layout, to);
    if (!statements)
      return Refused("{0} cannot be altered at the target; run again with --clone-table {0}", to.dataset());
    for (const std::string& statement : *statements) DBE_TRY(Within(to.dataset(), database_.Run(statement)));
    return Ok();
  }

  StatusOr<std::unique_ptr<TableWriter>> Open(const Place& place) override {
    return OpenSqliteWriter(database_, place);
  }

  Status Install(const std::vector<Installation>& installations) override {
    for (const Installation& installation : installations)
      DBE_TRY(Within(installation.staged.layout->dataset(), InstallOne(installation.staged, installation.real)));
    return Ok();
  }

  StatusOr<std::vector<Difference>> Compare(const Installation& pair, const std::vector<uint32_t>& columns) override {
    const Layout& layout = *pair.staged.layout;
    const std::vector<std::string> names = SqliteColumnNames(layout);
    DBE_ASSIGN(const std::set<std::string> present, ColumnsOf(pair.real));
    const auto select = [&](const Place& place, bool real) {
      const auto value = [&](uint32_t column) {
        return !real || present.contains(Lower(names[column])) ? names[column] : "'missing column'";
      };
      std::vector<std::string> row;
      row.reserve(columns.size());
      for (const uint32_t column : columns) row.push_back(value(column));
      const auto append_shown = [&](std::string* out, uint32_t column) {
        *out += fmt::format("{} || quote({})", QuoteText(layout.columns(static_cast<int>(column)).name() + " = "),
                            value(column));
      };
      const auto shown = layout.key().empty() ? std::span(columns).first(std::min<size_t>(columns.size(), 100))
                                              : std::span<const uint32_t>(layout.key().data(), layout.key_size());
      return fmt::format("SELECT {} AS k, {} AS r FROM {}",
                         shown.empty() ? "'row'" : absl::StrJoin(shown, " || ', ' || ", append_shown), Exactly(row),
                         real && present.empty() ? "(SELECT 1) WHERE 0" : QuoteName(place.table));
    };
    DBE_ASSIGN(const auto rows, database_.Query(DifferenceQuery(select(pair.staged, false), select(pair.real, true))));
    return DifferencesIn(rows);
  }

  Status AdvanceSequence(const Place& place, const std::string& /*column*/, int64_t last_value) override {
    DBE_ASSIGN(const bool has_sequences, HasTable({"sqlite_sequence", nullptr}));
    if (!has_sequences || place.layout->engine() != "sqlite") return Ok();
    DBE_TRY(database_.Run(
        "INSERT INTO sqlite_sequence SELECT ?1, ?2 WHERE ?2 > 0 AND ?1 NOT IN (SELECT name FROM sqlite_sequence)",
        place.table, last_value));
    return database_.Run("UPDATE sqlite_sequence SET seq = ?2 WHERE name = ?1 AND seq < ?2", place.table, last_value);
  }

 private:
  Status Connect() {
    DBE_ASSIGN(sqlite::Database database, sqlite::Database::Open(file_, sqlite::Database::Mode::kCreate));
    DBE_TRY(database.Execute(kSettings));
    AddExactFunction(database);
    // What the user's triggers do at the source is in the audit already. Temporary triggers still fire.
    sqlite3_db_config(database.get(), SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
    database_ = std::move(database);
    return Ok();
  }

  // After a change of schema.
  Status Adapt() {
    DBE_TRY(database_.Execute(kOwnSqliteTables));
    return TwinCaptureTriggers(database_);
  }

  // Quoted, in lower case. With `writable`, without the generated ones.
  StatusOr<std::set<std::string>> ColumnsOf(const Place& place, bool writable = false) const {
    DBE_ASSIGN(const auto rows, database_.Query("SELECT name FROM pragma_table_xinfo(?) WHERE NOT (hidden AND ?)",
                                                place.table, writable));
    std::set<std::string> names;
    for (const sqlite::Row& row : rows) names.insert(Lower(QuoteName(row[0])));
    return names;
  }

  Status CheckHolds(const Place& place, const Layout& layout, const pb::Column& column) const {
    DBE_ASSIGN(const auto types, database_.Query("SELECT type FROM pragma_table_info(?) WHERE name = ? COLLATE NOCASE",
                                                 place.table, column.name()));
    return types.empty() || SqliteTypeHolds(types[0][0], layout, column) ? Ok() : TooNarrow(column, types[0][0]);
  }

  Status AddMissingColumns(const Place& place, Layout layout) const {
    DBE_ASSIGN(const std::set<std::string> present, ColumnsOf(place));
    const std::vector<std::string> names = SqliteColumnNames(layout);
    for (int column = 0; column < layout.columns_size(); ++column) {
      if (place.kind == Place::Kind::kTakenOver) DBE_TRY(CheckHolds(place, layout, layout.columns(column)));
      if (present.contains(Lower(names[column]))) continue;
      layout.mutable_columns(column)->clear_not_null();
      layout.mutable_columns(column)->clear_default_expression();
      DBE_TRY(database_.Run(
          fmt::format("ALTER TABLE {} ADD COLUMN {}", QuoteName(place.table), SqliteColumnDefinition(layout, column))));
    }
    return Ok();
  }

  // The user's indexes and triggers on the table are made again, as far as they still fit.
  Status Replace(const Place& staged, const Place& real) {
    DBE_ASSIGN(const auto dependents,
               database_.Query(
                   "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND type IN ('index', 'trigger') AND sql NOT NULL "
                   "AND name NOT GLOB '_dbenterprise_*'",
                   real.table));
    DBE_TRY(Drop(real));
    // A rename parses every table's definition again, which with many tables costs more than copying a small one.
    DBE_ASSIGN(const auto beyond_small,
               database_.Query(fmt::format("SELECT 1 FROM {} LIMIT 1 OFFSET 10000", QuoteName(staged.table))));
    if (staged.kind == Place::Kind::kTemporary || (beyond_small.empty() && !IsHistory(*staged.layout))) {
      DBE_TRY(Create({real.table, staged.layout}));
      DBE_TRY(MoveRows(staged, real));
    } else {
      DBE_TRY(database_.Run("DROP INDEX IF EXISTS " + SqliteRowIndexName(staged.table)));
      DBE_TRY(
          database_.Run(fmt::format("ALTER TABLE {} RENAME TO {}", QuoteName(staged.table), QuoteName(real.table))));
    }
    for (const sqlite::Row& row : dependents) {
      if (const Status status = database_.Execute(row[0]); !status.ok())
        LogWarning("{} was rebuilt without: {} ({})", real.table, row[0], Message(status));
    }
    return Ok();
  }

  Status MoveRows(const Place& staged, const Place& real) {
    DBE_ASSIGN(const std::set<std::string> writable, ColumnsOf(real, /*writable=*/true));
    DBE_ASSIGN(const std::set<std::string> columns, ColumnsOf(staged));
    std::vector<std::string> both;
    std::ranges::set_intersection(columns, writable, std::back_inserter(both));
    DBE_TRY(database_.Run(fmt::format("INSERT OR ABORT INTO {0} ({2}) SELECT {2} FROM {1}", QuoteName(real.table),
                                      QuoteName(staged.table), absl::StrJoin(both, ", "))));
    return Drop(staged);
  }

  Status InstallOne(const Place& staged, const Place& real) {
    DBE_ASSIGN(const std::set<std::string> present, ColumnsOf(real));
    const bool history = IsHistory(*staged.layout);
    if (present.empty() || (real.kind == Place::Kind::kOwn && !history)) return Replace(staged, real);
    DBE_ASSIGN(const std::set<std::string> staged_columns, ColumnsOf(staged));
    if (!history) DBE_TRY(database_.Run("DELETE FROM " + QuoteName(real.table)));
    DBE_TRY(AddMissingColumns(real, *staged.layout));
    // A history's staging table may have columns of earlier layouts too.
    DBE_ASSIGN(const std::set<std::string> now_present, ColumnsOf(real));
    for (const std::string& column : staged_columns) {
      if (!now_present.contains(column))
        DBE_TRY(database_.Run(fmt::format("ALTER TABLE {} ADD COLUMN {}", QuoteName(real.table), column)));
    }
    return MoveRows(staged, real);
  }

  const Path file_;
  const std::string source_;
  sqlite::Database database_;
  std::optional<sqlite::Transaction> transaction_;
  int64_t schema_version_ = -1;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const Path& file, const std::string& source) {
  if (!Exists(file.parent_path())) return Invalid("--to: there is no folder {}", file.parent_path().string());
  return std::make_unique<SqliteStore>(file, source);
}

}  // namespace dbe

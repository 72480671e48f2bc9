// An SQLite database in two-way replication. Its one writer at a time stands in for locks on rows.
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <sqlite3.h>

#include <algorithm>

#include "audit/sqlite_cell.h"
#include "audit/value_text.h"
#include "client/sqlite/sqlite_writer.h"
#include "client/two_way/peer.h"
#include "host/sqlite/triggers.h"
#include "platform/system.h"
#include "sql/quote.h"

namespace dbe {
namespace {

class SqlitePeer final : public Peer {
 public:
  SqlitePeer(Path file, std::string source) : file_(std::move(file)), source_(std::move(source)) {}

  std::string name() const override { return fmt::format("sqlite:{}:{}", HostName(), file_.string()); }

  StatusOr<std::vector<std::string>> Lineages() override {
    DBE_ASSIGN(const auto tables,
               Query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB '_dbenterprise_*.state'", {}));
    std::vector<std::string> lineages;
    for (const sqlite::Row& table : tables) {
      DBE_ASSIGN(const auto rows, database_.Query("SELECT lineage FROM " + QuoteName(table[0])));
      if (rows.empty()) continue;
      lineages.push_back(rows[0][0]);
      logs_[rows[0][0]] = QuoteName(table[0].substr(0, table[0].rfind('.')) + ".log");
    }
    return lineages;
  }

  Status Begin() override {
    DBE_TRY(Connect());
    absl::SleepFor(free_until_ - absl::Now());
    origins_.clear();
    DBE_TRY(database_.Execute("BEGIN IMMEDIATE"));
    locked_at_ = absl::Now();
    DBE_ASSIGN(const int64_t version, database_.QueryInteger("PRAGMA schema_version"));
    if (std::exchange(schema_version_, version) == version) return Ok();
    statements_.clear();
    // Capture must see new tables before we wait for it.
    DBE_TRY(database_.Execute(fmt::format(kTwoWayTables, "text", "") +
                              "; CREATE INDEX IF NOT EXISTS _dbenterprise_revisions_age ON _dbenterprise_revisions "
                              "(logged_at); COMMIT; BEGIN IMMEDIATE"));
    DBE_TRY(Lineages().status());
    return TwinCaptureTriggers(database_);
  }

  // SQLite has no queue for its lock: a waiting application only tries again, at most 100 ms apart.
  Status Commit() override {
    DBE_TRY(database_.Execute("COMMIT"));
    free_until_ = absl::Now() + std::min(3 * (absl::Now() - locked_at_), absl::Milliseconds(110));
    return Ok();
  }

  void RollBack() override {
    schema_version_ = -1;
    if (database_.get() != nullptr) database_.Execute("ROLLBACK").IgnoreError();
  }

  StatusOr<std::vector<sqlite::Row>> Query(const std::string& sql,
                                           const std::vector<std::string>& parameters) override {
    DBE_TRY(Connect());
    DBE_ASSIGN(sqlite::Statement statement, database_.Prepare(sql));
    for (size_t i = 0; i < parameters.size(); ++i)
      statement.Bind(sqlite3_bind_parameter_index(statement.get(), fmt::format("${}", i + 1).c_str()), parameters[i]);
    return sqlite::Database::AllRows(statement);
  }

  Status StoreVersions(const Versions& versions) override {
    DBE_ASSIGN(sqlite::Statement * store,
               Prepared("INSERT OR REPLACE INTO _dbenterprise_versions VALUES (?, ?, ?, ?)"));
    for (const auto& [key, version] : versions) DBE_TRY(store->With(source_, key, version.time, version.site).Run());
    return Ok();
  }

  Status LoadVersions(const std::vector<std::string_view>& keys, Versions& found) override {
    DBE_ASSIGN(sqlite::Statement * load,
               Prepared("SELECT version, site FROM _dbenterprise_versions WHERE source = ? AND key = ?"));
    for (const std::string_view key : keys) {
      DBE_ASSIGN(const auto rows, sqlite::Database::AllRows(load->With(source_, key)));
      if (!rows.empty()) found[std::string(key)] = {std::stoll(rows[0][0]), rows[0][1]};
    }
    return Ok();
  }

  Status Log(const std::vector<Revision>& revisions) override {
    DBE_ASSIGN(sqlite::Statement * insert,
               Prepared("INSERT INTO _dbenterprise_revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"));
    const std::string now = ToText(TimeCell(absl::Now()));
    for (const Revision& revision : revisions) {
      int parameter = 0;
      const auto row = RevisionRow(revision, source_, now);
      for (const std::string& value : row)
        value.empty() ? insert->BindNull(++parameter) : insert->Bind(++parameter, value);
      DBE_TRY(insert->Run());
    }
    return Ok();
  }

  Status Read(const SharedTable& table, std::span<const RowRef> keys,
              absl::FunctionRef<void(size_t, std::span<const Cell>)> take) override {
    DBE_ASSIGN(sqlite::Statement * select,
               Prepared(fmt::format("SELECT {} FROM {} WHERE {}", Each(table, Sent(table, {}), "{1}", ", "),
                                    QuoteName(table.own->table()), Each(table, table.key, "{1} = ?{0}", " AND "))));
    std::vector<Cell> cells(table.columns.size());
    for (size_t index = 0; index < keys.size(); ++index) {
      Bind(table, keys[index], table.key, *select);
      DBE_ASSIGN(const bool found, select->Step());
      if (!found) continue;
      for (size_t column = 0; column < cells.size(); ++column)
        cells[column] = ReadSqliteCell(*select, static_cast<int>(column));
      take(index, cells);
      DBE_TRY(select->Run());
    }
    return Ok();
  }

  StatusOr<size_t> AddOrigin(const pb::Origin& origin) override {
    const std::string stored = origin.SerializeAsString();
    const auto number = static_cast<size_t>(std::ranges::find(origins_, stored) - origins_.begin());
    if (number == origins_.size()) origins_.push_back(stored);
    return number;
  }

  Status Apply(std::span<const Write> writes) override {
    std::pair<size_t, int64_t> marked = {0, 0};
    for (const Write::Kind kind : {Write::Kind::kDelete, Write::Kind::kUpdate, Write::Kind::kInsert}) {
      for (const Write& write : writes) {
        if (write.kind != kind) continue;
        if (std::exchange(marked, {write.origin, write.version}) != std::pair(write.origin, write.version))
          DBE_TRY(Mark(origins_[write.origin], write.version));
        DBE_TRY(ApplyOne(write));
      }
    }
    return Mark("", 0);
  }

 private:
  Status Connect() {
    if (database_.get() != nullptr) return Ok();
    DBE_ASSIGN(database_, sqlite::Database::Open(file_, sqlite::Database::Mode::kExisting));
    // What the user's triggers do at the first site is in its audit already.
    sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
    return database_.Execute("PRAGMA synchronous = FULL; PRAGMA cache_size = -32768");
  }

  StatusOr<sqlite::Statement*> Prepared(const std::string& sql) {
    if (!statements_.contains(sql)) {
      DBE_ASSIGN(sqlite::Statement statement, database_.Prepare(sql));
      statements_[sql] = std::move(statement);
    }
    return &statements_[sql];
  }

  Status Mark(const std::string& origin, int64_t version) {
    for (const auto& [lineage, log] : logs_) {
      DBE_ASSIGN(sqlite::Statement * insert, Prepared("INSERT INTO " + log + " (capture, kind, v0) VALUES (?, ?, ?)"));
      DBE_TRY(insert->With(version, static_cast<int>(LogKind::kOrigin), sqlite::Blob{origin}).Run());
    }
    return Ok();
  }

  static std::vector<size_t> Sent(const SharedTable& table, const std::vector<bool>& left_out) {
    std::vector<size_t> columns;
    for (size_t column = 0; column < table.columns.size(); ++column) {
      if (left_out.empty() || !left_out[column] || std::ranges::count(table.key, column) > 0) columns.push_back(column);
    }
    return columns;
  }

  // `pattern` for each, with {0} its parameter's number and {1} its name.
  static std::string Each(const SharedTable& table, const std::vector<size_t>& columns, std::string_view pattern,
                          const char* separator) {
    return absl::StrJoin(columns, separator, [&](std::string* out, size_t column) {
      *out += fmt::format(fmt::runtime(pattern), column + 1, QuoteName(table.NameOf(table.columns[column])));
    });
  }

  static void Bind(const SharedTable& table, RowRef row, const std::vector<size_t>& columns,
                   sqlite::Statement& statement) {
    for (const size_t column : columns)
      BindSqliteCell(statement, static_cast<int>(column) + 1, row.At(table.columns[column]));
  }

  Status ApplyOne(const Write& write) {
    const SharedTable& table = *write.table;
    const std::vector<size_t> sent = write.kind == Write::Kind::kDelete ? table.key : Sent(table, write.left_out);
    // A table's own conflict clause could drop or replace a row unseen.
    if (std::tuple shape(write.kind, table.source, table.own, write.left_out); shape != last_shape_) {
      const std::string name = QuoteName(table.own->table());
      const std::string matches = Each(table, table.key, "{1} = ?{0}", " AND ");
      last_sql_ =
          write.kind == Write::Kind::kDelete ? fmt::format("DELETE FROM {} WHERE {}", name, matches)
          : write.kind == Write::Kind::kUpdate
              ? fmt::format("UPDATE OR ABORT {} SET {} WHERE {}", name, Each(table, sent, "{1} = ?{0}", ", "), matches)
              : fmt::format("INSERT OR ABORT INTO {} ({}) VALUES ({})", name, Each(table, sent, "{1}", ", "),
                            Each(table, sent, "?{0}", ", "));
      last_shape_ = std::move(shape);
    }
    DBE_ASSIGN(sqlite::Statement * statement, Prepared(last_sql_));
    Bind(table, write.row, sent, *statement);
    return statement->Run();
  }

  const Path file_;
  const std::string source_;
  absl::Time locked_at_;
  absl::Time free_until_;
  sqlite::Database database_;
  int64_t schema_version_ = -1;
  std::map<std::string, std::string> logs_;  // Quoted, by lineage.
  std::vector<std::string> origins_;
  std::map<std::string, sqlite::Statement> statements_;
  std::tuple<Write::Kind, LayoutPtr, LayoutPtr, std::vector<bool>> last_shape_;
  std::string last_sql_;
};

}  // namespace

std::unique_ptr<Peer> OpenSqlitePeer(const Path& file, const std::string& source) {
  return std::make_unique<SqlitePeer>(file, source);
}

}  // namespace dbe

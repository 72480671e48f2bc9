#include "host/sqlite/sqlite_capture.h"

#include <absl/time/clock.h>
#include <sqlite3.h>

#include <algorithm>

#include "audit/record.h"
#include "audit/sqlite_cell.h"
#include "audit/value_text.h"
#include "host/sqlite/sqlite_snapshot.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr absl::Duration kBusyPollInterval = absl::Milliseconds(2);
constexpr absl::Duration kIdlePollInterval = absl::Milliseconds(25);
constexpr absl::Duration kQuietAfter = absl::Seconds(1);
constexpr absl::Duration kTrimPatience = absl::Milliseconds(50);
constexpr absl::Duration kLongestArmingDelay = absl::Seconds(3);
// Trimming waits for a quiet time once this much is logged, and stops waiting at the larger size.
constexpr size_t kTrimWhenQuietBytes = 1 << 20;
constexpr size_t kTrimAnywayBytes = 64 << 20;
// Whatever its size, the log should not keep deleted rows for ever.
constexpr absl::Duration kTrimAllAfterQuiet = absl::Seconds(60);

int64_t SeqOf(const std::string& state) { return ParseNumber<int64_t>(state.substr(0, state.find(':'))).value_or(0); }

class SqliteCapture final : public Capture {
 public:
  SqliteCapture(const SqliteSource& source, const CaptureContext& context, sqlite::Database database)
      : source_(source),
        context_(context),
        database_(std::make_shared<sqlite::Database>(std::move(database))),
        state_(context.journal.capture_state()) {}

  Status Poll(absl::Duration patience) override {
    DBE_ASSIGN(const int64_t version, database_->QueryInteger("PRAGMA data_version"));
    const absl::Time now = absl::Now();
    const bool changed = std::exchange(data_version_, version) != version;
    if (changed) last_change_ = now;
    const absl::Duration quiet_for = now - last_change_;
    if (arming_due_ && (quiet_for >= kQuietAfter || now >= *arming_due_)) return CatchUp();
    if (changed && !arming_due_) {
      DBE_ASSIGN(const bool armed, TakeLog(database_));
      DBE_TRY(database_->Execute("COMMIT"));
      if (!armed) arming_due_ = now + kLongestArmingDelay;
    }
    if (untrimmed_bytes_ >= (quiet_for >= kTrimAllAfterQuiet ? 1
                             : quiet_for >= kQuietAfter      ? kTrimWhenQuietBytes
                                                             : kTrimAnywayBytes))
      DBE_TRY(Trim());
    DBE_TRY(CheckFile());
    context_.waker.Wait(std::min(patience, quiet_for < kQuietAfter ? kBusyPollInterval : kIdlePollInterval));
    return Ok();
  }

  Status CatchUp() override {
    DBE_TRY(CheckFile());
    DBE_TRY(CatchUpThrough(database_));
    return database_->Execute("COMMIT");
  }

  StatusOr<std::unique_ptr<Snapshot>> OpenSnapshot(const std::vector<std::string>& /*datasets*/) override {
    DBE_ASSIGN(sqlite::Database opened, source_.Open());
    const auto database = std::make_shared<sqlite::Database>(std::move(opened));
    DBE_TRY(CatchUpThrough(database));
    return std::make_unique<SqliteSnapshot>(database, source_.triggers.LogTable());
  }

 private:
  // Leaves a read transaction open. Reads nothing, and returns false, if the triggers do not fit the schema.
  StatusOr<bool> TakeLog(const std::shared_ptr<sqlite::Database>& database) {
    DBE_TRY(database->Execute("BEGIN"));
    DBE_ASSIGN(const int64_t schema_version, database->QueryInteger("PRAGMA schema_version"));
    const bool schema_changed = schema_version != schema_version_;
    if (schema_changed) {
      DBE_ASSIGN(const std::optional<std::string> lineage, source_.triggers.Lineage(*database));
      if (lineage != context_.journal.end().identity.lineage)
        return Gap(source_.name, "the database is no longer prepared for this audit");
    }
    DBE_ASSIGN(const std::string found, SqliteStateAt(*database, source_.triggers, SeqOf(state_)));
    if (found != state_)
      return Gap(source_.name, "the database's log does not continue the audit, as after a restore from a backup");
    if (schema_changed) {
      DBE_TRY(NoteSchema(*database));
      DBE_ASSIGN(SqliteTriggers::Arming arming, PlanArming(*database));
      tables_ = std::move(arming.tables);
      if (!arming.statements.empty()) {
        // Writes may be missed from now on, even if the change is undone before the triggers are made anew.
        for (const Table& table : Changed()) {
          if (context_.journal.datasets().contains(table.layout.dataset())) DBE_TRY(MakeDue(table.layout.dataset()));
        }
        return false;
      }
    }
    DBE_TRY(WriteTransaction(database, schema_changed));
    schema_version_ = schema_version;
    return true;
  }

  std::vector<Table> Changed() const {
    std::vector<Table> changed;
    std::ranges::copy_if(tables_, std::back_inserter(changed), [&](const Table& table) {
      const auto known = context_.journal.datasets().find(table.layout.dataset());
      return known == context_.journal.datasets().end() || known->second.marks.rows() != table.marks.rows();
    });
    return changed;
  }

  Status MakeDue(const std::string& dataset) {
    reloads_due_ = true;
    return context_.journal.datasets().at(dataset).marks.rows().empty() ? Ok()
                                                                        : context_.journal.MakeReloadDue(dataset);
  }

  // An index or a trigger that came and went between two looks may have hidden writes to any table. It shows only in
  // that the schema's version has risen by more than the changes that are left to see.
  Status NoteSchema(const sqlite::Database& database) {
    DBE_ASSIGN(const SchemaDigest now, SchemaDigest::Read(database));
    DBE_ASSIGN(const std::string noted, context_.journal.catalog().Note(SchemaDigest::kNote));
    if (now.HidesChangesSince(noted)) {
      for (const auto& [name, dataset] : context_.journal.datasets()) DBE_TRY(MakeDue(name));
    }
    return context_.journal.catalog().SetNote(SchemaDigest::kNote, now.ToString());
  }

  StatusOr<SqliteTriggers::Arming> PlanArming(const sqlite::Database& database) const {
    DBE_ASSIGN(const SqliteSchema schema, ReadSqliteSchema(database, source_.choice));
    return source_.triggers.Arm(database, schema);
  }

  // An open connection would go on watching a file that has been replaced.
  Status CheckFile() const {
    return database_->HasMoved() ? Unavailable("{} was moved or replaced", source_.file.string()) : Ok();
  }

  Status CatchUpThrough(const std::shared_ptr<sqlite::Database>& database) {
    while (true) {
      DBE_ASSIGN(const bool armed, TakeLog(database));
      if (armed) break;
      DBE_TRY(database->Execute("COMMIT"));
      DBE_ASSIGN(sqlite::Transaction transaction,
                 sqlite::Transaction::Begin(*database_, sqlite::Transaction::Mode::kWrite));
      DBE_ASSIGN(const SqliteTriggers::Arming arming, PlanArming(*database_));

      DBE_TRY(NoteSchema(*database_));
      DBE_TRY(ExecuteAll(*database_, arming.statements));

      DBE_ASSIGN(const SchemaDigest armed_schema, SchemaDigest::Read(*database_));
      DBE_TRY(transaction.Commit());
      DBE_TRY(context_.journal.catalog().SetNote(SchemaDigest::kNote, armed_schema.ToString()));
      if (context_.stop.stop_requested()) return absl::CancelledError("stopping");
    }
    arming_due_.reset();
    return Ok();
  }

  Status WriteTransaction(const std::shared_ptr<sqlite::Database>& database, bool schema_changed) {
    const std::vector<Table> changed = schema_changed ? Changed() : std::vector<Table>();
    Journal& journal = context_.journal;
    if (schema_changed) IndexLayouts();
    journal.Begin(absl::ToUnixMicros(absl::Now()));
    DBE_ASSIGN(const int64_t last_seq, CopyLog(*database, changed));
    journal.SetOrigin(nullptr);
    SqliteSnapshot snapshot(database, source_.triggers.LogTable());
    for (const Table& table : std::exchange(reloads_due_, false) || schema_changed ? Changed() : changed)
      DBE_TRY(Reload(journal, table, snapshot, context_.stop));
    if (schema_changed) {
      DBE_TRY(journal.ForgetAllBut(tables_));
      IndexLayouts();
    }
    if (last_seq != SeqOf(state_)) {
      DBE_ASSIGN(state_, SqliteStateAt(*database, source_.triggers, last_seq));
    }
    DBE_TRY(journal.End(state_));
    return journal.Commit();
  }

  void IndexLayouts() {
    layouts_.clear();
    for (const auto& [name, dataset] : context_.journal.datasets()) {
      for (const uint64_t capture : dataset.marks.relations()) layouts_[capture] = dataset.layout;
    }
  }

  // Null for rows of a capture that was replaced before we saw it; the reload covers them.
  StatusOr<LayoutPtr> LayoutFor(uint64_t capture, const std::vector<Table>& changed) {
    const auto [entry, added] = layouts_.try_emplace(capture);
    if (!added) return entry->second;
    const auto table =
        std::ranges::find(changed, capture, [](const Table& candidate) { return candidate.marks.relations(0); });
    if (table == changed.end()) return nullptr;
    DBE_ASSIGN(entry->second, context_.journal.DefineInterim(*table));
    return entry->second;
  }

  // Returns the last row's number.
  StatusOr<int64_t> CopyLog(const sqlite::Database& database, const std::vector<Table>& changed) {
    DBE_ASSIGN(sqlite::Statement row,
               database.Prepare("SELECT * FROM " + source_.triggers.LogTable() + " WHERE seq > ? ORDER BY seq"));
    int64_t seq = SeqOf(state_);
    row.With(seq);
    Images* awaiting_after = nullptr;
    while (true) {
      DBE_ASSIGN(const bool found, row.Step());
      if (!found && awaiting_after == nullptr) return seq;
      const auto kind = static_cast<LogKind>(row.Integer(2) % kOvertaken);
      if (!found || row.Integer(0) != ++seq) return Gap(source_.name, "rows are missing from the database's log");
      if (context_.stop.stop_requested()) return absl::CancelledError("stopping");
      if (kind == LogKind::kWriter || kind == LogKind::kOrigin) {
        pb::Origin origin;
        const std::string mark(row.Bytes(kLogImageColumn));
        if (kind == LogKind::kWriter && IsUtf8(mark)) origin.set_writer(mark);
        const bool named = !mark.empty() && (kind == LogKind::kWriter || origin.ParseFromString(mark));
        context_.journal.SetOrigin(named ? &origin : nullptr, named && kind == LogKind::kOrigin ? row.Integer(1) : 0);
        continue;
      }
      DBE_ASSIGN(const LayoutPtr layout, LayoutFor(row.Integer(1), changed));
      if (!layout) continue;
      if (row.Integer(2) >= kOvertaken) DBE_TRY(MakeDue(layout->dataset()));
      const size_t bytes = RowBytes(row, kLogImageColumn, layout->columns_size());
      untrimmed_bytes_ += bytes;
      Images* images = std::exchange(awaiting_after, nullptr);
      if ((kind == LogKind::kAfter) != (images != nullptr) || (images != nullptr && images->layout != layout)) {
        return Gap(source_.name, "the database's log has been tampered with");
      }
      if (images == nullptr) {
        const UpdateType type = kind == LogKind::kCreate   ? UpdateType::kCreate
                                : kind == LogKind::kDelete ? UpdateType::kDelete
                                                           : UpdateType::kModify;
        DBE_ASSIGN(images, context_.journal.Add(type, layout, bytes * ImageCount(type)));
        if (type == UpdateType::kModify) awaiting_after = images;
      }
      DBE_TRY(AddImage(row, kLogImageColumn, *images));
    }
  }

  // The row at the committed state stays: it keeps the numbering going, and proves that the log continues the audit.
  Status Trim() {
    const int64_t seq = SeqOf(context_.journal.capture_state());
    database_->SetPatience(kTrimPatience);
    const Status status = database_->Run("DELETE FROM " + source_.triggers.LogTable() + " WHERE seq < ?", seq);
    database_->SetPatience(sqlite::Database::kUsualPatience);
    if (status.ok()) untrimmed_bytes_ = 0;
    return absl::IsUnavailable(status) ? Ok() : status;
  }

  const SqliteSource& source_;
  const CaptureContext context_;
  const std::shared_ptr<sqlite::Database> database_;
  std::string state_;
  int64_t data_version_ = -1;
  int64_t schema_version_ = -1;
  std::vector<Table> tables_;
  bool reloads_due_ = false;
  absl::flat_hash_map<uint64_t, LayoutPtr> layouts_;  // By capture number.
  absl::Time last_change_;
  std::optional<absl::Time> arming_due_;
  size_t untrimmed_bytes_ = 1;  // An earlier run may have left some.
};

}  // namespace

StatusOr<sqlite::Database> SqliteSource::Open() const {
  if (!Exists(file))
    return Refused("there is no SQLite database at {}; check `database` in [host.source.{}]", file.string(), name);
  return sqlite::Database::Open(file, sqlite::Database::Mode::kExisting);
}

StatusOr<std::unique_ptr<Capture>> ConnectSqlite(const SqliteSource& source, const CaptureContext& context) {
  DBE_ASSIGN(sqlite::Database database, source.Open());
  auto capture = std::make_unique<SqliteCapture>(source, context, std::move(database));
  DBE_TRY(capture->Poll(absl::ZeroDuration()));
  return capture;
}

StatusOr<std::string> SqliteStateAt(const sqlite::Database& database, const SqliteTriggers& triggers, int64_t seq) {
  DBE_ASSIGN(sqlite::Statement row, database.Prepare("SELECT * FROM " + triggers.LogTable() + " WHERE seq = ?"));
  DBE_ASSIGN(const bool found, row.With(seq).Step());
  if (!found) return "";
  uint64_t hash = 0;
  for (int column = 0; column < row.column_count(); ++column) {
    // Nulls do not count, because the log gains columns.
    const Cell cell = ReadSqliteCell(row, column);
    if (cell.tag != Tag::kNull) hash = hash * 31 + Hash(cell.bytes) + cell.word + column;
  }
  return fmt::format("{}:{:08x}", seq, static_cast<uint32_t>(hash ^ hash >> 32));
}

Status ExecuteAll(const sqlite::Database& database, const std::vector<std::string>& statements) {
  for (const std::string& statement : statements) DBE_TRY(database.Execute(statement));
  return Ok();
}

}  // namespace dbe

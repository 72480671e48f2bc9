#include "client/postgres/postgres_store.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <future>

#include "client/postgres/change_set.h"
#include "client/postgres/postgres_ddl.h"
#include "platform/log.h"
#include "platform/text.h"

#include "sql/quote.h"

namespace dbe {
namespace {

constexpr char kOwnPostgresTables[] = R"(
  SELECT pg_advisory_xact_lock(hashtext('_dbenterprise_'));
  CREATE TABLE IF NOT EXISTS public._dbenterprise_position (
    source text PRIMARY KEY, lineage text NOT NULL, filter text NOT NULL, location text NOT NULL);
  CREATE TABLE IF NOT EXISTS public._dbenterprise_datasets (
    source text NOT NULL, dataset text NOT NULL, state bytea NOT NULL, PRIMARY KEY (source, dataset)))";

// Whether a cell from SQLite keeps its value in a column of the type that we chose for it.
bool Fits(const Cell& cell, std::string_view type) {
  if (cell.tag <= Tag::kNotSent || type == "text") return true;
  if (type == "bytea") return cell.tag == Tag::kBytes;
  if (type == "bigint") return cell.tag == Tag::kInteger;
  if (type == "double precision") return IsFloat(cell.tag);
  return cell.tag != Tag::kText && cell.tag != Tag::kBytes;
}

class PostgresStore final : public TableStore {
 public:
  PostgresStore(std::string url, std::string source)
      : url_(std::move(url)), source_(std::move(source)), ddl_(connection_, url_) {}

  std::string name() const override { return postgres::DescribeUrl(url_); }

  Status Begin(bool lock) override {
    if (!connection_.alive()) DBE_TRY(Connect());
    // A foreign key is a trigger too.
    DBE_ASSIGN(
        const postgres::Row row,
        connection_.QueryRow(fmt::format(
            "BEGIN; SET CONSTRAINTS ALL DEFERRED; SELECT concat(count(*), ' ', max(oid)){} FROM pg_trigger",
            lock ? fmt::format(", pg_advisory_xact_lock(hashtext('_dbenterprise_'), hashtext({}))", QuoteText(source_))
                 : "")));
    if (std::exchange(triggers_stamp_, row[0]) != row[0]) ++generation_;
    return Ok();
  }

  StatusOr<std::optional<Position>> ReadPosition() override {
    DBE_ASSIGN(const auto rows,
               connection_.Query(
                   "SELECT lineage, filter, location FROM public._dbenterprise_position WHERE source = $1", {source_}));
    return PositionIn(rows);
  }

  StatusOr<DataSetStates> ReadDataSets() override {
    DBE_ASSIGN(
        auto rows,
        connection_.Query("SELECT dataset, encode(state, 'hex') FROM public._dbenterprise_datasets WHERE source = $1",
                          {source_}));
    for (postgres::Row& row : rows) row[1] = absl::HexStringToBytes(row[1]);
    return StatesIn(rows);
  }

  Status WritePosition(const Position& position) override {
    DBE_TRY(Flush());
    return connection_.Run(
        "INSERT INTO public._dbenterprise_position VALUES ($1, $2, $3, $4) ON CONFLICT (source) DO UPDATE SET lineage "
        "= $2, filter = $3, location = $4",
        {source_, position.identity.lineage, position.identity.filter, position.location.ToString()});
  }

  Status WriteDataSet(const std::string& dataset, const pb::TargetDataSet* state) override {
    DBE_TRY(AwaitBackground());
    if (state == nullptr)
      return connection_.Run("DELETE FROM public._dbenterprise_datasets WHERE source = $1 AND dataset = $2",
                             {source_, dataset});
    return connection_.Run(
        "INSERT INTO public._dbenterprise_datasets VALUES ($1, $2, decode($3, 'hex')) ON CONFLICT (source, dataset) DO "
        "UPDATE SET state = excluded.state",
        {source_, dataset, absl::BytesToHexString(state->SerializeAsString())});
  }

  Status Commit() override {
    DBE_TRY(Flush());
    for (const auto& [sequence, range] : std::exchange(sequence_values_, {})) {
      for (const int64_t value : {range.first, range.second})
        DBE_TRY(connection_.Run(kAdvanceSequence, {sequence, std::to_string(value)}));
    }
    std::string end = suspended_.empty() ? "" : "SET CONSTRAINTS ALL IMMEDIATE; ";
    for (const auto& [table, trigger] : std::exchange(suspended_, {}))
      end += fmt::format("ALTER TABLE ONLY {} ENABLE TRIGGER {}; ", table, trigger);
    return connection_.Run(end + "COMMIT");
  }

  void RollBack() override {
    AwaitBackground().IgnoreError();
    changes_.Clear();
    held_tables_.clear();
    suspended_.clear();
    sequence_values_.clear();
    rebuilt_.clear();
    if (connection_.alive()) connection_.Run("ROLLBACK").IgnoreError();
  }

  std::string TableName(const Layout& layout, const DataSetStates& /*others*/) const override { return layout.table(); }

  StatusOr<bool> IsOriginOf(const std::string& lineage) override {
    DBE_TRY(AwaitBackground());
    DBE_ASSIGN(const auto rows,
               connection_.Query("SELECT FROM pg_publication p JOIN pg_replication_slots ON slot_name = pubname AND "
                                 "database = current_database() "
                                 "WHERE split_part(obj_description(p.oid, 'pg_publication'), ' ', 1) = $1",
                                 {lineage}));
    return !rows.empty();
  }

  StatusOr<bool> HasTable(const Place& place) override {
    DBE_TRY(AwaitBackground());
    DBE_ASSIGN(const postgres::Row row,
               connection_.QueryRow("SELECT to_regclass($1)", {QualifiedName(place, *place.layout)}));
    return !row[0].empty();
  }

  Status Create(const Place& staging) override {
    DBE_TRY(AwaitBackground());
    return Within(staging.layout->dataset(), ddl_.CreateBare(staging, *staging.layout));
  }

  Status Drop(const Place& place) override {
    DBE_TRY(AwaitBackground());
    const std::string name = QualifiedName(place, *place.layout);
    changes_.Split([&](const ChangeSet::Table& table) { return table.name == name; });
    return connection_.Run("DROP TABLE IF EXISTS " + name);
  }

  Status Alter(const Place& place, const Layout& to) override {
    DBE_TRY(FlushForDdl());
    return Within(to.dataset(), ddl_.Alter(place, to));
  }

  StatusOr<std::unique_ptr<TableWriter>> Open(const Place& place) override {
    return std::make_unique<Writer>(*this, place);
  }

  Status Install(const std::vector<Installation>& installations) override {
    DBE_TRY(AwaitBackground());
    // The tables that are updated in place keep their changes for the last statement, since they may refer to new rows.
    DBE_TRY(changes_.Split([](const ChangeSet::Table& table) { return !table.in_place; }).Apply(connection_));
    Steps merges;
    for (const Installation& installation : installations)
      DBE_TRY(Within(installation.staged.layout->dataset(), Prepare(installation, merges)));
    DBE_TRY(changes_.Apply(connection_, merges));
    changes_.Clear();
    DBE_TRY(FlushForDdl());
    for (const Installation& installation : installations)
      DBE_TRY(Within(installation.staged.layout->dataset(), Complete(installation)));
    return Ok();
  }

  StatusOr<std::vector<Difference>> Compare(const Installation& pair, const std::vector<uint32_t>& columns) override {
    DBE_TRY(Flush());
    const Layout& layout = *pair.staged.layout;
    DBE_ASSIGN(const TargetTable real, TargetTable::Read(connection_, pair.real, layout));
    const auto select = [&](const std::string& from, const std::vector<uint32_t>& missing) {
      const auto value = [&](uint32_t column) {
        return std::ranges::count(missing, column) > 0
                   ? "'missing column'::text"
                   : QuoteName(layout.columns(static_cast<int>(column)).name()) + "::text";
      };
      const auto append_value = [&](std::string* out, uint32_t column) { *out += value(column); };
      const auto append_shown = [&](std::string* out, uint32_t column) {
        *out += fmt::format("{} || coalesce({}, 'NULL')",
                            QuoteText(layout.columns(static_cast<int>(column)).name() + " = "), value(column));
      };
      const std::vector<uint32_t> shown =
          layout.key().empty() ? columns : std::vector(layout.key().begin(), layout.key().end());
      return fmt::format(
          R"(SELECT array_to_string(ARRAY[{}]::text[], ', ') COLLATE "C" AS k, md5(ROW({})::text) AS r FROM {})",
          absl::StrJoin(shown, ", ", append_shown), absl::StrJoin(columns, ", ", append_value), from);
    };
    DBE_ASSIGN(const auto rows, connection_.Query(DifferenceQuery(
                                    select(QualifiedName(pair.staged, layout), {}),
                                    select(real.exists ? real.name : "(SELECT WHERE false) none", real.missing))));
    return DifferencesIn(rows);
  }

  Status AdvanceSequence(const Place& place, const std::string& column, int64_t last_value) override {
    DBE_ASSIGN(const TargetTable table, TargetTable::Read(connection_, place, *place.layout));
    const auto found = std::ranges::find(table.columns, QuoteName(column), &TargetColumn::name);
    return found == table.columns.end() || found->sequence.empty()
               ? Ok()
               : connection_.Run(kAdvanceSequence, {found->sequence, std::to_string(last_value)});
  }

 private:
  class Writer final : public TableWriter {
   public:
    Writer(PostgresStore& store, Place place) : store_(store), place_(std::move(place)) {}

    Status Apply(const Batch& batch, const Update& update) override {
      const Images& images = batch.images[update.images];
      if (!table_ || generation_ != store_.generation_) DBE_TRY(Read());
      if (HasAfter(update.type)) DBE_TRY(MakeRoom(images, update.after_row()));
      DBE_TRY(store_.Hold(table_));
      ChangeSet::Change change = {table_.get(), update.type, batch.LocationOf(update)};
      if (HasBefore(update.type)) change.old_identity = Render(images, update.before_row(), identity_, old_identity_);
      if (HasAfter(update.type)) {
        change.new_identity = Render(images, update.after_row(), identity_, new_identity_);
        change.new_row = RenderRow(images, update.after_row());
      }
      store_.changes_.Add(change);
      return store_.changes_.full() ? store_.FlushInBackground() : Ok();
    }

   private:
    static std::string_view Render(const Images& images, uint32_t row, const std::vector<uint32_t>& columns,
                                   std::string& out) {
      out.clear();
      for (const uint32_t column : columns) {
        AppendTextField(images.columns[column].At(row), out);
        out += '\t';
      }
      if (!out.empty()) out.pop_back();
      return out;
    }

    std::string_view RenderRow(const Images& images, uint32_t row) {
      if (table_->binary) {
        new_row_.clear();
        table_->binary->Append(images, row, new_row_);
        return new_row_;
      }
      Render(images, row, written_, new_row_);
      return new_row_ += '\n';
    }

    Status Read() {
      // One set must not hold two descriptions of a table.
      DBE_TRY(table_ || store_.Holds(QualifiedName(place_, *place_.layout)) ? store_.Flush()
                                                                            : store_.AwaitBackground());
      DBE_ASSIGN(ChangeSet::Table table, store_.Describe(place_, *place_.layout));
      if (!table.exists || !table.missing.empty()) {
        return Refused("{0} is missing from the target, or lacks a column; run again with --clone-table {0}",
                       place_.layout->dataset());
      }
      if (!table.in_place) table.binary = BinaryRowFormat::For(table);
      table_ = std::make_shared<ChangeSet::Table>(std::move(table));
      generation_ = store_.generation_;
      written_.clear();
      identity_.clear();
      for (const TargetColumn& column : table_->columns) {
        written_.push_back(column.source);
        if (table_->key.empty() && !column.annotation) identity_.push_back(column.source);
      }
      for (const size_t index : table_->key) identity_.push_back(table_->columns[index].source);
      return Ok();
    }

    // A row can come before the layout that allows it, and SQLite puts any value in any column.
    Status MakeRoom(const Images& images, uint32_t row) {
      const bool own = place_.kind != Place::Kind::kTakenOver;
      const bool from_sqlite = place_.layout->engine() == "sqlite";
      for (TargetColumn& column : table_->columns) {
        const Cell cell = images.columns[column.source].At(row);
        if (!column.sequence.empty() && cell.tag == Tag::kInteger) store_.NoteSequenceValue(column.sequence, cell.word);
        if (!column.enum_type.empty() && cell.tag == Tag::kText) DBE_TRY(store_.AddLabels(column, cell.bytes));
        if (own && column.not_null && cell.tag == Tag::kNull && !IsKey(*place_.layout, column.source)) {
          DBE_TRY(store_.FlushForDdl());
          DBE_TRY(store_.connection_.Run(
              fmt::format("ALTER TABLE {0} ALTER {1} DROP IDENTITY IF EXISTS, ALTER {1} DROP NOT NULL", table_->name,
                          column.name)));
          column.not_null = false;
        } else if (own && from_sqlite && !Fits(cell, column.bare_type)) {
          DBE_TRY(store_.FlushForDdl());
          if (place_.kind != Place::Kind::kTemporary) {
            LogWarning("{}.{} holds a value that is no {}; making it text at the target", place_.layout->dataset(),
                       column.name, column.type);
          }
          DBE_TRY(store_.ddl_.MakeText(table_->name, column.name));
          column.type = column.bare_type = "text";
        }
      }
      return Ok();
    }

    PostgresStore& store_;
    const Place place_;
    std::shared_ptr<ChangeSet::Table> table_;
    uint64_t generation_ = 0;
    std::vector<uint32_t> written_;
    std::vector<uint32_t> identity_;
    std::string old_identity_;
    std::string new_identity_;
    std::string new_row_;
  };

  Status Connect() {
    DBE_ASSIGN(connection_, postgres::Connection::Open(url_));
    // This keeps triggers and foreign keys from firing, but few roles may set it.
    as_replica_ = connection_.Run("SET session_replication_role = replica").ok();
    DBE_TRY(connection_.Run("SET maintenance_work_mem = '256MB'; SET work_mem = '64MB'"));
    DBE_ASSIGN(const postgres::Row made, connection_.QueryRow("SELECT to_regclass('public._dbenterprise_datasets')"));
    const Status status = made[0].empty() ? connection_.Run(kOwnPostgresTables) : Ok();
    if (!status.ok()) connection_ = postgres::Connection();
    return absl::IsFailedPrecondition(status)
               ? Refused("{}; the target's role needs: GRANT CREATE ON SCHEMA public", Message(status))
               : status;
  }

  StatusOr<ChangeSet::Table> Describe(const Place& place, const Layout& layout) const {
    DBE_ASSIGN(TargetTable read, TargetTable::Read(connection_, place, layout));
    const bool in_place = (read.has_foreign_keys && !as_replica_) || (read.has_other_columns && !read.key.empty());
    return ChangeSet::Table{std::move(read), in_place};
  }

  // What the user's triggers do at the source is in the audit already.
  Status SuspendTriggers(const TargetTable& table) {
    for (const auto& trigger : table.triggers) {
      if (as_replica_ || !suspended_.insert(trigger).second) continue;
      DBE_TRY(AwaitBackground());
      DBE_TRY(connection_.Run(fmt::format("ALTER TABLE ONLY {} DISABLE TRIGGER {}", trigger.first, trigger.second)));
    }
    return Ok();
  }

  // Keeps a table's description for as long as changes point to it.
  Status Hold(const std::shared_ptr<ChangeSet::Table>& table) {
    return held_tables_.insert(table).second ? SuspendTriggers(*table) : Ok();
  }

  bool Holds(const std::string& name) const {
    return std::ranges::any_of(held_tables_,
                               [&](const std::shared_ptr<ChangeSet::Table>& table) { return table->name == name; });
  }

  void NoteSequenceValue(const std::string& sequence, int64_t value) {
    auto& range = sequence_values_.try_emplace(sequence, value, value).first->second;
    range = {std::min(range.first, value), std::max(range.second, value)};
  }

  Status AddLabels(TargetColumn& column, std::string_view value) {
    // For arrays, `labels` also remembers the values that have been looked into.
    if (!column.labels.emplace(value).second) return Ok();
    if (!column.type.ends_with("[]")) return ddl_.AddLabel(column.enum_type, std::string(value));
    DBE_TRY(AwaitBackground());
    DBE_ASSIGN(
        const auto labels,
        connection_.Query("SELECT label FROM unnest($1::text[]) label WHERE label IS NOT NULL", {std::string(value)}));
    for (const postgres::Row& label : labels) {
      if (column.labels.insert(label[0]).second) DBE_TRY(ddl_.AddLabel(column.enum_type, label[0]));
    }
    return Ok();
  }

  Status AwaitBackground() { return background_.valid() ? background_.get() : Ok(); }

  // The next set is made ready while the server applies this one.
  Status FlushInBackground() {
    DBE_TRY(AwaitBackground());
    background_ =
        std::async(std::launch::async, [this, set = std::exchange(changes_, {})] { return set.Apply(connection_); });
    return Ok();
  }

  Status Flush() {
    DBE_TRY(AwaitBackground());
    DBE_TRY(changes_.Apply(connection_));
    changes_.Clear();
    held_tables_.clear();
    return Ok();
  }

  // A table cannot be altered while checks on it are put off.
  Status FlushForDdl() {
    DBE_TRY(Flush());
    return connection_.Run("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED");
  }

  // Gives the real table the staged rows, or adds the steps that will.
  Status Prepare(const Installation& installation, Steps& merges) {
    const Layout& layout = *installation.staged.layout;
    DBE_ASSIGN(const ChangeSet::Table staged, Describe(installation.staged, layout));
    DBE_ASSIGN(ChangeSet::Table real, Describe(installation.real, layout));
    Place place = installation.real;
    if (!real.exists) {
      rebuilt_.insert(real.name);
      if (installation.staged.kind == Place::Kind::kStaging)
        return connection_.Run(fmt::format("ALTER TABLE {} RENAME TO {}", staged.name, QuoteName(place.table)));
      DBE_TRY(ddl_.CreateBare(place, layout));
    } else {
      if (!place.layout && place.kind == Place::Kind::kOwn)
        return Refused("a table {} has appeared at the target during the clone; move it away", real.name);
      DBE_TRY(SuspendTriggers(real));
      const bool emptied = !IsHistory(layout) && !(real.has_foreign_keys && !as_replica_) &&
                           !(real.in_place && place.kind == Place::Kind::kTakenOver);
      if (emptied)
        DBE_TRY(connection_.Run(
            fmt::format("DELETE FROM {}; SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED", real.name)));
      DBE_TRY(ddl_.Refit(place, layout, emptied));
    }
    DBE_ASSIGN(real, Describe(place, layout));
    for (TargetColumn& column : real.columns) {
      const auto source = std::ranges::find(staged.columns, column.source, &TargetColumn::source);
      if (source == staged.columns.end() || source->type != "text" || column.type == "text" ||
          place.kind != Place::Kind::kOwn)
        continue;
      DBE_TRY(ddl_.MakeText(real.name, column.name));
      column.type = column.bare_type = "text";
      column.equals = "=";
    }
    const std::string rows = fmt::format("SELECT {} FROM {}", real.Each("{0}::{2} AS {0}"), staged.name);
    if (!real.in_place || IsHistory(layout))
      return connection_.Run(
          fmt::format("INSERT INTO {} {} OVERRIDING SYSTEM VALUE {}", real.name, real.ColumnList(), rows));
    merges.AddMerge(real,
                    real.key.empty() ? "true"
                                     : fmt::format("NOT EXISTS (SELECT FROM {} s WHERE {})", staged.name,
                                                   real.EachOfKey("s.{0}::{1}::text = t.{0}::text", " AND ")),
                    rows);
    return Ok();
  }

  Status Complete(const Installation& installation) {
    const Layout& layout = *installation.staged.layout;
    DBE_TRY(connection_.Run("DROP TABLE IF EXISTS " + QualifiedName(installation.staged, layout)));
    Place place = installation.real;
    if (rebuilt_.erase(QualifiedName(place, layout)) > 0) place = {place.table, nullptr, Place::Kind::kOwn};
    DBE_TRY(ddl_.Constrain(place, layout));
    DBE_ASSIGN(const ChangeSet::Table real, Describe(place, layout));
    for (const TargetColumn& column : real.columns) {
      if (column.sequence.empty() || TagOf(layout.columns(static_cast<int>(column.source)).type()) != Tag::kInteger)
        continue;
      DBE_ASSIGN(const postgres::Row range,
                 connection_.QueryRow(fmt::format("SELECT min({0}), max({0}) FROM {1}", column.name, real.name)));
      for (const std::string& text : range) {
        if (const std::optional<int64_t> value = ParseNumber<int64_t>(text)) NoteSequenceValue(column.sequence, *value);
      }
    }
    return Ok();
  }

  const std::string url_;
  const std::string source_;
  postgres::Connection connection_;
  PostgresDdl ddl_;
  bool as_replica_ = false;
  std::string triggers_stamp_;
  uint64_t generation_ = 0;  // Rises when writers must read their tables again.

  // Of the open transaction.
  ChangeSet changes_;
  absl::flat_hash_set<std::shared_ptr<ChangeSet::Table>> held_tables_;
  std::set<std::pair<std::string, std::string>> suspended_;
  std::map<std::string, std::pair<int64_t, int64_t>> sequence_values_;  // The least and the greatest.
  std::set<std::string> rebuilt_;
  std::future<Status> background_;  // While it is valid, it has the connection.
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenPostgresStore(const std::string& url, const std::string& source) {
  return std::make_unique<PostgresStore>(url, source);
}

}  // namespace dbe

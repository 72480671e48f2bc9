#include "client/sqlite/sqlite_target.h"

#include <map>

#include "audit/value_text.h"
#include "client/sqlite/replica_table.h"
#include "platform/system.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr char kOwnTables[] = R"(
  CREATE TABLE IF NOT EXISTS _dbenterprise_position (
    source TEXT PRIMARY KEY, lineage TEXT NOT NULL, filter TEXT NOT NULL, location TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS _dbenterprise_datasets (
    source TEXT NOT NULL, dataset TEXT NOT NULL, layout BLOB NOT NULL, PRIMARY KEY (source, dataset)))";

class SqliteTarget final : public Target {
 public:
  SqliteTarget(Path file, std::string source) : file_(std::move(file)), source_(std::move(source)) {}

  // A file that does not exist is made only by the first clone, so that a mistyped command leaves nothing behind.
  Status Load() {
    if (!Exists(file_)) return Ok();
    DBE_ASSIGN(database_, sqlite::Database::Open(file_, sqlite::Database::Mode::kExisting));
    DBE_ASSIGN(position_, StoredPosition());
    return Ok();
  }

  std::optional<Position> position() const override { return position_; }
  std::string name() const override { return fmt::format("sqlite:{}:{}", HostName(), file_.string()); }

  Status BeginClone(const Position& position, const LayoutList& layouts) override {
    RollBack();
    DBE_TRY(Begin());
    // Tables that the filter no longer passes must not stay behind.
    const bool same_view = position_ && position_->identity.filter == position.identity.filter;
    for (const auto& [dataset, layout] : std::map(stored_)) {
      if (!same_view && std::ranges::count(layouts, dataset, &Layout::dataset) == 0) DBE_TRY(Drop(*layout));
    }
    for (const LayoutPtr& layout : layouts) DBE_TRY(Reshape(layout, /*keep_rows=*/false));
    return Ok();
  }

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    DBE_TRY(Begin());
    for (const Update& update : updates) {
      const Images& images = batch.images[update.images];
      if (images.layout->awaits_reload()) continue;
      if (const Status status = Apply(images, update); !status.ok()) return Rejection(batch, update, status);
    }
    return Ok();
  }

  Status Commit(const Position& position) override {
    if (!transaction_ && position_ && position_->location == position.location) return Ok();
    DBE_TRY(Begin());
    for (const auto& [dataset, layout] : std::exchange(announced_, {})) DBE_TRY(Reshape(layout, /*keep_rows=*/true));
    DBE_TRY(database_.Run("INSERT OR REPLACE INTO _dbenterprise_position VALUES (?, ?, ?, ?)", source_,
                          position.identity.lineage, position.identity.filter, position.location.ToString()));
    DBE_TRY(transaction_->Commit());
    transaction_.reset();
    position_ = position;
    return Ok();
  }

  void RollBack() override {
    tables_.clear();
    announced_.clear();
    transaction_.reset();
    loaded_ = false;
  }

 private:
  StatusOr<std::optional<Position>> StoredPosition() const {
    if (!loaded_) {
      DBE_ASSIGN(const int64_t tables,
                 database_.QueryInteger("SELECT count(*) FROM sqlite_schema WHERE name = '_dbenterprise_position'"));
      if (tables == 0) return std::nullopt;
    }
    DBE_ASSIGN(
        const auto rows,
        database_.Query("SELECT lineage, filter, location FROM _dbenterprise_position WHERE source = ?", source_));
    if (rows.empty()) return std::nullopt;
    DBE_ASSIGN(const Location location, Location::Parse(rows[0][2]));
    return Position{{rows[0][0], rows[0][1]}, location};
  }

  Status Connect() {
    if (database_.get() == nullptr) {
      DBE_ASSIGN(database_, sqlite::Database::Open(file_, sqlite::Database::Mode::kCreate));
    }
    // WAL lets others read while we write.
    return database_.Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768");
  }

  Status LoadDataSets() {
    DBE_TRY(database_.Execute(kOwnTables));
    DBE_ASSIGN(const auto rows,
               database_.Query("SELECT dataset, layout FROM _dbenterprise_datasets WHERE source = ?", source_));
    stored_.clear();
    for (const sqlite::Row& row : rows) {
      Layout layout;
      if (!layout.ParseFromString(row[1]) || !CheckLayout(layout).ok())
        return DataLoss("{}: _dbenterprise_datasets is damaged", file_.string());
      stored_[row[0]] = Share(std::move(layout));
    }
    loaded_ = true;
    return Ok();
  }

  Status Begin() {
    if (transaction_) return Ok();
    if (!loaded_) DBE_TRY(Connect());
    DBE_ASSIGN(transaction_, sqlite::Transaction::Begin(database_, sqlite::Transaction::Mode::kWrite));
    DBE_ASSIGN(const std::optional<Position> stored, StoredPosition());
    if (stored != position_)
      return Refused("another sync of {} is writing to {}; run only one", source_, file_.string());
    return loaded_ ? Ok() : LoadDataSets();
  }

  Status Drop(const Layout& layout) {
    tables_.clear();
    DBE_TRY(database_.Execute("DROP TABLE IF EXISTS " + QuoteName(SqliteReplicaTable::NameFor(layout))));
    DBE_TRY(database_.Run("DELETE FROM _dbenterprise_datasets WHERE source = ? AND dataset = ?", source_,
                          layout.dataset()));
    stored_.erase(layout.dataset());
    return Ok();
  }

  StatusOr<bool> HasTable(const std::string& name) const {
    DBE_ASSIGN(const int64_t count,
               database_.QueryInteger("SELECT count(*) FROM sqlite_schema WHERE name = ? COLLATE NOCASE", name));
    return count > 0;
  }

  // Gives the data set's table this layout.
  Status Reshape(const LayoutPtr& layout, bool keep_rows) {
    const std::string name = SqliteReplicaTable::NameFor(*layout);
    const auto known = stored_.find(layout->dataset());
    const LayoutPtr old = known == stored_.end() ? nullptr : known->second;
    DBE_ASSIGN(const bool exists, HasTable(name));
    if (exists && !old) {
      return Refused("{} has a table {} that this sync did not create; move it away, or choose another target",
                     file_.string(), name);
    }
    std::optional<std::vector<std::string>> statements =
        exists ? SqliteReplicaTable::Alterations(*old, *layout) : std::nullopt;
    if (keep_rows && !statements)
      return Refused("the table {} in {} is missing or cannot be altered; run again with --clone", name,
                     file_.string());
    if (!statements)
      statements = {"DROP TABLE IF EXISTS " + QuoteName(name), SqliteReplicaTable::CreateStatement(*layout)};
    if (old) tables_.erase(old->id());
    if (exists && !keep_rows) DBE_TRY(database_.Execute("DELETE FROM " + QuoteName(name)));
    for (const std::string& statement : *statements) DBE_TRY(database_.Execute(statement));
    const std::string stored = layout->SerializeAsString();
    stored_[layout->dataset()] = layout;
    announced_.erase(layout->dataset());
    return database_.Run("INSERT OR REPLACE INTO _dbenterprise_datasets VALUES (?, ?, ?)", source_, layout->dataset(),
                         sqlite::Blob{stored});
  }

  Status Apply(const Images& images, const Update& update) {
    const LayoutPtr& layout = images.layout;
    if (update.type == UpdateType::kPurge) return Reshape(layout, /*keep_rows=*/false);
    if (update.type == UpdateType::kLayout) {
      // It is put off, because a purge may follow that makes it needless.
      if (const auto earlier = announced_.find(layout->dataset()); earlier != announced_.end())
        DBE_TRY(Reshape(LayoutPtr(earlier->second), /*keep_rows=*/true));
      announced_[layout->dataset()] = layout;
      return Ok();
    }
    auto table = tables_.find(layout->id());
    if (table == tables_.end()) {
      DBE_TRY(Reshape(layout, /*keep_rows=*/true));
      DBE_ASSIGN(SqliteReplicaTable opened, SqliteReplicaTable::Open(database_, layout));
      table = tables_.emplace(layout->id(), std::move(opened)).first;
    }
    return table->second.Apply(images, update);
  }

  static Status Rejection(const Batch& batch, const Update& update, const Status& cause) {
    const Images& images = batch.images[update.images];
    std::string key;
    for (const uint32_t column : images.layout->key()) {
      if (ImageCount(update.type) == 0) break;
      key += fmt::format(", {} = {}", images.layout->columns(static_cast<int>(column)).name(),
                         ToText(images.columns[column].At(update.row)).substr(0, 100));
    }
    return Within(fmt::format("cannot apply the {} at {} to {}{}", UpdateTypeName(update.type),
                              batch.LocationOf(update), images.layout->dataset(), key),
                  cause);
  }

  const Path file_;
  const std::string source_;
  sqlite::Database database_;
  std::optional<sqlite::Transaction> transaction_;
  std::optional<Position> position_;
  bool loaded_ = false;
  std::map<std::string, LayoutPtr> stored_;                   // By data set.
  std::map<std::string, LayoutPtr> announced_;                // By data set; not yet given to their tables.
  absl::flat_hash_map<uint32_t, SqliteReplicaTable> tables_;  // By layout id.
};

}  // namespace

StatusOr<std::unique_ptr<Target>> OpenSqliteTarget(const Path& file, const std::string& source) {
  if (!Exists(file.parent_path())) return Invalid("--to: there is no folder {}", file.parent_path().string());
  auto target = std::make_unique<SqliteTarget>(file, source);
  DBE_TRY(target->Load());
  return target;
}

}  // namespace dbe

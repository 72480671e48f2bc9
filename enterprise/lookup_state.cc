#include "enterprise/lookup_state.h"

#include <algorithm>

#include "audit/record.h"
#include "audit/row_bytes.h"
#include "platform/big_endian.h"

namespace dbe {
namespace {

constexpr int64_t kStateVersion = 1;

// Each cell follows its column's id, and nulls are left out, so a row outlasts columns that come and go.
std::string Stored(const Images& images, uint32_t row, bool key_only) {
  std::string bytes;
  for (uint32_t column = 0; std::cmp_less(column, images.layout->columns_size()); ++column) {
    const Cell cell = images.columns[column].At(row);
    if (cell.tag == Tag::kNull || (key_only && !images.layout->key().empty() && !IsKey(*images.layout, column)))
      continue;
    AppendBigEndian(bytes, static_cast<uint16_t>(images.layout->columns(static_cast<int>(column)).id()));
    AppendCell(cell, bytes);
  }
  return bytes;
}

void Restore(std::string_view bytes, const Layout& layout, std::vector<Cell>& cells) {
  cells.assign(layout.columns_size(), Cell());
  while (!bytes.empty()) {
    const auto column = std::ranges::find(layout.columns(), TakeBigEndian<uint16_t>(bytes), &pb::Column::id);
    const Cell cell = TakeCell(bytes);
    if (column != layout.columns().end()) cells[column - layout.columns().begin()] = cell;
  }
}

int64_t ChecksumOf(std::string_view bytes) { return static_cast<int32_t>(Hash(bytes)); }

}  // namespace

StatusOr<std::unique_ptr<LookupState>> LookupState::Open(const Path& folder, size_t lookups) {
  auto state = std::make_unique<LookupState>();
  DBE_TRY(Touch(FileIn(folder)));
  DBE_ASSIGN(state->database_, sqlite::Database::Open(FileIn(folder), sqlite::Database::Mode::kExisting));
  DBE_TRY(state->database_.Execute(R"(
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384;
    CREATE TABLE IF NOT EXISTS position (position BLOB);
    CREATE TABLE IF NOT EXISTS counts (lookup INTEGER, key BLOB, count INTEGER, PRIMARY KEY (lookup, key)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS layouts (number INTEGER PRIMARY KEY, layout BLOB);
    BEGIN)"));
  state->counts_.resize(lookups);
  state->layouts_.resize(2 * lookups);
  DBE_ASSIGN(const int64_t version, state->database_.QueryInteger("PRAGMA user_version"));
  DBE_TRY(version == kStateVersion ? state->Load() : state->Clear());
  return state;
}

Status LookupState::Load() {
  position_.reset();
  DBE_ASSIGN(const auto positions, database_.Query("SELECT position FROM position"));
  if (pb::Position stored; !positions.empty() && stored.ParseFromString(positions[0][0]))
    position_ = Position::From(stored);
  for (auto& counts : counts_) counts.clear();
  std::ranges::fill(layouts_, nullptr);
  DBE_ASSIGN(const auto counts,
             database_.Query("SELECT * FROM counts WHERE lookup BETWEEN 0 AND ? - 1", counts_.size()));
  for (const sqlite::Row& row : counts) counts_[std::stoul(row[0])][row[1]] = std::stoll(row[2]);
  DBE_ASSIGN(const auto layouts,
             database_.Query("SELECT * FROM layouts WHERE number BETWEEN 0 AND ? - 1", layouts_.size()));
  for (const sqlite::Row& row : layouts) {
    Layout layout;
    DBE_TRY(ParseRecord(row[1], layout).status());
    layouts_[std::stoul(row[0])] = Share(std::move(layout));
  }
  return Ok();
}

Status LookupState::Commit(const Position& position) {
  pb::Position stored;
  position.To(&stored);
  DBE_TRY(database_.Run("INSERT OR REPLACE INTO position (rowid, position) VALUES (1, ?)",
                        sqlite::Blob{stored.SerializeAsString()}));
  position_ = position;
  return database_.Execute("COMMIT; BEGIN");
}

Status LookupState::RollBack() {
  database_.Execute("ROLLBACK").IgnoreError();  // A failure may have done that.
  DBE_TRY(database_.Execute("BEGIN"));
  return Load();
}

Status LookupState::Clear() {
  statements_.clear();
  DBE_ASSIGN(const auto tables,
             database_.Query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'rows*'"));
  for (const sqlite::Row& table : tables) DBE_TRY(database_.Execute("DROP TABLE " + table[0]));
  DBE_TRY(database_.Execute(fmt::format(
      "DELETE FROM position; DELETE FROM counts; DELETE FROM layouts; PRAGMA user_version = {}; COMMIT; BEGIN",
      kStateVersion)));
  return Load();
}

StatusOr<sqlite::Statement*> LookupState::Prepared(const std::string& sql) {
  if (const auto known = statements_.find(sql); known != statements_.end()) return &known->second;
  DBE_ASSIGN(sqlite::Statement statement, database_.Prepare(sql));
  return &(statements_[sql] = std::move(statement));
}

std::vector<std::string> LookupState::KeysOf(size_t lookup) const {
  std::vector<std::string> keys;
  for (const auto& [key, count] : counts_[lookup]) keys.push_back(key);
  std::ranges::sort(keys);
  return keys;
}

int64_t LookupState::CountOf(size_t lookup, const std::string& key) const {
  const auto found = counts_[lookup].find(key);
  return found == counts_[lookup].end() ? 0 : found->second;
}

Status LookupState::SetCount(size_t lookup, const std::string& key, int64_t count) {
  counts_[lookup][key] = count;
  if (count <= 0) counts_[lookup].erase(key);
  DBE_ASSIGN(sqlite::Statement * write,
             Prepared(count > 0 ? "INSERT OR REPLACE INTO counts VALUES (?1, ?2, ?3)"
                                : "DELETE FROM counts WHERE lookup = ?1 AND key = ?2 AND ?3 <= 0"));
  return write->With(lookup, sqlite::Blob{key}, count).Run();
}

Status LookupState::SetLayout(size_t table, const LayoutPtr& layout) {
  const LayoutPtr earlier = std::exchange(layouts_[table], layout);
  std::string record;
  AppendRecord(*layout, {}, record);
  DBE_TRY(database_.Run("INSERT OR REPLACE INTO layouts VALUES (?, ?)", table, sqlite::Blob{record}));
  if (!earlier || !layout->key().empty() || layout->columns_size() >= earlier->columns_size() + 1) return Ok();
  // Rows without a key are found by all their values, and a column may have gone.
  DBE_ASSIGN(sqlite::Statement rows, database_.Prepare(fmt::format("SELECT rowid, row FROM rows{}", table)));
  Images images = {layout, std::vector<Column>(layout->columns_size()), 1};
  for (std::vector<Cell> cells;;) {
    DBE_ASSIGN(const bool found, rows.Step());
    if (!found) return Ok();
    Restore(rows.Bytes(1), *layout, cells);
    for (size_t column = 0; column < cells.size(); ++column) (images.columns[column] = {}).Add(cells[column]);
    const std::string key = Stored(images, 0, /*key_only=*/true);
    DBE_TRY(database_.Run(fmt::format("UPDATE rows{} SET key = ? WHERE rowid = ?", table), sqlite::Blob{key},
                          rows.Integer(0)));
  }
}

Status LookupState::CreateRows(const LookupRoles& roles) {
  std::string columns;
  std::string indexes;
  for (size_t lookup = roles.first_lookup; lookup < roles.first_lookup + roles.probes.size(); ++lookup) {
    columns += fmt::format(", probe{} BLOB", lookup);
    indexes += fmt::format("CREATE INDEX IF NOT EXISTS by_probe{0} ON rows{1} (probe{0});", lookup, roles.first_lookup);
  }
  return database_.Execute(
      fmt::format("CREATE TABLE IF NOT EXISTS rows{0} (key BLOB, row BLOB, checksum INTEGER{1}); CREATE INDEX IF NOT "
                  "EXISTS by_key{0} ON rows{0} (key); {2}",
                  roles.first_lookup, columns, indexes));
}

Status LookupState::AddRow(const LookupRoles& roles, const Images& images, uint32_t row) {
  std::string sql = fmt::format("INSERT INTO rows{} VALUES (?, ?, ?", roles.first_lookup);
  std::vector<std::string> probes;
  for (const uint32_t column : roles.probes) {
    sql += ", ?";
    probes.push_back(LookupKey(images, column, row));
  }
  DBE_ASSIGN(sqlite::Statement * insert, Prepared(sql + ")"));
  const std::string key = Stored(images, row, /*key_only=*/true);
  const std::string bytes = Stored(images, row, /*key_only=*/false);
  insert->With(sqlite::Blob{key}, sqlite::Blob{bytes}, ChecksumOf(bytes));
  for (size_t probe = 0; probe < probes.size(); ++probe)
    insert->Bind(static_cast<int>(probe) + 4, sqlite::Blob{probes[probe]});
  return insert->Run();
}

Status LookupState::RemoveRow(size_t table, const Images& images, uint32_t row) {
  DBE_ASSIGN(
      sqlite::Statement * remove,
      Prepared(fmt::format("DELETE FROM rows{0} WHERE rowid = (SELECT rowid FROM rows{0} WHERE key = ?)", table)));
  const std::string key = Stored(images, row, /*key_only=*/true);
  return remove->With(sqlite::Blob{key}).Run();
}

Status LookupState::ChangeRow(const LookupRoles& roles, const Images& images, uint32_t before, uint32_t after) {
  const std::string key = Stored(images, after, /*key_only=*/true);
  const auto stays = [&](uint32_t probe) {
    return LookupKey(images, probe, before) == LookupKey(images, probe, after);
  };
  // Most modifies leave the indexes as they are, and those take most of the time.
  if (key == Stored(images, before, /*key_only=*/true) && std::ranges::all_of(roles.probes, stays)) {
    DBE_ASSIGN(sqlite::Statement * change,
               Prepared(fmt::format(
                   "UPDATE rows{0} SET row = ?, checksum = ? WHERE rowid = (SELECT rowid FROM rows{0} WHERE key = ?)",
                   roles.first_lookup)));
    const std::string bytes = Stored(images, after, /*key_only=*/false);
    return change->With(sqlite::Blob{bytes}, ChecksumOf(bytes), sqlite::Blob{key}).Run();
  }
  DBE_TRY(RemoveRow(roles.first_lookup, images, before));
  return AddRow(roles, images, after);
}

Status LookupState::RemoveRows(size_t table) { return database_.Execute(fmt::format("DELETE FROM rows{}", table)); }

Status LookupState::ReadRows(size_t table, size_t lookup, const std::string& key,
                             absl::FunctionRef<Status(std::span<const Cell>)> take) {
  DBE_ASSIGN(
      sqlite::Statement rows,
      database_.Prepare(fmt::format("SELECT row, checksum FROM rows{} WHERE probe{} = ? ORDER BY key", table, lookup)));
  rows.With(sqlite::Blob{key});
  for (std::vector<Cell> cells;;) {
    DBE_ASSIGN(const bool found, rows.Step());
    if (!found) return Ok();
    if (ChecksumOf(rows.Bytes(0)) != rows.Integer(1)) return DataLoss("the lookups' state is damaged");
    Restore(rows.Bytes(0), *layouts_[table], cells);
    DBE_TRY(take(cells));
  }
}

}  // namespace dbe

#include "cache/catalog.h"

#include <absl/time/clock.h>

namespace dbe {
namespace {

constexpr int kCatalogVersion = 1;
constexpr char kSchema[] = R"(
  BEGIN IMMEDIATE;
  CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, current INTEGER NOT NULL, layout BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS readers (name TEXT PRIMARY KEY, location TEXT NOT NULL, holds INTEGER NOT NULL,
                                      counts INTEGER NOT NULL, noted INTEGER NOT NULL);
  PRAGMA user_version = 1;
  COMMIT)";
constexpr char kIdentityNote[] = "identity";

std::string IdentityText(const Identity& identity) { return identity.lineage + "/" + identity.filter; }

}  // namespace

StatusOr<Catalog> Catalog::Open(const TrailFolder& folder) {
  DBE_TRY(MakeDirectories(folder.path()));
  DBE_ASSIGN(sqlite::Database database, sqlite::Database::Open(folder.CatalogFile(), sqlite::Database::Mode::kCreate));
  DBE_ASSIGN(const int64_t version, database.QueryInteger("PRAGMA user_version"));
  if (version == 0) {
    // SQLite does not wait for another process that is changing the journal mode.
    DBE_ASSIGN(const File creating, LockFile(folder.path() / "catalog.lock", absl::Seconds(30)));
    DBE_TRY(database.Execute("PRAGMA journal_mode = WAL"));
    DBE_TRY(database.Execute(kSchema));
  } else if (version != kCatalogVersion) {
    return Refused("{} has format version {}; this program reads version {}", folder.CatalogFile().string(), version,
                   kCatalogVersion);
  }
  DBE_TRY(database.Execute("PRAGMA synchronous = FULL"));
  return Catalog(std::move(database));
}

StatusOr<sqlite::Transaction> Catalog::Lock() const {
  return sqlite::Transaction::Begin(database_, sqlite::Transaction::Mode::kWrite);
}

Status Catalog::Restart(const Identity& identity) const {
  DBE_ASSIGN(sqlite::Transaction transaction, Lock());
  DBE_ASSIGN(const std::string before, Note(kIdentityNote));
  // Readers may be noted before the trail's first start.
  if (!before.empty() && before != IdentityText(identity)) {
    DBE_TRY(database_.Execute("DELETE FROM notes; DELETE FROM layouts; DELETE FROM readers"));
  }
  DBE_TRY(SetNote(kIdentityNote, IdentityText(identity)));
  return transaction.Commit();
}

Status Catalog::InsertLayouts(const LayoutList& layouts, bool current) const {
  DBE_ASSIGN(sqlite::Transaction transaction, Lock());
  if (current) DBE_TRY(database_.Execute("UPDATE layouts SET current = 0 WHERE current"));
  DBE_ASSIGN(
      sqlite::Statement insert,
      database_.Prepare("INSERT INTO layouts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET current = 1 WHERE ?2"));
  for (const LayoutPtr& layout : layouts) {
    const std::string stored = layout->SerializeAsString();
    DBE_TRY(insert.With(layout->id(), current, sqlite::Blob{stored}).Run());
  }
  return transaction.Commit();
}

Status Catalog::AddLayouts(const LayoutList& layouts) const { return InsertLayouts(layouts, /*current=*/false); }

Status Catalog::SetCurrentLayouts(const LayoutList& layouts) const { return InsertLayouts(layouts, /*current=*/true); }

StatusOr<LayoutList> Catalog::LoadLayouts(const Identity& identity, bool only_current) const {
  DBE_ASSIGN(const sqlite::Transaction snapshot,
             sqlite::Transaction::Begin(database_, sqlite::Transaction::Mode::kRead));
  DBE_ASSIGN(const std::string owner, Note(kIdentityNote));
  if (owner != IdentityText(identity)) return Unavailable("the trail is being started anew");
  DBE_ASSIGN(const std::vector<sqlite::Row> rows,
             database_.Query("SELECT layout FROM layouts WHERE current >= ? ORDER BY id", only_current));
  LayoutList layouts;
  for (const sqlite::Row& row : rows) {
    Layout layout;
    if (!layout.ParseFromString(row[0])) return DataLoss("the catalog holds a malformed layout");
    DBE_TRY(CheckLayout(layout));
    layouts.push_back(Share(std::move(layout)));
  }
  return layouts;
}

StatusOr<LayoutMap> Catalog::AllLayouts(const Identity& identity) const {
  DBE_ASSIGN(const LayoutList layouts, LoadLayouts(identity, /*only_current=*/false));
  return ById(layouts);
}

StatusOr<LayoutList> Catalog::CurrentLayouts(const Identity& identity) const {
  return LoadLayouts(identity, /*only_current=*/true);
}

Status Catalog::SetNote(const std::string& name, const std::string& value) const {
  return database_.Run("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, sqlite::Blob{value});
}

StatusOr<std::string> Catalog::Note(const std::string& name) const {
  DBE_ASSIGN(const std::vector<sqlite::Row> rows, database_.Query("SELECT value FROM notes WHERE name = ?", name));
  return rows.empty() ? "" : rows[0][0];
}

StatusOr<uint32_t> Catalog::NoteReader(const NamedReader& reader) const {
  DBE_ASSIGN(const int64_t earlier_afn,
             database_.QueryInteger("SELECT CAST(location AS INTEGER) FROM readers WHERE name = ?", reader.name));
  if (!reader.holds && !reader.counts) {
    DBE_TRY(earlier_afn == 0 ? Ok() : ForgetReader(reader.name).status());
    return earlier_afn == 0 ? reader.location.afn : 0;
  }
  DBE_TRY(database_.Execute("PRAGMA synchronous = NORMAL"));
  Status status =
      database_.Run("INSERT OR REPLACE INTO readers VALUES (?, ?, ?, ?, ?)", reader.name, reader.location.ToString(),
                    reader.holds, reader.counts, absl::ToUnixMicros(absl::Now()));
  status.Update(database_.Execute("PRAGMA synchronous = FULL"));
  DBE_TRY(status);
  return static_cast<uint32_t>(earlier_afn);
}

StatusOr<bool> Catalog::ForgetReader(const std::string& name) const {
  DBE_ASSIGN(const auto removed, database_.Query("DELETE FROM readers WHERE name = ? RETURNING 1", name));
  return !removed.empty();
}

StatusOr<std::vector<NamedReader>> Catalog::Readers() const {
  DBE_ASSIGN(sqlite::Statement select,
             database_.Prepare("SELECT name, location, holds, counts, noted FROM readers ORDER BY name"));
  std::vector<NamedReader> readers;
  while (true) {
    DBE_ASSIGN(const bool found, select.Step());
    if (!found) return readers;
    DBE_ASSIGN(const Location location, Location::Parse(select.Bytes(1)));
    readers.push_back({std::string(select.Bytes(0)), location, select.Integer(2) != 0, select.Integer(3) != 0,
                       absl::FromUnixMicros(select.Integer(4))});
  }
}

}  // namespace dbe

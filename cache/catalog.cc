#include "cache/catalog.h"

#include <algorithm>

#include <absl/time/clock.h>

#include "audit/record.h"
#include "dbenterprise/v1/storage.pb.h"

namespace dbe {
namespace {

constexpr int kCatalogVersion = 1;
constexpr char kSchema[] = R"(
  BEGIN IMMEDIATE;
  CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, layout BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS readers (name TEXT PRIMARY KEY, location TEXT NOT NULL, holds INTEGER NOT NULL,
                                      counts INTEGER NOT NULL, noted INTEGER NOT NULL);
  PRAGMA user_version = 1;
  COMMIT)";
constexpr char kIdentityNote[] = "identity";
constexpr char kCurrentNote[] = "current layouts";
constexpr int64_t kMaxReaders = 10'000;

std::string Seal(const google::protobuf::MessageLite& header, std::string_view body = {}) {
  std::string record;
  AppendRecord(header, body, record);
  return record;
}

// Our statements fail on a sound catalog only for want of room or of a lock.
Status AsDamage(const Status& status) {
  return absl::IsFailedPrecondition(status) ? DataLoss("{}", Message(status)) : status;
}

std::string IdentityText(const Identity& identity) { return identity.lineage + "/" + identity.filter; }

}  // namespace

StatusOr<Catalog> Catalog::Open(const TrailFolder& folder) {
  // SQLite would make it readable by all, and gives its other files the same rights.
  DBE_TRY(Touch(folder.CatalogFile()));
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
  return Catalog(std::move(database), folder.CatalogFile());
}

StatusOr<Catalog> Catalog::OpenFor(const TrailFolder& folder, const Identity& identity) {
  StatusOr<Catalog> catalog = Open(folder);
  const StatusOr<std::string> owner = catalog.ok() ? catalog->Note(kIdentityNote) : catalog.status();
  DBE_TRY(AsDamage(owner.status()));
  if (*owner == IdentityText(identity)) return catalog;
  DBE_ASSIGN(const std::optional<Tip> tip, folder.ReadTip());
  return tip && tip->end.identity == identity ? catalog->Damaged() : Unavailable("the trail is being started anew");
}

Status Catalog::Check(const Identity& identity) const {
  const auto verdict = database_.Query("PRAGMA integrity_check(1)");
  DBE_TRY(AsDamage(verdict.status()));
  DBE_TRY(CurrentLayouts(identity).status());
  const auto notes = database_.Query("SELECT name FROM notes");
  if (verdict->at(0).at(0) != "ok" || !notes.ok() || !Readers().ok()) return Damaged();
  for (const sqlite::Row& note : *notes) DBE_TRY(Note(note[0]).status());
  return Ok();
}

StatusOr<std::string> Catalog::Unseal(const std::string& stored, google::protobuf::MessageLite& header) const {
  const StatusOr<Record> record = ParseRecord(stored, header);
  if (!record.ok()) return Damaged();
  return std::string(record->body);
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
  DBE_ASSIGN(sqlite::Statement insert, database_.Prepare("INSERT OR IGNORE INTO layouts VALUES (?, ?)"));
  pb::LayoutIds ids;
  for (const LayoutPtr& layout : layouts) {
    const std::string stored = Seal(*layout);
    DBE_TRY(insert.With(layout->id(), sqlite::Blob{stored}).Run());
    ids.add_ids(layout->id());
  }
  if (current) DBE_TRY(SetNote(kCurrentNote, ids.SerializeAsString()));
  return transaction.Commit();
}

Status Catalog::AddLayouts(const LayoutList& layouts) const { return InsertLayouts(layouts, /*current=*/false); }

Status Catalog::SetCurrentLayouts(const LayoutList& layouts) const { return InsertLayouts(layouts, /*current=*/true); }

StatusOr<LayoutList> Catalog::LoadLayouts(const Identity& identity, bool only_current) const {
  DBE_ASSIGN(const sqlite::Transaction snapshot,
             sqlite::Transaction::Begin(database_, sqlite::Transaction::Mode::kRead));
  DBE_ASSIGN(const std::string owner, Note(kIdentityNote));
  if (owner != IdentityText(identity)) return Unavailable("the trail is being started anew");
  DBE_ASSIGN(const std::string note, Note(kCurrentNote));
  pb::LayoutIds current;
  current.ParseFromString(note);
  const auto rows = database_.Query("SELECT layout FROM layouts ORDER BY id");
  DBE_TRY(AsDamage(rows.status()));
  LayoutList layouts;
  for (const sqlite::Row& row : *rows) {
    Layout layout;
    DBE_TRY(Unseal(row[0], layout).status());
    DBE_TRY(CheckLayout(layout));
    if (!only_current || std::ranges::count(current.ids(), layout.id()) > 0)
      layouts.push_back(Share(std::move(layout)));
  }
  if (only_current && std::ssize(layouts) != current.ids_size()) return Damaged();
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
  const std::string stored = Seal(pb::LayoutIds(), value);
  return database_.Run("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, sqlite::Blob{stored});
}

StatusOr<std::string> Catalog::Note(const std::string& name) const {
  const auto rows = database_.Query("SELECT value FROM notes WHERE name = ?", name);
  DBE_TRY(AsDamage(rows.status()));
  pb::LayoutIds no_header;
  return rows->empty() ? "" : Unseal(rows->front()[0], no_header);
}

StatusOr<uint32_t> Catalog::NoteReader(const NamedReader& reader) const {
  DBE_ASSIGN(const int64_t earlier_afn,
             database_.QueryInteger("SELECT CAST(location AS INTEGER) FROM readers WHERE name = ?", reader.name));
  if (!reader.holds && !reader.counts) {
    DBE_TRY(earlier_afn == 0 ? Ok() : ForgetReader(reader.name).status());
    return earlier_afn == 0 ? reader.location.afn : 0;
  }
  if (earlier_afn == 0 && reader.counts &&
      database_.QueryInteger("SELECT count(*) FROM readers").value_or(0) >= kMaxReaders) {
    return Refused("this source is at its limit of {} named readers; its operator can `dbenterprise forget` some",
                   kMaxReaders);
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

#include "host/files/replacement.h"

#include <absl/strings/str_join.h>

#include "audit/row_bytes.h"
#include "audit/value_text.h"
#include "host/files/file_set.h"
#include "platform/big_endian.h"

namespace dbe {
namespace {

void WriteRow(const Images& images, uint32_t row, std::string& out) {
  for (const Column& column : images.columns) AppendCell(column.At(row), out);
}

// The table's number, then the key; without one, the whole row.
void WriteKey(const Images& images, uint32_t row, std::string& out) {
  out.clear();
  AppendBigEndian(out, static_cast<uint16_t>(images.layout->id() - 1));
  if (images.layout->key().empty()) WriteRow(images, row, out);
  for (const uint32_t column : images.layout->key()) AppendCell(images.columns[column].At(row), out);
}

bool SameRow(const Images& a, uint32_t a_row, const Images& b, uint32_t b_row) {
  for (size_t column = 0; column < a.columns.size(); ++column) {
    if (a.columns[column].At(a_row) != b.columns[column].At(b_row)) return false;
  }
  return true;
}

}  // namespace

StatusOr<std::unique_ptr<Replacement>> Replacement::Create(const Path& scratch, const RecordPlan& plan) {
  std::unique_ptr<Replacement> replacement(new Replacement(scratch, plan));
  DBE_TRY(Remove(scratch));
  DBE_TRY(Touch(scratch));
  DBE_ASSIGN(replacement->database_, sqlite::Database::Open(scratch, sqlite::Database::Mode::kExisting));
  DBE_TRY(
      replacement->database_.Execute("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
                                     "PRAGMA cache_size = -16384; BEGIN; CREATE TABLE rows (key BLOB, row BLOB)"));
  DBE_ASSIGN(replacement->insert_, replacement->database_.Prepare("INSERT INTO rows VALUES (?, ?)"));
  return replacement;
}

Replacement::~Replacement() {
  insert_ = {};
  database_ = {};
  Remove(scratch_).IgnoreError();
}

Status Replacement::Add(const Batch& batch) {
  std::string key;
  std::string row;
  for (const Update& update : batch.updates) {
    const Images& images = batch.images[update.images];
    WriteKey(images, update.row, key);
    row.clear();
    if (!images.layout->key().empty()) WriteRow(images, update.row, row);
    DBE_TRY(insert_.With(sqlite::Blob{key}, sqlite::Blob{row}).Run());
  }
  return Ok();
}

Status Replacement::Sort() {
  DBE_TRY(database_.Execute("CREATE INDEX by_key ON rows (key); COMMIT"));
  DBE_ASSIGN(sqlite::Statement repeated, database_.Prepare("SELECT key FROM rows GROUP BY key HAVING count(*) > 1"));
  while (true) {
    DBE_ASSIGN(const bool found, repeated.Step());
    if (!found) return Ok();
    std::string_view key = repeated.Bytes(0);
    const Layout& layout = *plan_.tables[TakeBigEndian<uint16_t>(key)].layout;
    std::vector<std::string> parts;
    for (const uint32_t column : layout.key())
      parts.push_back(layout.columns(static_cast<int>(column)).name() + " = " + ToText(TakeCell(key)));
    if (!parts.empty())
      return Refused("several records of {} have {}; its key must tell them apart", layout.dataset(),
                     absl::StrJoin(parts, " and "));
  }
}

Status Replacement::Merge(KeptRowsReader& before, const LayoutList& layouts, Journal& journal, KeptRowsWriter& next) {
  Batch rows;
  for (const RecordTable& table : plan_.tables) rows.ImagesFor(table.layout);
  const Batch empty = rows;
  size_t bytes = 0;
  std::string old_key;
  bool has_old = false;
  const auto advance = [&]() -> Status {
    DBE_ASSIGN(has_old, before.Next());
    if (has_old) WriteKey(before.images(), before.row(), old_key);
    return Ok();
  };
  const auto emit = [&](UpdateType type, uint32_t table, size_t size) -> Status {
    if (!layouts[table]) return Ok();
    DBE_ASSIGN(Images * images, journal.Add(type, layouts[table], size));
    if (HasBefore(type)) CopyRow(before.images(), before.row(), *images);
    if (HasAfter(type)) CopyRow(rows.images[table], rows.images[table].rows - 1, *images);
    return Ok();
  };
  DBE_TRY(advance());
  DBE_ASSIGN(sqlite::Statement sorted, database_.Prepare("SELECT key, row FROM rows INDEXED BY by_key ORDER BY key"));
  while (true) {
    DBE_ASSIGN(const bool has_new, sorted.Step());
    const std::string_view key = has_new ? sorted.Bytes(0) : "";
    while (has_old && (!has_new || old_key < key)) {
      DBE_TRY(emit(UpdateType::kDelete, before.table(), before.row_bytes()));
      DBE_TRY(advance());
    }
    if (!has_new) return next.Add(rows);

    std::string_view cells = key;
    const uint32_t table = TakeBigEndian<uint16_t>(cells);
    Images& images = rows.images[table];
    if (!images.layout->key().empty()) cells = sorted.Bytes(1);
    const size_t size = cells.size() + images.columns.size() * sizeof(int64_t);
    for (Column& column : images.columns) column.Add(TakeCell(cells));
    rows.updates.push_back({0, 0, table, images.rows++, UpdateType::kExtract});
    if (has_old && old_key == key) {
      if (!SameRow(before.images(), before.row(), images, images.rows - 1))
        DBE_TRY(emit(UpdateType::kModify, table, 2 * size));
      DBE_TRY(advance());
    } else {
      DBE_TRY(emit(UpdateType::kCreate, table, size));
    }
    if ((bytes += size) < kFullBatchBytes && rows.updates.size() < kFullBatchUpdates) continue;
    DBE_TRY(next.Add(rows));
    rows = empty;
    bytes = 0;
  }
}

}  // namespace dbe

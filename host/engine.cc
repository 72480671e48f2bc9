#include "host/engine.h"

#include "host/files/files_engine.h"
#include "host/postgres/postgres_engine.h"
#include "host/sqlite/sqlite_engine.h"
#include "platform/log.h"
#include "platform/text.h"
#include "sql/postgres.h"
#include "sql/sqlite.h"

namespace dbe {

StatusOr<std::unique_ptr<Engine>> MakeEngine(const Config& config, const HostSourceConfig& source) {
  if (source.is_mirror) return Refused("a mirror has no database");
  DBE_ASSIGN(const std::string database, source.database.Reveal());
  if (postgres::IsUrl(database)) return MakePostgresEngine(database, source);
  if (const std::optional<Path> file = sqlite::FileOfUrl(database, config.directory()))
    return MakeSqliteEngine(*file, source);
  if (const std::optional<Path> folder = PathAfter("files:", database, config.directory()))
    return MakeFilesEngine(*folder, source);
  return Invalid(R"(host.source.{}.database must be "postgresql://USER@HOST/DATABASE", "sqlite:FILE" or "files:DIR")",
                 source.name);
}

Status Reload(Journal& journal, Table table, Snapshot& snapshot, const std::stop_token& stop) {
  DBE_ASSIGN(const LayoutPtr layout, journal.Define(std::move(table)));
  DBE_TRY(journal.Add(UpdateType::kPurge, layout).status());
  uint64_t rows = 0;
  DBE_TRY(snapshot.Read(*layout, [&](size_t bytes) -> StatusOr<Images*> {
    if (stop.stop_requested()) return absl::CancelledError("stopping");
    ++rows;
    return journal.Add(UpdateType::kExtract, layout, bytes);
  }));
  LogInfo("{} is new or has changed; reloaded {}", layout->dataset(), Count(rows, "row"));
  return Ok();
}

LayoutList NumberedLayouts(const std::vector<Table>& tables) {
  LayoutList layouts;
  for (const Table& table : tables) {
    Layout layout = table.layout;
    layout.set_id(static_cast<uint32_t>(layouts.size()) + 1);
    layouts.push_back(Share(std::move(layout)));
  }
  return layouts;
}

void AddPosition(const Layout& layout, const pb::Column& column, int64_t last_value, pb::SequencePositions& positions) {
  pb::SequencePositions::Entry& entry = *positions.add_entries();
  entry.set_dataset(layout.dataset());
  entry.set_column(column.name());
  entry.set_last_value(last_value);
}

Status Gap(const std::string& source, std::string_view cause) {
  return DataLoss(
      "capture has stopped, since updates may be missing: {}. To start anew, run `dbserver reset {}`; clients must "
      "then clone again",
      cause, source);
}

}  // namespace dbe

// dbserver prepare, release and reset.
#include "cli/output.h"
#include "host/commands.h"
#include "host/engine.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr absl::Duration kTrailPatience = absl::Seconds(3);

void Show(const Plan& plan, const Engine& engine, bool dry_run) {
  if (!plan.statements.empty())
    PrintLine("-- {} {}:", dry_run ? "This would be run on" : "This was run on", engine.DescribeDatabase());
  for (const std::string& statement : plan.statements) PrintLine("{};", statement);
  for (const std::string& notice : plan.notices) PrintLine("-- {}", Printable(notice));
}

// A running host lets go of a source while it cannot capture it.
StatusOr<File> LockTrail(const TrailFolder& folder) {
  StatusOr<File> lock = LockFile(folder.TipFile(), kTrailPatience);
  if (absl::IsAborted(lock.status()))
    return Refused("dbserver is capturing this source; stop it first, with `dbenterprise quit` if a director runs it");
  return lock;
}

Status Prepare(const Config& config, const HostSourceConfig& source, bool dry_run) {
  DBE_ASSIGN(const std::unique_ptr<Engine> engine, MakeEngine(config, source));
  DBE_ASSIGN(const std::optional<std::string> prepared, engine->PreparedLineage());
  const TrailFolder folder(source.folder);
  const StatusOr<Position> earliest = folder.Earliest();
  if (absl::IsUnavailable(earliest.status())) return earliest.status();
  if (prepared && earliest.ok() && earliest->identity.lineage == *prepared) {
    PrintLine("-- {} is prepared already; nothing to change.", source.name);
    return Ok();
  }
  if (prepared && prepared->empty() && earliest.ok())
    return Gap(source.name, "part of the database's capture setup is gone");
  if (prepared) {
    return Refused(
        "the database has a capture setup of this name that does not belong to the audit in {}. If no other host "
        "uses it, run `dbserver release {}` first",
        folder.path().string(), source.name);
  }
  const std::string lineage = RandomHex(8);
  DBE_ASSIGN(Plan plan, engine->Prepare(lineage, Engine::Action::kShow));
  if (!dry_run) {
    DBE_ASSIGN(const File lock, LockTrail(folder));
    DBE_ASSIGN(plan, engine->Prepare(lineage, Engine::Action::kCarryOut));
    // What is left of an earlier lineage may be too damaged to open.
    DBE_TRY(folder.RemoveAll());
    DBE_ASSIGN(const std::unique_ptr<TrailWriter> writer,
               TrailWriter::Open(folder, TrailWriter::Repacking::kNever, kTrailPatience));
    DBE_TRY(Journal::Start(*writer, lineage, plan.capture_state, plan.tables));
    for (const auto& [name, value] : plan.notes) DBE_TRY(writer->catalog().SetNote(name, value));
  }
  if (earliest.ok()) plan.notices.push_back("The audit from before is removed, and its clients must clone again.");
  Show(plan, *engine, dry_run);
  if (!dry_run)
    PrintLine("-- {} is prepared, with {}. Its audit starts here.", source.name, Count(plan.tables.size(), "table"));
  return Ok();
}

Status Release(const Config& config, const HostSourceConfig& source, bool dry_run, bool for_good = true) {
  DBE_ASSIGN(const std::unique_ptr<Engine> engine, MakeEngine(config, source));
  DBE_ASSIGN(const std::optional<std::string> prepared, engine->PreparedLineage());
  if (!prepared) {
    PrintLine("-- {} is not prepared; nothing to change.", source.name);
    return Ok();
  }
  DBE_ASSIGN(const File lock, dry_run ? File() : LockTrail(TrailFolder(source.folder)));
  DBE_ASSIGN(Plan plan, engine->Release(dry_run ? Engine::Action::kShow : Engine::Action::kCarryOut));
  if (for_good)
    plan.notices.push_back(
        fmt::format("The audit in {} stays readable until the source is prepared again.", source.folder.string()));
  Show(plan, *engine, dry_run);
  return Ok();
}

}  // namespace

Status PrepareSource(const Config& config, const std::string& name, bool dry_run) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  return Within(source->name, Prepare(config, *source, dry_run));
}

Status ReleaseSource(const Config& config, const std::string& name, bool dry_run) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  return Within(source->name, Release(config, *source, dry_run));
}

Status ResetSource(const Config& config, const std::string& name) {
  DBE_ASSIGN(const HostSourceConfig* source, config.FindHostSource(name));
  DBE_TRY(Within(source->name, Release(config, *source, /*dry_run=*/false, /*for_good=*/false)));
  return PrepareSource(config, name, /*dry_run=*/false);
}

}  // namespace dbe

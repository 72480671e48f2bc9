#include "cli/program.h"
#include "host/commands.h"

int main(int argc, char** argv) {
  using dbe::Config;
  dbe::Program program("dbserver", "The host server: reads a database's log once, into numbered audit files.",
                       {"dbserver prepare shop", "dbserver run"});
  std::string source;
  std::string afn;
  bool dry_run = false;
  bool json = false;
  const auto add = [&](const std::string& name, const std::string& summary,
                       std::function<dbe::Status(const Config&)> action) {
    return program.Add(name, summary, std::move(action))
        .Required("SOURCE", source, "A [host.source.SOURCE] of the configuration");
  };

  add("prepare", "Set the database up for capture; the audit starts here",
      [&](const Config& config) { return PrepareSource(config, source, dry_run); })
      .Flag("--dry-run", dry_run, "Only show the statements")
      .Examples({"dbserver prepare shop --dry-run", "dbserver prepare shop"});
  add("release", "Undo prepare", [&](const Config& config) { return ReleaseSource(config, source, dry_run); })
      .Flag("--dry-run", dry_run, "Only show the statements")
      .Examples({"dbserver release shop"});
  add("reset", "Start anew after a lost slot or a restore: release, then prepare. Clients must clone again",
      [&](const Config& config) { return ResetSource(config, source); })
      .Examples({"dbserver reset shop"});
  program.Add("run", "Capture and serve, in the foreground. A director does this by itself", dbe::RunHost)
      .Examples({"dbserver run --config host.toml"});
  add("close", "Close the audit file after all that is committed, and print its number", [&](const Config& config) {
    return CloseAuditFile(config, source);
  }).Examples({"dbenterprise cache shop \"$(dbserver close shop)\""});
  add("info", "List the audit files and who holds them",
      [&](const Config& config) { return ShowAuditInfo(config, source, json); })
      .Flag("--json", json, "For scripts")
      .Examples({"dbserver info shop"});
  add("remove", "Remove closed audit files that no named reader needs",
      [&](const Config& config) { return RemoveAuditFiles(config, source, afn); })
      .Option("AFN", afn, "The last file to remove; default: as many as can be")
      .Examples({"dbserver remove shop", "dbserver remove shop 12"});
  add("notify", "Tell the directors in `notify` of the newest closed audit file", [&](const Config& config) {
    return NotifyDirectors(config, source);
  }).Examples({"dbserver notify shop"});
  return program.Run(argc, argv);
}

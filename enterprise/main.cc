#include "cli/program.h"
#include "enterprise/commands.h"

namespace {

using dbe::Config;

struct MovingOptions {
  dbe::MirrorOptions mirror;
  dbe::ExportOptions exported;
  dbe::CopyOptions copy;
};

void AddMovingCommands(dbe::Program& program, MovingOptions& options) {
  program
      .Add("mirror", "Keep byte-identical copies of a host's audit files",
           [&](const Config& config) { return RunMirror(config, options.mirror); })
      .Required("SOURCE", options.mirror.source, "A base source whose upstream is a host, or a host source")
      .Required("--to", options.mirror.to, "The mirror's folder")
      .OtherWords(options.mirror.words,
                  "After SOURCE: [START [[-] END | +]]. Without an END, it follows the host until it is stopped.")
      .Flag("--once", options.mirror.once, "End when all that the database had committed is copied")
      .Flag("--verify", options.mirror.verify, "First read all closed files, and fetch again those that are damaged")
      .Flag("--extract", options.mirror.extract, "Also take an extract, for clients to clone from")
      .Examples(
          {"dbenterprise mirror shop --to /backup/shop --extract", "dbenterprise mirror shop --to /backup/shop 3-5"});
  program
      .Add("export", "Join a range of audit into one file that dbclient reads with no server",
           [&](const Config& config) { return RunExport(config, options.exported); })
      .Required("SOURCE", options.exported.source, "A base, local or host source")
      .Required("--to", options.exported.to, "The file to make")
      .OtherWords(options.exported.words,
                  "After SOURCE: [START [[-] END | +]]. With no range, all that is kept, or all after the extract.")
      .Flag("--extract", options.exported.extract, "Include an extract, for a new replica")
      .Examples(
          {"dbenterprise export west --extract --to west.export", "dbenterprise export shop 3-5 --to week.export"});
  dbe::RecordOptions& records = options.copy.records;
  program
      .Add("copy", "Copy a file or a folder to or from a host's share",
           [&](const Config& config) { return RunCopy(config, options.copy); })
      .Required("FROM", options.copy.from, "A path, or SOURCE:SHARE/PATH on the host")
      .Required("TO", options.copy.to, "The other. With a / at its end, the copy goes into it")
      .Flag("--text", options.copy.text,
            "Convert between the host's records and lines of UTF-8 here; the next three imply it")
      .Option("--encoding", records.encoding, "The host's. Default: cp037", "NAME")
      .Option("--record-format", records.record_format, "The host's. Default: lines, or fixed with a length",
              "fixed|rdw|bdw|lines")
      .Option("--record-length", records.record_length, "In bytes")
      .Examples(
          {"dbenterprise copy shop:unloads/2026 .", "dbenterprise copy job.txt shop:inbox/JOB --record-length 80"});
}

void AddControls(dbe::Program& program, bool& now) {
  program
      .AddControl("console", "Print a link that signs in to the web console; it works for ten minutes",
                  dbe::PrintConsoleLink)
      .Examples({"dbenterprise console"});
  program
      .AddControl("pause", "Hold caching and serving at the next quiet point",
                  [&](const Config& config) { return Pause(config, now); })
      .Flag("--now", now, "Even inside a transaction")
      .Examples({"dbenterprise pause"});
  program.AddControl("resume", "Go on after pause", dbe::Resume).Examples({"dbenterprise resume"});
  program
      .AddControl("quit", "Stop the director and any caching at the next quiet point",
                  [&](const Config& config) { return Quit(config, now); })
      .Flag("--now", now, "Even inside a transaction; nothing is lost")
      .Examples({"dbenterprise quit", "dbenterprise quit --now"});
}

}  // namespace

int main(int argc, char** argv) {
  dbe::Program program("dbenterprise",
                       "The enterprise server: caches a host's audit, whole and filtered for each audience.",
                       {"dbenterprise init sqlite:shop.db", "dbenterprise check", "dbenterprise status"});
  dbe::InitOptions init;
  dbe::CacheOptions cache;
  std::string source;
  std::string name;
  bool json = false;
  bool now = false;

  program.Add("init", "Write a working configuration", [&] { return WriteConfig(program.config_file(), init); })
      .Option("DATABASE", init.database, "postgresql://USER@HOST/DATABASE, sqlite:FILE or files:DIR")
      .Option("--name", init.name, "Default: the database's name", "SOURCE")
      .Flag("--host-only", init.host_only, "For the database's machine, of two")
      .Option("--upstream", init.upstream, "For the other machine: where the host listens", "ADDRESS")
      .Flag("--tls", init.tls, "Make certificates in tls/, and use them")
      .Option("--tls-name", init.tls_names, "Another name or address by which clients reach this machine", "NAME")
      .Examples({"dbenterprise init sqlite:shop.db", "dbenterprise init postgresql://app@localhost/shop --host-only",
                 "dbenterprise init --upstream db1:5000 --name shop"});
  program.Add("check", "Check the configuration, databases, upstreams, filters and disk space", dbe::CheckSetup)
      .Examples({"dbenterprise check --config next.toml"});
  program
      .Add("cache", "Cache a source's audit, and its local sources in the same pass",
           [&](const Config& config) { return RunCacheCommand(config, cache); })
      .Required("SOURCE", cache.source, "A [source.SOURCE] that has a cache table")
      .OtherWords(cache.words,
                  "After SOURCE: [password [=] PW] [START [[-] END | +]]. With no range, it resumes from LastAFN.txt.")
      .Flag("--extract", cache.extract, "Also take an extract, for clients to clone from")
      .Examples({"dbenterprise cache shop", "dbenterprise cache shop 3-5",
                 "dbenterprise cache shop password env:SHOP_KEY 3+"});
  program
      .AddControl("status", "Show the processes, caches, readers and clients",
                  [&](const Config& config) { return ShowStatus(config, json); })
      .Flag("--json", json, "For scripts")
      .Examples({"dbenterprise status", "dbenterprise status --json"});
  program
      .AddControl("scrub", "Check every file of a source, and fetch again what is damaged",
                  [&](const Config& config) { return Scrub(config, source, /*suspects_only=*/false); })
      .Required("SOURCE", source, "A cached source, whose local sources are checked too, or a host source")
      .Examples({"dbenterprise scrub shop"});
  program.Add("mender", "", [&](const Config& config) { return Scrub(config, source, /*suspects_only=*/true); })
      .Required("SOURCE", source, "")
      .Hidden();
  MovingOptions moving;
  AddMovingCommands(program, moving);
  program.Add("dump", "Print an audit file or an extract as JSON lines", [&] { return dbe::DumpFile(name); })
      .Required("FILE", name, "An .audit or .extract file")
      .Examples({"dbenterprise dump data/cache/shop/00000001.audit"});
  program
      .AddControl("forget", "Stop holding audit files for a named reader",
                  [&](const Config& config) { return ForgetReader(config, source, name); })
      .Required("SOURCE", source, "The source that status lists it under")
      .Required("READER", name, "Its name")
      .Examples({"dbenterprise forget west reports"});
  AddControls(program, now);

  program.Add("worker", "", [&](const Config& config) { return RunWorker(config, name); })
      .Required("ROLE", name, "")
      .Hidden();
  program.Add("cacher", "", [&](const Config& config) { return KeepCaching(config, source); })
      .Required("SOURCE", source, "")
      .Hidden();
  return program.Run(argc, argv);
}

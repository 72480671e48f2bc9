#include "cli/program.h"
#include "enterprise/commands.h"

int main(int argc, char** argv) {
  using dbe::Config;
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
  program.Add("dump", "Print an audit file or an extract as JSON lines", [&] { return dbe::DumpFile(name); })
      .Required("FILE", name, "An .audit or .extract file")
      .Examples({"dbenterprise dump data/cache/shop/00000001.audit"});
  program
      .AddControl("forget", "Stop holding audit files for a named reader",
                  [&](const Config& config) { return ForgetReader(config, source, name); })
      .Required("SOURCE", source, "The source that status lists it under")
      .Required("READER", name, "Its name")
      .Examples({"dbenterprise forget west reports"});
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

  program.Add("worker", "", [&](const Config& config) { return RunWorker(config, name); })
      .Required("ROLE", name, "")
      .Hidden();
  program.Add("cacher", "", [&](const Config& config) { return KeepCaching(config, source); })
      .Required("SOURCE", source, "")
      .Hidden();
  return program.Run(argc, argv);
}

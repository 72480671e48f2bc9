#include "cli/program.h"
#include "client/commands.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/export_file.h"
#include "rpc/local_server.h"

namespace dbe {
namespace {

struct ServerFlags {
  std::string server;
  std::string key;
  std::string ca;
  std::string certificate;
  std::string certificate_key;
  std::string file;
};

StatusOr<RemoteAddress> AddressFor(const ServerFlags& flags, const Program& program) {
  RemoteAddress address = {
      .key = Secret(flags.key.empty() ? Environment("DBENTERPRISE_KEY").value_or("") : flags.key, ".")};
  if (!flags.ca.empty()) address.ca = flags.ca;
  if (!flags.certificate.empty())
    address.identity = {flags.certificate, flags.certificate_key.empty() ? flags.certificate : flags.certificate_key};
  const StatusOr<Config> config = program.Load();
  if (flags.server.empty()) {
    DBE_TRY(config.status());
    address.endpoint = (config->sources.empty() && config->host ? config->host->listen : config->director.listen)
                           .endpoint.ForDialing();
  } else {
    const StatusOr<Endpoint> endpoint = Endpoint::Parse(flags.server);
    DBE_TRY(Within("--server", endpoint.status()));
    address.endpoint = *endpoint;
    if (!config.ok() && !program.config_was_given()) return address;
    DBE_TRY(config.status());
  }
  return WithOwnerAccess(*config, address);
}

// All that a file has is there already, so reading it always ends.
Status ReadExport(const ServerFlags& flags, FollowFlags& follow, absl::FunctionRef<Status(Remote&)> action) {
  if (!flags.server.empty()) return Invalid("give --file or --server, not both");
  StopOnSignals();  // Before gRPC starts its threads.
  std::string name;
  DBE_ASSIGN(const SourcePtr source, OpenExport(flags.file, name));
  if (!follow.source.empty() && Lower(follow.source) != name)
    return Invalid("{} is an export of {}, not of {}", flags.file, name, follow.source);
  follow.once = true;
  DBE_ASSIGN(const SubscriptionOptions options, follow.Check());
  const Location end = source->Describe()->end.location;
  if (options.until && options.until->IsPast(end)) return Refused("{} ends at {}, before --until", flags.file, end);
  return ServeLocally(name, source, action);
}

void AddServerFlags(Command command, ServerFlags& server) {
  command.Option("--server", server.server, "Default: the configuration's director", "HOST:PORT")
      .Option("--file", server.file, "Read this export instead of a server", "FILE")
      .Option("--key", server.key,
              "The source's key, env:NAME or file:PATH. Default: $DBENTERPRISE_KEY, then the owner token", "KEY")
      .Option("--ca", server.ca, "Use TLS, trusting this certificate", "FILE")
      .Option("--certificate", server.certificate, "For a server that wants one from its clients", "FILE")
      .Option("--certificate-key", server.certificate_key, "Its private key, unless that is in the same file", "FILE");
}

void AddFollowFlags(Command command, FollowFlags& flags) {
  command.Required("SOURCE", flags.source, "What to read")
      .Flag("--once", flags.once, "End when all that the database had committed is delivered")
      .Option("--until", flags.until, "End after this audit file, or at this location or commit time",
              "AFN|LOCATION|TIME")
      .Option("--name", flags.name, "The server keeps audit until a named reader has committed it", "NAME")
      .Option("--checkpoint-updates", flags.updates, "Ask for a checkpoint after this many updates; 0 is off")
      .Option("--checkpoint-transactions", flags.transactions, "... or transactions")
      .Option("--checkpoint-audit-blocks", flags.audit_blocks, "... or audit blocks")
      .Option("--checkpoint-seconds", flags.seconds, "... or seconds")
      .Flag("--checkpoint-every-quiet-point", flags.every_quiet_point, "... or every transaction; =false turns it off")
      .Flag("--checkpoint-long-transactions", flags.long_transactions,
            "Allow checkpoints inside long transactions; =false forbids them");
}

Command AddTargetFlags(Command command, TargetFlags& flags) {
  return command
      .Required("--to", flags.to,
                "sqlite:FILE, postgresql://USER@HOST/DATABASE, csv:DIR, jsonl:DIR or kafka://BROKERS; or env:NAME")
      .Flag("--take-over", flags.take_over, "Replace the rows of tables that exist already")
      .Flag("--audit-columns", flags.audit_columns, "Add _update_type, _audit_time and _location to each table")
      .Flag("--history", flags.history, "The same, and keep every version of each row")
      .Flag("--raw-csv", flags.raw_csv, "Do not guard cells that a spreadsheet would run as formulas");
}

Command AddTwoWayFlags(Command command, SyncFlags& flags, ServerFlags& own) {
  return command.Flag("--two-way", flags.two_way, "The target takes writes too, and a sync runs in the other direction")
      .Option("--conflicts", flags.conflicts, "Which write wins. Default: later", "later|source|target|stop")
      .Option("--ignore-origin", flags.ignored_writers, "A writer whose changes are not to travel", "NAME")
      .Option("--keep-revisions", flags.keep_revisions, "Default: 7d", "TIME")
      .Option("--own-source", flags.own_source, "The source that captures the target. Default: found by its lineage",
              "SOURCE")
      .Option("--own-server", own.server, "Where that is served. Default: the configuration's director, or --server",
              "HOST:PORT")
      .Option("--own-key", own.key, "Its key", "KEY")
      .Option("--own-ca", own.ca, "Its server's CA", "FILE");
}

Status SyncEitherWay(Remote& remote, const Program& program, const ServerFlags& server, ServerFlags own,
                     const FollowFlags& follow, const TargetFlags& target, const SyncFlags& sync) {
  if (!sync.two_way) {
    const bool has_two_way_flags =
        !(sync.conflicts + sync.keep_revisions + sync.own_source + own.server + own.key + own.ca).empty() ||
        !sync.ignored_writers.empty();
    return has_two_way_flags ? Invalid("those options need --two-way") : Sync(remote, follow, target, sync);
  }
  if (!server.file.empty()) return Invalid("--two-way cannot read an export");
  if (own.server.empty() && !program.Load().ok()) std::tie(own.server, own.ca) = std::tie(server.server, server.ca);
  if (!own.ca.empty())
    std::tie(own.certificate, own.certificate_key) = std::tie(server.certificate, server.certificate_key);
  DBE_ASSIGN(RemoteAddress address, AddressFor(own, program));
  Remote own_server(std::move(address));
  return SyncTwoWay(remote, own_server, follow, target, sync);
}

void AddRevisions(Program& program, FollowFlags& follow, TargetFlags& target, std::string& kind) {
  program
      .Add("revisions", "Print a two-way sync's revision log as JSON lines",
           [&] { return ListRevisions(follow.source, target.to, kind); })
      .Required("SOURCE", follow.source, "As in the sync")
      .Required("--to", target.to, "The same")
      .Option("--kind", kind, "Default: all but echo", "conflict|difference|echo|ignored|loopback")
      .Examples({"dbclient revisions old --to postgresql://app@new/shop --kind conflict"});
}

int Main(int argc, char** argv) {
  Program program("dbclient", "Reads a source from a director or a host.",
                  {"dbclient sources", "dbclient sync shop --to sqlite:replica.db",
                   "dbclient --server db1:8099 --key env:WEST_KEY tail west"});
  ServerFlags server;
  ServerFlags own_server;
  std::string kind;
  FollowFlags follow;
  TailFlags tail;
  SyncFlags sync;
  TargetFlags target;
  bool repair = false;
  bool json = false;
  AddServerFlags(program.common(), server);
  const auto add = [&](const std::string& name, const std::string& summary, std::function<Status(Remote&)> action) {
    return program.Add(name, summary, [&, action = std::move(action)]() -> Status {
      if (tail.from.empty()) tail.from = server.file.empty() ? "latest" : "earliest";
      if (!server.file.empty()) return ReadExport(server, follow, action);
      DBE_ASSIGN(RemoteAddress address, AddressFor(server, program));
      Remote remote(std::move(address));
      return action(remote);
    });
  };

  add("sources", "List the sources that the key opens", [&](Remote& remote) { return ListSources(remote, json); })
      .Flag("--json", json, "For scripts")
      .Examples({"dbclient sources"});
  add("describe", "Show a source's data sets and the range of its audit",
      [&](Remote& remote) { return DescribeSource(remote, follow.source, json); })
      .Required("SOURCE", follow.source, "What to describe")
      .Flag("--json", json, "For scripts")
      .Examples({"dbclient describe west"});
  AddFollowFlags(
      add("tail", "Print a source's updates as JSON lines", [&](Remote& remote) { return Tail(remote, follow, tail); })
          .Option("--from", tail.from, "Default: latest; in an export, earliest", "latest|earliest|clone|LOCATION")
          .Option("--format", tail.format, "Default: json. count decodes every value and prints the number of updates",
                  "json|debezium|count")
          .Flag("--checkpoints", tail.checkpoints, "Also print start and checkpoint lines")
          .Examples({"dbclient tail west", "dbclient tail shop --from earliest --once --format count",
                     "dbclient tail west --from 3:121:5 --checkpoints"}),
      follow);
  const Command sync_command =
      add("sync", "Clone a source if need be, then keep the replica in step, exactly once",
          [&](Remote& remote) { return SyncEitherWay(remote, program, server, own_server, follow, target, sync); });
  AddFollowFlags(AddTwoWayFlags(AddTargetFlags(sync_command, target), sync, own_server)
                     .Flag("--clone", sync.clone, "Clone all again, from the database. With --two-way, only compare")
                     .Option("--clone-table", sync.clone_tables,
                             "Clone this data set again while the others keep tracking", "DATASET")
                     .Examples({"dbclient sync west --to sqlite:west.db",
                                "dbclient sync shop --to postgresql://app@replica/shop --until 12",
                                "dbclient sync shop --to kafka://broker:9092"}),
                 follow);
  AddTargetFlags(add("snapshot", "Write consistent plain tables, and the location that sync can go on from",
                     [&](Remote& remote) {
                       const StatusOr<Config> config = program.Load();
                       return TakeSnapshot(
                           remote, config.ok() && server.server.empty() && server.file.empty() ? &*config : nullptr,
                           follow, target);
                     }),
                 target)
      .Required("SOURCE", follow.source, "What to read")
      .Option("--name", follow.name, "Have the server keep the audit after it, for a sync of this name", "NAME")
      .Examples({"dbclient snapshot shop --to csv:tables"});
  add("verify", "Compare a replica with a fresh read of the database",
      [&](Remote& remote) { return Verify(remote, follow.source, target, repair); })
      .Required("SOURCE", follow.source, "What the replica was made from")
      .Required("--to", target.to, "sqlite:FILE or postgresql://USER@HOST/DATABASE")
      .Flag("--repair", repair, "Mend the tables that differ")
      .Examples({"dbclient verify west --to sqlite:west.db", "dbclient verify west --to sqlite:west.db --repair"});
  AddRevisions(program, follow, target, kind);
  program.Add("keep", "", [&](const Config& config) { return KeepSyncing(config, follow.name); })
      .Required("NAME", follow.name, "")
      .Hidden();
  return program.Run(argc, argv);
}

}  // namespace
}  // namespace dbe

int main(int argc, char** argv) { return dbe::Main(argc, argv); }

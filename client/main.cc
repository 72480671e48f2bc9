#include "cli/program.h"
#include "client/commands.h"
#include "platform/system.h"

namespace dbe {
namespace {

struct ServerFlags {
  std::string server;
  std::string key;
  std::string ca;
};

StatusOr<RemoteAddress> AddressFor(const ServerFlags& flags, const Program& program) {
  RemoteAddress address = {
      .key = Secret(flags.key.empty() ? Environment("DBENTERPRISE_KEY").value_or("") : flags.key, ".")};
  if (!flags.ca.empty()) address.ca = flags.ca;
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

int Main(int argc, char** argv) {
  Program program("dbclient", "Reads a source from a director or a host.",
                  {"dbclient sources", "dbclient sync shop --to sqlite:replica.db",
                   "dbclient --server db1:8099 --key env:WEST_KEY tail west"});
  ServerFlags server;
  FollowFlags follow;
  TailFlags tail;
  SyncFlags sync;
  bool json = false;
  program.common()
      .Option("--server", server.server, "Default: the configuration's director", "HOST:PORT")
      .Option("--key", server.key,
              "The source's key, env:NAME or file:PATH. Default: $DBENTERPRISE_KEY, then the owner token", "KEY")
      .Option("--ca", server.ca, "Use TLS, trusting this certificate", "FILE");
  const auto add = [&](const std::string& name, const std::string& summary, std::function<Status(Remote&)> action) {
    return program.Add(name, summary, [&, action = std::move(action)]() -> Status {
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
          .Option("--from", tail.from, "Default: latest", "latest|earliest|clone|LOCATION")
          .Option("--format", tail.format, "Default: json. count decodes every value and prints the number of updates",
                  "json|count")
          .Flag("--checkpoints", tail.checkpoints, "Also print start and checkpoint lines")
          .Examples({"dbclient tail west", "dbclient tail shop --from earliest --once --format count",
                     "dbclient tail west --from 3:121:5 --checkpoints"}),
      follow);
  AddFollowFlags(
      add("sync", "Clone a source if need be, then keep the replica in step, exactly once",
          [&](Remote& remote) { return Sync(remote, follow, sync); })
          .Required("--to", sync.to, "sqlite:FILE")
          .Flag("--clone", sync.clone, "Clone again, even though the target has a position")
          .Examples({"dbclient sync west --to sqlite:west.db", "dbclient sync shop --to sqlite:nightly.db --until 12"}),
      follow);
  return program.Run(argc, argv);
}

}  // namespace
}  // namespace dbe

int main(int argc, char** argv) { return dbe::Main(argc, argv); }

// dbenterprise status.
#include "cli/output.h"
#include "enterprise/commands.h"
#include "enterprise/overview.h"
#include "platform/text.h"

namespace dbe {
namespace {

void PrintSource(const SourceStatus& source) {
  PrintLine("  {}{}: {}{}", source.name, source.base.empty() ? "" : " (from " + source.base + ")", source.state,
            source.trail ? "; " + source.trail->Summary() : "");
  if (!source.fault.empty()) PrintLine("    {}", source.fault);
  if (source.lag && source.lag->age >= absl::Seconds(1))
    PrintLine("    {} s behind", absl::ToInt64Seconds(source.lag->age));
  if (!source.reads_by.empty()) PrintLine("    reads its upstream by {}", source.reads_by);
  if (source.held_log_bytes) PrintLine("    the database holds back {} of log", FormatBytes(*source.held_log_bytes));
  if (source.trail) source.trail->PrintReaders("    ");
  std::vector<std::vector<std::string>> rows;
  for (const pb::ProcessReport::Client& client : source.clients) {
    rows.push_back({"client " + (client.reader().empty() ? client.address() : client.reader()),
                    "at " + Location::From(client.location()).ToString(), client.state(),
                    "from the " + client.served_from()});
  }
  PrintTable(rows, "    ");
}

void PrintText(const Config& config, const Overview& overview) {
  const auto state = [&](const std::string& role, const ListenConfig& listen) {
    const auto process = overview.processes.find(role);
    return process == overview.processes.end()
               ? "not running"
               : fmt::format("running on {}, process {}", listen.endpoint.ToString(), process->second.process_id());
  };
  if (config.host) PrintLine("host: {}", state("host", config.host->listen));
  for (const SourceStatus& source : overview.hosted) PrintSource(source);
  if (config.sources.empty()) return;
  PrintLine("director: {}{}", state("director", config.director.listen),
            overview.paused ? "; paused until `dbenterprise resume`" : "");
  if (!overview.director_fault.empty()) PrintLine("  {}", overview.director_fault);
  for (const SourceStatus& source : overview.sources) PrintSource(source);
  for (const SyncStatus& sync : overview.syncs)
    PrintLine("  sync {} of {}: {}{}{}", sync.name, sync.source, sync.state, sync.fault.empty() ? "" : "; ",
              sync.fault);
}

}  // namespace

Status ShowStatus(const Config& config, bool json) {
  DBE_ASSIGN(const Overview overview, Overview::Gather(config));
  if (!json) {
    PrintText(config, overview);
    return Ok();
  }
  JsonLines out;
  out.Object([&] { overview.Members(out); });
  out.EndLine();
  return WriteOutput(out.text());
}

}  // namespace dbe

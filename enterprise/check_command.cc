// dbenterprise check.
#include <algorithm>
#include <set>

#include "cache/offload.h"
#include "cli/output.h"
#include "config/run_folder.h"
#include "enterprise/commands.h"
#include "enterprise/source_stacks.h"
#include "host/capture_loop.h"
#include "host/table_choice.h"
#include "host/trail_source.h"
#include "platform/text.h"
#include "rpc/filtered_source.h"
#include "rpc/tls.h"

namespace dbe {
namespace {

constexpr uint64_t kLeastFreeBytes = 256 << 20;

class Checker {
 public:
  explicit Checker(const Config& config) : config_(config) {}

  Status Run() {
    Tell("configuration", config_.file.string());
    if (config_.director.listen.tls) Tell("director", CheckTls(config_.director.listen), "tls");
    if (config_.host) {
      if (config_.host->listen.tls) Tell("host", CheckTls(config_.host->listen), "tls");
      for (const auto& [name, source] : config_.host->sources) {
        const StatusOr<std::string> finding = CheckDatabase(source);
        if (!finding.ok()) failed_hosted_.insert(name);
        Tell("host source " + name, finding);
      }
    }
    for (const auto& [name, source] : config_.sources) {
      if (!source.is_local()) Tell("source " + name, CheckUpstream(source));
    }
    for (const auto& [name, source] : config_.sources) {
      if (source.is_local()) Tell("source " + name, CheckFilter(source));
    }
    CheckProcesses();
    std::set<Path> folders = {config_.data_directory};
    for (const auto& [name, source] : config_.sources) {
      if (source.cache && source.cache->folder.parent_path() != config_.data_directory / "cache")
        folders.insert(source.cache->folder.parent_path());
      // A director that runs has reported this.
      if (!source.cache || RunFolder(config_).IsRunning("director")) continue;
      const Status offload = CheckOffloadFolders(TrailFolder(source.cache->folder), source.cache->retention.offload);
      if (!offload.ok()) Tell("source " + name, offload);
    }
    for (const Path& folder : folders) Tell("disk", CheckDisk(folder));
    return problems_ == 0 ? Ok() : Error(worst_, "found {}", Count(problems_, "problem"));
  }

 private:
  struct Offer {
    LayoutList layouts;
    bool before_images = true;
  };

  void Tell(const std::string& subject, const StatusOr<std::string>& finding) {
    PrintLine("{:<7} {}: {}", finding.ok() ? "ok" : "PROBLEM", subject,
              finding.ok() ? *finding : Message(finding.status()));
    if (finding.ok()) return;
    ++problems_;
    if (absl::IsInvalidArgument(finding.status())) worst_ = StatusCode::kInvalidArgument;
  }

  void Tell(const std::string& subject, const Status& status, const std::string& good) {
    Tell(subject, status.ok() ? StatusOr<std::string>(good) : status);
  }

  void CheckProcesses() {
    const RunFolder run(config_);
    for (const auto& [role, report] : run.Reports().value_or(std::map<std::string, pb::ProcessReport>())) {
      for (const pb::ProcessReport::Fault& fault : report.faults()) {
        if (!run.IsRunning(role) || (role == "host" && failed_hosted_.contains(fault.source()))) continue;
        Tell(fault.source().empty() ? role : role + ", " + fault.source(),
             role == "host" && fault.passing() ? Ok() : Refused("{}", fault.message()), fault.message());
      }
    }
    for (const auto& [role, listen] :
         {std::pair("director", config_.sources.empty() ? nullptr : &config_.director.listen),
          std::pair("host", config_.host ? &config_.host->listen : nullptr)}) {
      const Status status = listen == nullptr || run.IsRunning(role) ? Ok() : Listener::Bind(listen->endpoint).status();
      if (!status.ok()) Tell(role, status);
    }
  }

  StatusOr<std::string> CheckDatabase(const HostSourceConfig& source) {
    DBE_TRY(source.access.key.RevealKey().status());
    DBE_TRY(CheckOffloadFolders(TrailFolder(source.folder), source.retention.offload));
    if (source.is_mirror) {
      DBE_ASSIGN(hosted_[source.name], FilteredSource::Wrap(std::make_shared<TrailSource>(source), source.filter)
                                           ->Layouts(Source::Freshness::kCached));
      return fmt::format("{} is a mirror, with {}", source.folder.string(),
                         Count(hosted_[source.name].size(), "data set"));
    }
    DBE_ASSIGN(const std::unique_ptr<Engine> engine, MakeEngine(config_, source));
    DBE_ASSIGN(const std::vector<Table> tables, engine->Tables());
    LayoutList layouts;
    for (const Table& table : tables) layouts.push_back(Share(table.layout));
    DBE_ASSIGN(layouts, source.filter->Project(layouts, /*base_has_before_images=*/true));
    hosted_[source.name] = layouts;
    DBE_TRY(TableChoice(source.tables).CheckNames(tables));
    DBE_ASSIGN(const std::optional<std::string> lineage, engine->PreparedLineage());
    if (!lineage) {
      DBE_TRY(engine->Prepare("", Engine::Action::kShow).status());
      return NotPrepared(source.name);
    }
    const StatusOr<Position> earliest = TrailFolder(source.folder).Earliest();
    if (absl::IsUnavailable(earliest.status())) return earliest.status();
    if (earliest.value_or(Position()).identity.lineage != *lineage || lineage->empty()) {
      return Gap(source.name, "the database's capture setup is incomplete, or does not belong to this audit");
    }
    return fmt::format("{} is prepared, with {}", engine->DescribeDatabase(), Count(layouts.size(), "data set"));
  }

  StatusOr<std::string> CheckUpstream(const SourceConfig& source) {
    DBE_TRY(source.access.key.RevealKey().status());
    DBE_TRY(source.upstream.key.RevealKey().status());
    const bool own = HasOwnUpstream(config_, source);
    if (own) {
      DBE_TRY(config_.FindHostSource(source.upstream.source).status());
      if (hosted_.contains(source.upstream.source)) offers_[source.name] = {hosted_[source.upstream.source]};
      if (!RunFolder(config_).IsRunning("host")) return "its host is not running now; `dbdirector run` starts it";
    }
    DBE_ASSIGN(const SourcePtr upstream, MakeUpstream(config_, source));
    DBE_ASSIGN(const SourceFacts facts, upstream->Describe());
    DBE_ASSIGN(const LayoutList layouts, upstream->Layouts(Source::Freshness::kLatest));
    offers_.try_emplace(source.name, Offer{layouts, facts.before_images});
    DBE_ASSIGN(const Position earliest, upstream->Earliest());
    const auto tip = source.cache ? TrailFolder(source.cache->folder).ReadTip().value_or(std::nullopt) : std::nullopt;
    if (tip && tip->end.identity.lineage != earliest.identity.lineage &&
        source.cache->start != CacheConfig::Start::kDirector)
      return Refused("its cache is from before capture was set up anew; run `dbenterprise cache {}`", source.name);
    if (tip && tip->end.identity == earliest.identity && tip->end.location < earliest.location) {
      return Refused("the cache ends at {}, and upstream's audit begins at {}; remove {} to start there",
                     tip->end.location, earliest.location, source.cache->folder.string());
    }
    return fmt::format("{} answers, with {} and audit up to {}", source.upstream.endpoint.ToString(),
                       Count(layouts.size(), "data set"), facts.end.location);
  }

  StatusOr<std::string> CheckFilter(const SourceConfig& source) {
    DBE_TRY(source.access.key.RevealKey().status());
    const auto base = offers_.find(source.base);
    if (base == offers_.end())
      return "its filter parses; its tables and columns cannot be checked until its base's problem is mended";
    DBE_ASSIGN(const LayoutList layouts, source.filter->Project(base->second.layouts, base->second.before_images));
    return fmt::format("{}, and gives {}{}",
                       source.filter->rules().selects.empty() ? "it has no filter" : "its filter fits",
                       Count(layouts.size(), "data set"), OthersWithKeyOf(source));
  }

  std::string OthersWithKeyOf(const SourceConfig& source) const {
    const auto keys_of = [](const SourceConfig& each) {
      return each.access.key.RevealKeys().value_or(std::vector<std::string>());
    };
    const std::vector<std::string> own = keys_of(source);
    std::string others;
    for (const auto& [name, other] : config_.sources) {
      if (name != source.name && std::ranges::find_first_of(own, keys_of(other)) != own.end())
        others += (others.empty() ? "; its key also opens " : ", ") + name;
    }
    return others;
  }

  static StatusOr<std::string> CheckDisk(const Path& folder) {
    DBE_ASSIGN(const uint64_t free, FreeBytes(folder));
    if (free < kLeastFreeBytes)
      return Refused("only {} is free for {}; make room, or set `max_size`", FormatBytes(free), folder.string());
    return fmt::format("{} free for {}", FormatBytes(free), folder.string());
  }

  const Config& config_;
  std::map<std::string, LayoutList> hosted_;  // By host source.
  std::map<std::string, Offer> offers_;       // By base source.
  std::set<std::string> failed_hosted_;       // The host's own report would repeat their problem.
  size_t problems_ = 0;
  StatusCode worst_ = StatusCode::kFailedPrecondition;
};

}  // namespace

Status CheckSetup(const Config& config) { return Checker(config).Run(); }

}  // namespace dbe

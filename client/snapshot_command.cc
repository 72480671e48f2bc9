// dbclient snapshot.

#include "client/cloner.h"
#include "client/commands.h"
#include "host/extractor.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/filtered_extract.h"

namespace dbe {
namespace {

// The host source behind `name`, if this configuration has it and it has never been prepared.
const HostSourceConfig* UnpreparedHostSource(const Config& config, const std::string& name, FilterPtr& local_filter) {
  std::string hosted = name;
  if (const SourceConfig* source = config.FindSource(name).value_or(nullptr)) {
    local_filter = source->filter;
    const UpstreamConfig& upstream = (source->is_local() ? config.sources.at(source->base) : *source).upstream;
    if (!config.host || upstream.endpoint.ForDialing() != config.host->listen.endpoint.ForDialing()) return nullptr;
    hosted = upstream.source;
  }
  const HostSourceConfig* source = config.FindHostSource(hosted).value_or(nullptr);
  return source != nullptr && !TrailFolder(source->folder).Earliest().ok() ? source : nullptr;
}

StatusOr<Position> ReadDirectly(const Config& config, const HostSourceConfig& source, const FilterPtr& local_filter,
                                const std::stop_token& stop, Stager& stager) {
  DBE_ASSIGN(const std::unique_ptr<Engine> engine, MakeEngine(config, source));
  DBE_ASSIGN(const Extraction extraction, engine->OpenPlainExtraction());
  CloneSink sink(stager);
  const FilterPtr filter = local_filter ? local_filter : std::make_shared<Filter>(Filter::Rules());
  LookupValues lookups(*filter);
  const auto send = [&](ExtractSink& to) {
    const LookupValues none(*source.filter);
    FilteredExtract hosted(source.filter, /*whole=*/true, none, to);
    return SendExtraction(extraction, [&] { return stop.stop_requested(); }, hosted);
  };
  if (filter->has_lookups()) DBE_TRY(send(lookups));
  FilteredExtract local(filter, /*whole=*/true, lookups, sink);
  DBE_TRY(send(local));
  DBE_TRY(stager.Commit(sink.position()));
  return sink.position();
}

}  // namespace

Status TakeSnapshot(Remote& remote, const Config* config, const FollowFlags& follow, const TargetFlags& target_flags) {
  DBE_ASSIGN(SubscriptionOptions options, follow.Check());
  options.patience = kUsualRetryPatience;
  const std::stop_token stop = StopOnSignals().get_token();
  DBE_ASSIGN(const std::unique_ptr<Target> target, target_flags.Open(options.source, /*plain=*/true));
  DBE_TRY(target->Lock());
  DBE_TRY(target_flags.CheckMode(*target, /*cloning_all=*/false));
  Annotator annotator(target_flags.mode());
  Stager stager(*target, annotator, options.source);
  FilterPtr local_filter;
  const HostSourceConfig* unprepared =
      config == nullptr ? nullptr : UnpreparedHostSource(*config, options.source, local_filter);
  // Only its capture objects tell the source's own database from another.
  if (unprepared != nullptr && target_flags.take_over) return Invalid("--take-over needs a source that is prepared");
  // Under read = "only", the newest extract may be old.
  if (unprepared == nullptr) stager.RefuseOlderExtracts();
  DBE_ASSIGN(const Position position,
             unprepared != nullptr ? ReadDirectly(*config, *unprepared, local_filter, stop, stager)
                                   : Subscription(remote, options, stop).Clone(stager, [](pb::ExtractRequest& request) {
                                       request.set_fresh(true);
                                     }));
  DBE_TRY(target->Lock());

  for (const auto& [name, state] : DataSetStates(target->datasets())) {
    if (state.has_staged_at() && Position::From(state.staged_at()) == position) {
      target->Adopt(name);
    } else {
      DBE_TRY(target->MarkDropped(name));
    }
  }
  DBE_TRY(target->Commit(position));
  PrintLine("{}: wrote {} in {}, {}", options.source, Count(stager.rows(), "row"), Count(stager.tables(), "table"),
            unprepared != nullptr ? "with no location, since the database is not prepared for capture"
                                  : "as of " + position.location.ToString());
  if (const StatusOr<pb::SourceInfo> info = unprepared == nullptr ? remote.Describe(options.source) : pb::SourceInfo();
      info.ok() && info->held_back() && Location::From(info->end()) > position.location) {
    LogWarning("the cache has later updates than that; `dbenterprise cache {} --extract` takes a new extract",
               options.source);
  }
  return Ok();
}

}  // namespace dbe

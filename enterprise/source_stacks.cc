#include "enterprise/source_stacks.h"

#include "config/run_folder.h"
#include "enterprise/cached_source.h"
#include "platform/text.h"
#include "rpc/filtered_source.h"
#include "rpc/remote_source.h"

namespace dbe {
namespace {

bool ReadsCache(const SourceConfig& source) { return source.cache && source.cache->read != CacheConfig::Read::kNever; }

SourcePtr WithCache(const SourceConfig& source, CachedSource::Role role, SourcePtr behind) {
  if (!ReadsCache(source)) return behind;
  return std::make_shared<CachedSource>(source.is_local() ? source.base : source.name, *source.cache, role,
                                        std::move(behind));
}

// Local sources are filtered before the images are dropped.
SourcePtr UnderLocals(const SourceConfig& base, const SourcePtr& upstream) {
  return WithCache(base,
                   base.filter->changes_nothing() ? CachedSource::Role::kBase : CachedSource::Role::kBaseWithoutFrames,
                   upstream);
}

}  // namespace

bool HasOwnUpstream(const Config& config, const SourceConfig& base) {
  return config.host && config.host->listen.endpoint.ForDialing() == base.upstream.endpoint.ForDialing();
}

StatusOr<std::shared_ptr<RemoteSource>> MakeUpstream(const Config& config, const SourceConfig& base,
                                                     const std::string& password) {
  const UpstreamConfig& upstream = base.upstream;
  DBE_ASSIGN(const RemoteAddress address,
             WithOwnerAccess(config,
                             {upstream.endpoint, password.empty() ? upstream.key : Secret(password, config.directory()),
                              upstream.ca, upstream.tls}));
  DBE_ASSIGN(const std::string server, RunFolder(config).ServerName());
  return std::make_shared<RemoteSource>(address, upstream.source, fmt::format("{}/{}/", server, base.name));
}

StatusOr<std::shared_ptr<RemoteSource>> ReachHost(const Config& config, const std::string& name) {
  const StatusOr<const SourceConfig*> served = config.FindSource(name);
  if (served.ok() && (*served)->is_local())
    return Invalid("{} is a local source; name its base, {}", (*served)->name, (*served)->base);
  if (served.ok()) return MakeUpstream(config, **served);
  if (!config.FindHostSource(name).ok()) return served.status();
  return MakeUpstream(config, {.name = Lower(name), .upstream = {config.host->listen.endpoint, Lower(name)}});
}

SourcePtr BehindCache(const Config& config, const SourceConfig& source, const SourcePtr& upstream) {
  if (!source.is_local()) return FilteredSource::Wrap(upstream, source.filter);
  return FilteredSource::Wrap(UnderLocals(config.sources.at(source.base), upstream), source.filter,
                              OwnReaderName(source.name) + " ");
}

SourcePtr StackOf(const Config& config, const SourceConfig& source, const SourcePtr& upstream) {
  return WithCache(source,
                   source.filter->has_lookups() ? CachedSource::Role::kLocalWithLookups
                   : source.is_local()          ? CachedSource::Role::kLocal
                                                : CachedSource::Role::kBase,
                   BehindCache(config, source, upstream));
}

Status SourceStacks::Configure(const Config& config) {
  SourceStacks next;
  const auto unchanged = [&](const SourceConfig& source) {
    return settings_.contains(source.name) && settings_[source.name] == source.settings;
  };
  const auto offer = [&](const SourceConfig& source, SourcePtr stack) {
    next.settings_[source.name] = source.settings;
    next.offerings_[source.name] =
        unchanged(source) ? offerings_[source.name]
                          : std::make_shared<Offering>(Offering{source.name, source.base, std::move(stack),
                                                                source.access, source.checkpoint, source.is_local()});
  };
  for (const auto& [name, base] : config.sources) {
    if (base.is_local()) continue;
    DBE_ASSIGN(next.upstreams_[name], unchanged(base) ? upstreams_[name] : MakeUpstream(config, base));
  }
  for (const auto& [name, source] : config.sources) {
    offer(source, StackOf(config, source, next.upstreams_[source.is_local() ? source.base : name]));
  }
  *this = std::move(next);
  return Ok();
}

}  // namespace dbe

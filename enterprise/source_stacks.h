#pragma once

#include <map>
#include <string>

#include "config/config.h"
#include "rpc/gate.h"
#include "rpc/remote_source.h"

namespace dbe {

// The upstream of a base source, under this installation's name. A `password` replaces its `upstream_key`.
StatusOr<std::shared_ptr<RemoteSource>> MakeUpstream(const Config& config, const SourceConfig& base,
                                                     const std::string& password = "");

// The host that a base source or a host source of this name has.
StatusOr<std::shared_ptr<RemoteSource>> ReachHost(const Config& config, const std::string& name);
// Whether this configuration starts the upstream itself.
bool HasOwnUpstream(const Config& config, const SourceConfig& base);

// What a source's cache holds a copy of, given its base's upstream.
SourcePtr BehindCache(const Config& config, const SourceConfig& source, const SourcePtr& upstream);

// The same with its cache in front: the source as it is served.
SourcePtr StackOf(const Config& config, const SourceConfig& source, const SourcePtr& upstream);

// Stacks each configured source from its caches, filter and upstream. Nothing connects yet.
class SourceStacks {
 public:
  // A source whose settings have not changed keeps its offering, and so its clients.
  Status Configure(const Config& config);
  const Offerings& offerings() const { return offerings_; }

 private:
  Offerings offerings_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, std::shared_ptr<RemoteSource>> upstreams_;  // By base source.
};

}  // namespace dbe

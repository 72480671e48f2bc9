#pragma once

#include <map>
#include <string>

#include "config/config.h"
#include "rpc/gate.h"

namespace dbe {

// The upstream of a base source, under this installation's name. A `password` replaces its `upstream_key`.
StatusOr<SourcePtr> MakeUpstream(const Config& config, const SourceConfig& base, const std::string& password = "");

// Whether this configuration starts the upstream itself.
bool HasOwnUpstream(const Config& config, const SourceConfig& base);

// What a source's cache holds a copy of, given its base's upstream.
SourcePtr BehindCache(const Config& config, const SourceConfig& source, const SourcePtr& upstream);

// Stacks each configured source from its caches, filter and upstream. Nothing connects yet.
class SourceStacks {
 public:
  // A source whose settings have not changed keeps its offering, and so its clients.
  Status Configure(const Config& config);
  const Offerings& offerings() const { return offerings_; }

 private:
  Offerings offerings_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, SourcePtr> upstreams_;  // By base source.
};

}  // namespace dbe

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

// Stacks each configured source from its caches, filter and upstream. Nothing connects yet.
class SourceStacks {
 public:
  // A source whose settings have not changed keeps its offering, and so its clients.
  Status Configure(const Config& config);
  const Offerings& offerings() const { return offerings_; }

 private:
  Offerings offerings_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, SourcePtr> under_locals_;  // What the local sources of each base are stacked on.
};

}  // namespace dbe

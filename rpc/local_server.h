// Serves one source within this process, so that a client reads it as it would any server.
#pragma once

#include "rpc/gate.h"
#include "rpc/remote.h"
#include "rpc/server.h"

namespace dbe {

inline Status ServeLocally(const std::string& name, SourcePtr source, absl::FunctionRef<Status(Remote&)> client) {
  const Secret token("local", {});  // Nothing listens, so it guards nothing.
  Gate gate(token, {}, Gate::Callers::kInProcess);
  gate.Offer({{name, std::make_shared<Offering>(Offering{.name = name, .source = std::move(source)})}});
  DBE_ASSIGN(const std::unique_ptr<Server> server, Server::Start({}, gate, {}));
  Remote remote({.key = token, .in_process = server->InProcessChannel()});
  return client(remote);
}

}  // namespace dbe

// Which sources a server offers, and who may open them.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "config/config.h"
#include "rpc/connections.h"
#include "rpc/source.h"

namespace grpc {
class ServerContext;
}

namespace dbe {

struct Offering {
  std::string name;
  std::string base;
  SourcePtr source;
  AccessConfig access;
  CheckpointConfig checkpoint;
  bool filtered = false;
  bool is_hosted = false;  // Its audit folder is this server's own.
};

using OfferingPtr = std::shared_ptr<const Offering>;
using Offerings = std::map<std::string, OfferingPtr>;

// The right to one call on a source. It counts against the limit of streams while it lives.
struct Pass {
  OfferingPtr offering;
  std::shared_ptr<const void> seat;
};

struct Caller {
  std::string key;
  Endpoint peer;
  bool owner = false;

  // In constant time.
  bool Presents(const Secret& secret) const;
  // Logs it.
  Status Refuse(const Status& refusal) const;
  // What the caller may be told of a source's failure. An error from under a filter may name what the filter hides,
  // so all but the owner get its code alone, and the log gets the rest.
  Status Outcome(const Offering& offering, const Status& status) const;
};

// Thread-safe.
class Gate {
 public:
  enum class Callers { kConnected, kInProcess };

  Gate(Secret owner_token, const LimitsConfig& limits, Callers callers = Callers::kConnected)
      : owner_token_(std::move(owner_token)), limits_(limits), callers_(callers), connections_(limits) {}

  Callers callers() const { return callers_; }

  Connections& connections() const { return connections_; }

  void Offer(Offerings offerings);
  bool StillOffers(const OfferingPtr& offering) const;

  Caller Identify(const grpc::ServerContext& context) const;
  // Only the owner can tell an unknown source from a wrong key.
  StatusOr<Pass> Open(const Caller& caller, const std::string& name) const;
  // Opens the source for one call, and gives `work`'s outcome as the caller may be told it.
  Status Serve(const grpc::ServerContext& context, const std::string& name,
               absl::FunctionRef<Status(const Offering&)> work) const;
  // False once its key has been withdrawn.
  bool StillOpens(const Caller& caller, const Offering& offering) const;
  std::vector<OfferingPtr> AllOpenTo(const Caller& caller) const;

 private:
  OfferingPtr Find(const std::string& name) const;

  StatusOr<Pass> Seat(const Caller& caller, OfferingPtr offering) const;

  const Secret owner_token_;
  const LimitsConfig limits_;
  const Callers callers_;
  mutable Connections connections_;
  mutable std::mutex mutex_;
  Offerings offerings_;  // Guarded by mutex_.
  // By source, shared with each of its passes. Guarded by mutex_.
  mutable std::map<std::string, std::shared_ptr<const void>> seats_;
};

}  // namespace dbe

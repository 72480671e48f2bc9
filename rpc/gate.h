// Which sources a server offers, and who may open them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "config/config.h"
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
};

using OfferingPtr = std::shared_ptr<const Offering>;
using Offerings = std::map<std::string, OfferingPtr>;

struct Caller {
  std::string key;
  std::string address;  // Without the port.
  bool owner = false;

  // In constant time.
  bool Presents(const Secret& secret) const;
  // What the caller may be told of a source's failure. An error from under a filter may name what the filter hides,
  // so all but the owner get its code alone, and the log gets the rest.
  Status Outcome(const Offering& offering, const Status& status) const;
};

// Thread-safe.
class Gate {
 public:
  explicit Gate(std::string owner_token) : owner_token_(std::move(owner_token)) {}

  void Offer(Offerings offerings);
  bool StillOffers(const OfferingPtr& offering) const;

  Caller Identify(const grpc::ServerContext& context) const;
  // Only the owner can tell an unknown source from a wrong key.
  StatusOr<OfferingPtr> Open(const Caller& caller, const std::string& name) const;
  std::vector<OfferingPtr> AllOpenTo(const Caller& caller) const;

 private:
  OfferingPtr Find(const std::string& name) const;

  const std::string owner_token_;
  mutable std::mutex mutex_;
  Offerings offerings_;  // Guarded by mutex_.
};

}  // namespace dbe

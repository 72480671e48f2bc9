#include "rpc/gate.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <grpcpp/server_context.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "platform/log.h"
#include "platform/text.h"
#include "rpc/grpc_status.h"

namespace dbe {
namespace {

bool SameKey(std::string_view a, std::string_view b) {
  return !a.empty() && a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

// From "ipv4:1.2.3.4:5" or "ipv6:%5B::1%5D:5".
std::string AddressOf(const std::string& peer) {
  const size_t start = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

bool Allowed(const AccessConfig& access, const Caller& caller) {
  return access.allow.empty() ||
         std::ranges::any_of(access.allow, [&](const Network& network) { return network.Contains(caller.address); });
}

}  // namespace

bool Caller::Presents(const Secret& secret) const { return SameKey(key, secret.RevealKey().value_or("")); }

Status Caller::Outcome(const Offering& offering, const Status& status) const {
  if (status.ok() || owner || !offering.filtered || absl::IsOutOfRange(status) || absl::IsCancelled(status)) {
    return Within(offering.name, status);
  }
  if (absl::IsUnavailable(status)) return Unavailable("{}: not available for now", offering.name);
  LogWarning("{}: a request from {} failed: {}", offering.name, address, Message(status));
  return Error(status.code(),
               "{}: the server cannot do this; its operator finds why in the log, or with `dbenterprise check`",
               offering.name);
}

void Gate::Offer(Offerings offerings) {
  const std::lock_guard lock(mutex_);
  offerings_.swap(offerings);
}

OfferingPtr Gate::Find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = offerings_.find(name);
  return found == offerings_.end() ? nullptr : found->second;
}

bool Gate::StillOffers(const OfferingPtr& offering) const { return Find(offering->name) == offering; }

Caller Gate::Identify(const grpc::ServerContext& context) const {
  Caller caller = {.address = AddressOf(context.peer())};
  const auto& metadata = context.client_metadata();
  if (const auto found = metadata.find(kKeyMetadata); found != metadata.end()) {
    const std::string_view value(found->second.data(), found->second.size());
    if (Lower(value).starts_with(Lower(kKeyPrefix))) caller.key = value.substr(kKeyPrefix.size());
  }
  caller.owner = SameKey(caller.key, owner_token_);
  return caller;
}

StatusOr<OfferingPtr> Gate::Open(const Caller& caller, const std::string& name) const {
  const OfferingPtr offering = Find(Lower(name));
  const std::string shown = absl::Utf8SafeCEscape(name.substr(0, 64));
  if (offering == nullptr && caller.owner) {
    const auto append_name = [](std::string* out, const OfferingPtr& other) { *out += other->name; };
    return NotFound("unknown source {}; this server has {}", shown,
                    absl::StrJoin(AllOpenTo(caller), ", ", append_name));
  }
  Status refusal;
  if (offering == nullptr || !(caller.owner || caller.Presents(offering->access.key))) {
    refusal = caller.key.empty()
                  ? Error(StatusCode::kUnauthenticated,
                          "no key was given for source {}; give the key that its operator set", shown)
                  : Error(StatusCode::kUnauthenticated,
                          "wrong key or password for source {}, or there is no such source; check both", shown);
  } else if (!Allowed(offering->access, caller)) {
    refusal = Error(StatusCode::kPermissionDenied, "source {} does not allow clients from {}; see its `allow` setting",
                    shown, caller.address);
  } else {
    return offering;
  }
  LogWarning("refused {}: {}", caller.address, Message(refusal));
  return refusal;
}

std::vector<OfferingPtr> Gate::AllOpenTo(const Caller& caller) const {
  std::vector<OfferingPtr> open;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, offering] : offerings_) open.push_back(offering);
  }
  std::erase_if(open, [&](const OfferingPtr& offering) {
    return !(caller.owner || caller.Presents(offering->access.key)) || !Allowed(offering->access, caller);
  });
  return open;
}

}  // namespace dbe

#include "rpc/gate.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <grpcpp/server_context.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "platform/digest.h"
#include "platform/log.h"
#include "platform/text.h"
#include "rpc/grpc_status.h"

namespace dbe {
namespace {

// From "ipv4:1.2.3.4:5" or "ipv6:%5B::1%5D:5".
Endpoint EndpointOf(const std::string& peer) {
  return Endpoint::Parse(
             absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}}))
      .value_or(Endpoint());
}

bool Allowed(const AccessConfig& access, const Caller& caller) {
  return access.allow.empty() ||
         std::ranges::any_of(access.allow, [&](const Network& network) { return network.Contains(caller.peer.host); });
}

}  // namespace

bool Caller::Presents(const Secret& secret) const {
  bool found = false;
  for (const std::string& valid : secret.RevealKeys().value_or(std::vector<std::string>()))
    found |= SameKey(key, valid);
  return found;
}

Status Caller::Refuse(const Status& refusal) const {
  if (!refusal.ok()) LogWarning("refused {}: {}", peer.host, Message(refusal));
  return refusal;
}

Status Caller::Outcome(const Offering& offering, const Status& status) const {
  if (status.ok() || owner || !offering.filtered || absl::IsOutOfRange(status) || absl::IsCancelled(status)) {
    return Within(offering.name, status);
  }
  if (absl::IsUnavailable(status)) return Unavailable("{}: not available for now", offering.name);
  LogWarning("{}: a request from {} failed: {}", offering.name, peer.host, Message(status));
  // A file's own name tells nothing of the base.
  if (std::string file;
      absl::IsDataLoss(status) && RE2::PartialMatch(Message(status), R"(\b(\d{8}\.audit|catalog\.db))", &file)) {
    return DataLoss("{}: {} is damaged or missing on the server; its operator finds more with `dbenterprise scrub`",
                    offering.name, file);
  }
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
  const Endpoint seen = EndpointOf(context.peer());
  const std::optional<Endpoint> peer = callers_ == Callers::kInProcess ? seen : Connection::PeerBehind(seen);
  Caller caller = {.peer = peer.value_or(seen)};
  if (!peer) return caller;  // It would slip past `allow` and the limits, so no key of its counts.
  const auto& metadata = context.client_metadata();
  if (const auto found = metadata.find(kKeyMetadata); found != metadata.end()) {
    const std::string_view value(found->second.data(), found->second.size());
    if (Lower(value).starts_with(Lower(kKeyPrefix))) caller.key = value.substr(kKeyPrefix.size());
  }
  caller.owner = caller.Presents(owner_token_);
  return caller;
}

bool Gate::StillOpens(const Caller& caller, const Offering& offering) const {
  return caller.Presents(offering.access.key) || caller.Presents(owner_token_);
}

StatusOr<Pass> Gate::Seat(const Caller& caller, OfferingPtr offering) const {
  DBE_TRY(connections_.Admit(caller.peer));
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const void>& seat = seats_[offering->name];
  if (!seat) seat = std::make_shared<bool>();
  if (std::cmp_less_equal(seat.use_count(), limits_.streams)) return Pass{std::move(offering), seat};
  return Error(StatusCode::kResourceExhausted, "source {} is at its limit of {} streams; see `limits`", offering->name,
               limits_.streams);
}

StatusOr<Pass> Gate::Open(const Caller& caller, const std::string& name) const {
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
    if (const Status unread = offering == nullptr ? Ok() : offering->access.key.RevealKeys().status(); !unread.ok())
      LogWarning("{}: key: {}", offering->name, Message(unread));
  } else if (!Allowed(offering->access, caller)) {
    refusal = Error(StatusCode::kPermissionDenied, "source {} does not allow clients from {}; see its `allow` setting",
                    shown, caller.peer.host);
  } else {
    StatusOr<Pass> pass = Seat(caller, offering);
    if (pass.ok()) return pass;
    refusal = pass.status();
  }
  return caller.Refuse(refusal);
}

Status Gate::Serve(const grpc::ServerContext& context, const std::string& name,
                   absl::FunctionRef<Status(const Offering&)> work) const {
  const Caller caller = Identify(context);
  DBE_ASSIGN(const Pass pass, Open(caller, name));
  return caller.Outcome(*pass.offering, work(*pass.offering));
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

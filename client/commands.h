// dbclient's commands.
#pragma once

#include <optional>
#include <string>

#include "client/subscription.h"

namespace dbe {

// The options of tail and sync, as typed.
struct FollowFlags {
  std::string source;
  std::string name;
  std::string until;
  bool once = false;
  std::optional<uint64_t> updates;
  std::optional<uint64_t> transactions;
  std::optional<uint64_t> audit_blocks;
  std::optional<uint64_t> seconds;
  std::optional<bool> every_quiet_point;
  std::optional<bool> long_transactions;

  StatusOr<SubscriptionOptions> Check() const;
};

struct TailFlags {
  std::string from = "latest";
  std::string format = "json";
  bool checkpoints = false;
};

struct SyncFlags {
  std::string to;
  bool clone = false;
};

Status ListSources(Remote& remote, bool json);
Status DescribeSource(Remote& remote, const std::string& source, bool json);
Status Tail(Remote& remote, const FollowFlags& follow, const TailFlags& flags);
Status Sync(Remote& remote, const FollowFlags& follow, const SyncFlags& flags);

// A signal is how a command with no end of its own is meant to end.
Status Ended(const SubscriptionOptions& options, const Status& status);

}  // namespace dbe

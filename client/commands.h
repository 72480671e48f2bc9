// dbclient's commands.
#pragma once

#include <optional>
#include <string>

#include "client/annotator.h"
#include "client/target.h"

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
  std::string from;
  std::string format = "json";
  bool checkpoints = false;
};

struct TargetFlags {
  std::string to;
  bool take_over = false;
  bool audit_columns = false;
  bool history = false;
  bool raw_csv = false;

  Annotator::Mode mode() const {
    return history ? Annotator::Mode::kHistory : audit_columns ? Annotator::Mode::kColumns : Annotator::Mode::kNone;
  }
  // Whether a locked target was made with the same flags. With `cloning_all`, audit columns may come or go.
  Status CheckMode(const Target& target, bool cloning_all) const;
  StatusOr<std::unique_ptr<Target>> Open(const std::string& source, bool plain = false) const;
};

struct SyncFlags {
  bool clone = false;
  std::vector<std::string> clone_tables;
  bool two_way = false;
  std::string conflicts;
  std::string keep_revisions;
  std::string own_source;
  std::vector<std::string> ignored_writers;
};

Status ListSources(Remote& remote, bool json);
Status DescribeSource(Remote& remote, const std::string& source, bool json);
Status Tail(Remote& remote, const FollowFlags& follow, const TailFlags& flags);
Status Sync(Remote& remote, const FollowFlags& follow, const TargetFlags& target, const SyncFlags& flags);
// The target's own source is looked for on `own_server`, and then on `remote`.
Status SyncTwoWay(Remote& remote, Remote& own_server, const FollowFlags& follow, const TargetFlags& target,
                  const SyncFlags& flags);
// Until a signal stops it.
Status KeepSyncing(const Config& config, const std::string& name);
// Without a `kind`, all but echoes.
Status ListRevisions(const std::string& source, const std::string& to, const std::string& kind);
// With `config`, a source whose database is not prepared for capture is read directly.
Status TakeSnapshot(Remote& remote, const Config* config, const FollowFlags& follow, const TargetFlags& target);
Status Verify(Remote& remote, const std::string& source, const TargetFlags& target, bool repair);

// A signal is how a command with no end of its own is meant to end.
Status Ended(const SubscriptionOptions& options, const Status& status);

}  // namespace dbe

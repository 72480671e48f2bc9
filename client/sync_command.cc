// dbclient sync.
#include "cli/output.h"
#include "client/commands.h"
#include "client/target.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

// Passes all on to a target, counting and showing it.
class Tally final : public Consumer {
 public:
  Tally(Target& target, std::string source) : target_(target), source_(std::move(source)) {}

  Status BeginClone(const Position& position, const LayoutList& layouts) override {
    cloning_ = true;
    uncommitted_ = 0;
    tables_ = layouts.size();
    return target_.BeginClone(position, layouts);
  }

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    uncommitted_ += updates.size();
    if (progress_.due()) {
      progress_.Show(cloning_ ? fmt::format("{}: cloning {}; {}", source_,
                                            batch.images[updates.back().images].layout->dataset(),
                                            Count(uncommitted_, "row"))
                              : fmt::format("{}: {}, at {}", source_, Count(applied_ + uncommitted_, "update"),
                                            batch.LocationOf(updates.back())));
    }
    return target_.Take(batch, updates);
  }

  Status Commit(const Position& position) override {
    DBE_TRY(target_.Commit(position));
    const uint64_t count = std::exchange(uncommitted_, 0);
    if (std::exchange(cloning_, false)) {
      progress_.Erase();
      PrintLine("{}: cloned {} in {}, as of {}", source_, Count(count, "row"), Count(tables_, "table"),
                position.location);
    } else {
      applied_ += count;
    }
    return Ok();
  }

  void Summarize() {
    progress_.Erase();
    if (const std::optional<Position> position = target_.position())
      PrintLine("{}: applied {}; now at {}", source_, Count(applied_, "update"), position->location);
  }

 private:
  Target& target_;
  const std::string source_;
  Progress progress_;
  bool cloning_ = false;
  size_t tables_ = 0;
  uint64_t uncommitted_ = 0;
  uint64_t applied_ = 0;
};

Status KeepInStep(Subscription& subscription, Target& target, Tally& tally, bool clone) {
  DBE_TRY(subscription.Begin());
  std::optional<Position> position = clone ? std::nullopt : target.position();
  while (true) {
    if (!position) {
      DBE_ASSIGN(position, subscription.Clone(tally, /*may_begin_again=*/true));
    }
    const Status status = subscription.Follow(*position, tally);
    target.RollBack();
    if (!absl::IsOutOfRange(status)) return status;
    DBE_ASSIGN(const Position earliest, subscription.Earliest());
    // Another lineage may be another database altogether, which is no reason to replace a replica unasked.
    const Position stuck = target.position().value_or(*position);
    const bool cut_off = earliest.identity.lineage == stuck.identity.lineage &&
                         (earliest.identity != stuck.identity || stuck.location < earliest.location);
    if (!cut_off) return Refused("{}, with --clone", Message(status));
    LogWarning("{}: doing so now", Message(status));
    position.reset();
    DBE_TRY(subscription.Begin());
  }
}

}  // namespace

Status Sync(Remote& remote, const FollowFlags& follow, const SyncFlags& flags) {
  DBE_ASSIGN(SubscriptionOptions options, follow.Check());
  const std::stop_token stop = StopOnSignals().get_token();
  DBE_ASSIGN(const std::unique_ptr<Target> target, OpenTarget(flags.to, options.source));
  if (options.reader.empty()) options.reader = Printable(target->name());
  options.join_commits = true;
  Subscription subscription(remote, options, stop);
  Tally tally(*target, options.source);
  DBE_TRY(Ended(options, KeepInStep(subscription, *target, tally, flags.clone)));
  tally.Summarize();
  return Ok();
}

}  // namespace dbe

// dbclient sync.
#include <absl/time/clock.h>

#include <algorithm>
#include <thread>

#include "client/cloner.h"
#include "client/commands.h"
#include "filter/binder.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr absl::Duration kSequenceInterval = absl::Seconds(10);
// One collision is a repair by verify; several in a row are a second sync.
constexpr int kMostCollisions = 3;

class Syncer final : public Consumer {
 public:
  Syncer(Remote& remote, SubscriptionOptions options, const TargetFlags& target_flags, SyncFlags flags, Target& target,
         std::stop_token stop)
      : remote_(remote),
        options_(std::move(options)),
        target_flags_(target_flags),
        flags_(std::move(flags)),
        target_(target),
        stop_(std::move(stop)),
        annotator_(target_flags.mode()),
        subscription_(remote, options_, stop_),
        fresh_(flags_.clone || !flags_.clone_tables.empty()),
        takes_new_lineage_(flags_.clone) {}

  Status Run() {
    Retrier retrier(options_.patience, stop_);
    while (true) {
      const uint64_t applied_before = applied_;
      const Status status = Attempt();
      target_.RollBack();
      uncommitted_ = 0;
      if (applied_ != applied_before) retrier.Progressed();
      if (absl::IsOutOfRange(status) && following_ && !cut_off_) {
        cut_off_ = status;
        fresh_ = true;  // A cached extract may be on the far side of the same gap.
      } else if (absl::IsAlreadyExists(status)) {
        collisions_ =
            absl::Now() - std::exchange(last_collision_, absl::Now()) > absl::Minutes(1) ? 1 : collisions_ + 1;
        if (collisions_ >= kMostCollisions) return status;
      } else if (!retrier.Again(absl::IsAborted(status) ? Unavailable("{}", Message(status)) : status)) {
        progress_.Erase();
        DBE_TRY(Ended(options_, status));
        if (committed_)
          PrintLine("{}: applied {}; now at {}", options_.source, Count(applied_, "update"), committed_->location);
        return Ok();
      }
    }
  }

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    uncommitted_ += updates.size();
    if (progress_.due())
      progress_.Show(fmt::format("{}: {}, at {}", options_.source, Count(applied_ + uncommitted_, "update"),
                                 batch.LocationOf(updates.back())));
    const auto [annotated, run] = annotator_.Annotated(batch, updates);
    return target_.Take(annotated, run);
  }

  Status Commit(const Position& position) override {
    DBE_TRY(target_.Commit(position));
    committed_ = position;
    applied_ += std::exchange(uncommitted_, 0);
    cut_off_.reset();
    return absl::Now() - last_sequences_ < kSequenceInterval ? Ok() : AdvanceSequences();
  }

 private:
  Status Attempt() {
    following_ = false;
    DBE_TRY(subscription_.Begin());
    DBE_ASSIGN(const Position earliest, subscription_.Earliest());
    DBE_TRY(target_.Lock());
    DBE_TRY(Plan(earliest.identity));
    const auto is_stale = [](const auto& entry) { return entry.second.stale(); };
    if (!target_.position() || cut_off_ || fresh_ || std::ranges::any_of(target_.datasets(), is_stale))
      DBE_TRY(Clone());
    committed_ = target_.position();
    if (options_.until && committed_ && committed_->location.IsPast(*options_.until))
      LogWarning("the replica is at {}, past --until, and is not wound back", committed_->location);
    following_ = true;
    DBE_TRY(subscription_.Follow(committed_.value_or(Position()), *this));
    return uncommitted_ == 0 ? AdvanceSequences() : Ok();
  }

  Status MarkAllStale() {
    for (const auto& [name, state] : DataSetStates(target_.datasets())) {
      if (!state.dropped()) DBE_TRY(target_.MarkStale(name));
    }
    return Ok();
  }

  Status MarkChosenStale() {
    std::vector<std::string> names;
    for (const auto& [name, state] : target_.datasets()) names.push_back(name);
    for (const std::string& wanted : flags_.clone_tables) {
      const std::optional<size_t> chosen = Choose({wanted, /*quoted=*/std::ranges::count(names, wanted) > 0}, names);
      if (!chosen)
        return Invalid("--clone-table: the target has no data set {}; `dbclient describe {}` lists them", wanted,
                       options_.source);
      DBE_TRY(target_.MarkStale(names[*chosen]));
    }
    return Ok();
  }

  // Locations do not depend on the filter, so the data sets that it treats as before go on from where they are.
  Status FollowFilter() {
    DBE_ASSIGN(const LayoutList layouts, subscription_.Layouts());
    const LayoutList current = annotator_.Annotated(layouts);
    for (const auto& [name, state] : DataSetStates(target_.datasets())) {
      if (!state.dropped() && std::ranges::count(current, name, &Layout::dataset) == 0) DBE_TRY(target_.Remove(name));
    }
    for (const LayoutPtr& layout : current) {
      const auto known = target_.datasets().find(layout->dataset());
      if (known == target_.datasets().end() || known->second.stale() || known->second.dropped() ||
          known->second.layout().filter() != layout->filter()) {
        LogInfo("{}: the filter has changed for {}; cloning it", options_.source, layout->dataset());
        DBE_TRY(target_.MarkStale(layout->dataset()));
      }
    }
    return Ok();
  }

  // Decides, durably, which data sets need a clone.
  Status Plan(const Identity& identity) {
    const std::optional<Position> position = target_.position();
    const Status lineage = CheckLineage(target_, identity);
    if (!takes_new_lineage_) DBE_TRY(lineage);
    DBE_TRY(target_flags_.CheckMode(target_, flags_.clone));
    const bool refiltered = position && position->identity.filter != identity.filter;
    for (const auto& [name, state] : DataSetStates(target_.datasets())) {
      if (state.has_staged_at() && Position::From(state.staged_at()).identity != identity)
        DBE_TRY(target_.MarkStale(name));
    }
    if (refiltered) DBE_TRY(FollowFilter());
    if (cut_off_ && refiltered) cut_off_.reset();
    if (cut_off_) LogWarning("{}: doing so now", Message(*cut_off_));
    // A first clone that was interrupted keeps what it has staged.
    if (cut_off_ || flags_.clone || (!position && Staged() == 0)) DBE_TRY(MarkAllStale());
    if (position) DBE_TRY(MarkChosenStale());
    DBE_TRY(refiltered && lineage.ok() && position ? target_.Commit({identity, position->location}) : target_.Save());
    flags_ = {};
    return Ok();
  }

  size_t Staged() const {
    return std::ranges::count_if(target_.datasets(), [](const auto& entry) { return entry.second.has_staged_at(); });
  }

  StatusOr<Position> Stage(Target& target, Stager& stager, const std::stop_token& stop, bool whole) const {
    if (!takes_new_lineage_) stager.RefuseOtherLineages();
    return Subscription(remote_, options_, stop).Clone(stager, [&](pb::ExtractRequest& request) {
      request.set_fresh(fresh_);
      if (whole && stager.tables() == 0) return;
      // The reader must keep holding the audit that the other data sets need. No data set has an empty name.
      request.clear_reader();
      request.add_datasets("");
      for (const std::string& name : Unstaged(target)) request.add_datasets(name);
    });
  }

  // The other data sets are tracked meanwhile, through the first connection.
  StatusOr<Position> StageAside(uint64_t& rows, size_t& tables) {
    DBE_ASSIGN(const std::unique_ptr<Target> aside, target_flags_.Open(options_.source));
    DBE_TRY(aside->Lock());
    DBE_TRY(aside->Save());
    Annotator annotator(annotator_.mode());
    Stager stager(*aside, annotator, options_.source);
    std::stop_source either_ended;
    const std::stop_callback pass_on(stop_, [&] { either_ended.request_stop(); });
    StatusOr<Position> extract;
    std::jthread staging([&] {
      extract = Stage(*aside, stager, either_ended.get_token(), /*whole=*/false);
      aside->RollBack();
      either_ended.request_stop();
    });
    SubscriptionOptions unnamed = options_;
    unnamed.reader.clear();
    const Status tracked =
        Subscription(remote_, unnamed, either_ended.get_token()).Follow(target_.position().value_or(Position()), *this);
    target_.RollBack();
    uncommitted_ = 0;
    either_ended.request_stop();
    staging.join();
    following_ = absl::IsOutOfRange(tracked);
    if (!absl::IsCancelled(tracked)) DBE_TRY(tracked);
    rows = stager.rows();
    tables = stager.tables();
    return extract;
  }

  Status Clone() {
    Stager stager(target_, annotator_, options_.source);
    const bool aside =
        KeepsAny(target_) && target_.store().tables() != nullptr && options_.patience == absl::InfiniteDuration();
    const size_t staged_before = Staged();
    uint64_t rows = 0;
    size_t tables = 0;
    const bool first = !target_.position() && staged_before == 0;
    const StatusOr<Position> staged =
        aside ? StageAside(rows, tables) : Stage(target_, stager, stop_, !KeepsAny(target_) && staged_before == 0);
    // A target that has refused its first clone may never come back for the audit that is being kept for it.
    if (first && stager.tables() == 0 &&
        (absl::IsFailedPrecondition(staged.status()) || absl::IsInvalidArgument(staged.status())))
      remote_.Acknowledge(options_.source, options_.reader, {{}, Location::StartOfFile(1)}, /*forget=*/true)
          .IgnoreError();
    DBE_ASSIGN(const Position extract, staged);
    following_ = true;
    DBE_ASSIGN(const Position merged, Merge(remote_, options_, stop_, annotator_, target_, extract));
    fresh_ = takes_new_lineage_ = false;
    progress_.Erase();
    PrintLine("{}: cloned {} in {}{}, as of {}", options_.source, Count(rows + stager.rows(), "row"),
              Count(tables + stager.tables(), "table"),
              staged_before == 0 ? "" : fmt::format(" and kept {} from before", staged_before), merged.location);
    return Ok();
  }

  // They are past every value that was applied already; this brings them level with the source's.
  Status AdvanceSequences() {
    last_sequences_ = absl::Now();
    const auto has_sequence = [](const auto& entry) {
      return std::ranges::any_of(entry.second.layout().columns(), &pb::Column::has_sequence);
    };
    if (target_.store().tables() == nullptr || std::ranges::none_of(target_.datasets(), has_sequence)) return Ok();
    const auto positions = remote_.Sequences(
        options_.source, [deadline = absl::Now() + absl::Seconds(5)] { return absl::Now() > deadline; });
    return positions.ok() ? target_.AdvanceSequences(*positions) : Ok();
  }

  Remote& remote_;
  const SubscriptionOptions options_;
  const TargetFlags& target_flags_;
  SyncFlags flags_;  // Until they are carried out.
  Target& target_;
  const std::stop_token stop_;
  Annotator annotator_;
  Subscription subscription_;
  Progress progress_;

  bool fresh_;
  bool takes_new_lineage_;
  bool following_ = false;
  std::optional<Status> cut_off_;  // Until a commit shows that cloning again has helped.
  int collisions_ = 0;
  absl::Time last_collision_;
  absl::Time last_sequences_ = absl::Now();
  std::optional<Position> committed_;
  uint64_t uncommitted_ = 0;
  uint64_t applied_ = 0;
};

}  // namespace

Status Sync(Remote& remote, const FollowFlags& follow, const TargetFlags& target_flags, const SyncFlags& flags) {
  DBE_ASSIGN(SubscriptionOptions options, follow.Check());
  const std::stop_token stop = StopOnSignals().get_token();
  DBE_ASSIGN(const std::unique_ptr<Target> target, target_flags.Open(options.source));
  if (options.reader.empty()) options.reader = Printable(target->store().name());
  options.join_commits = true;
  return Syncer(remote, std::move(options), target_flags, flags, *target, stop).Run();
}

}  // namespace dbe

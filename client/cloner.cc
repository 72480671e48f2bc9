#include "client/cloner.h"

#include <algorithm>

#include "platform/log.h"
#include "platform/text.h"

namespace dbe {
namespace {

class Replayer final : public Consumer {
 public:
  Replayer(Annotator& annotator, Target& target, Location to, const std::map<std::string, Location>& starts,
           Location others_from)
      : annotator_(annotator), target_(target), to_(to), starts_(starts), others_from_(others_from) {}

  Status Take(const Batch& batch, std::span<const Update> updates) override {
    const auto is_due = [&](const Update& update) {
      const auto own = starts_.find(batch.images[update.images].layout->dataset());
      const Location location = batch.LocationOf(update);
      return location >= (own == starts_.end() ? others_from_ : own->second) && location < to_;
    };
    for (auto first = std::ranges::find_if(updates, is_due); first != updates.end();
         first = std::find_if(first, updates.end(), is_due)) {
      const auto last = std::find_if_not(first, updates.end(), is_due);
      const auto [annotated, run] = annotator_.Annotated(batch, {first, last});
      DBE_TRY(target_.Take(annotated, run));
      first = last;
    }
    return Ok();
  }

  Status Commit(const Position& /*position*/) override { return Ok(); }

 private:
  Annotator& annotator_;
  Target& target_;
  const Location to_;
  const std::map<std::string, Location>& starts_;
  const Location others_from_;
};

}  // namespace

Status Stager::BeginClone(const Position& position, const LayoutList& layouts) {
  // After a lost connection, the tables that were under way begin again.
  target_.RollBack();
  DBE_TRY(target_.Lock());
  if (refuses_other_lineage_) DBE_TRY(CheckLineage(target_, position.identity));
  if (const std::optional<Position> held = target_.position();
      refuses_older_ && held && held->identity == position.identity && held->location > position.location) {
    return Refused("the target is at {}, after the newest extract, at {}; run `dbenterprise cache {} --extract` first",
                   held->location, position.location, source_);
  }
  for (const auto& [dataset, rows] : std::exchange(under_way_, {})) rows_ -= rows;
  layouts_ = ById(layouts);
  return target_.BeginStaging(position, annotator_.Annotated(layouts));
}

void Stager::ShowProgress(uint32_t percent) {
  std::string text = fmt::format("{}: {} cloned", source_, Count(finished_, "table"));
  for (const auto& [dataset, rows] : under_way_) text += fmt::format("; {} {}", dataset, Count(rows, "row"));
  progress_.Show(text, percent / 100.0);
}

Status Stager::Take(const Batch& batch, std::span<const Update> updates) {
  const auto [annotated, rows] = annotator_.Annotated(batch, updates);
  DBE_TRY(target_.Stage(annotated, rows));
  rows_ += updates.size();
  if (updates.empty()) {
    under_way_.erase(layouts_.at(batch.finished_layout_id)->dataset());
    ++finished_;
  } else {
    under_way_[batch.images[updates[0].images].layout->dataset()] += updates.size();
  }
  if (progress_.due()) ShowProgress(batch.percent_done);
  return Ok();
}

Status Stager::Commit(const Position& /*position*/) {
  progress_.Erase();
  return target_.Save();
}

Status CheckLineage(const Target& target, const Identity& offered) {
  const std::optional<Position>& held = target.position();
  if (!held || held->identity.lineage == offered.lineage) return Ok();
  return Refused("{}, with --clone", Message(CheckIdentity(held->identity, offered)));
}

std::vector<std::string> Unstaged(const Target& target) {
  std::vector<std::string> names;
  for (const auto& [name, state] : target.datasets()) {
    if (state.stale() && !state.has_staged_at()) names.push_back(name);
  }
  return names;
}

bool KeepsAny(const Target& target) {
  return target.position() && std::ranges::any_of(target.datasets(), [](const auto& entry) {
           return !entry.second.stale() && !entry.second.dropped();
         });
}

Status Replay(Remote& remote, const SubscriptionOptions& options, const std::stop_token& stop, Annotator& annotator,
              Target& target, const Position& from, Location to, const std::map<std::string, Location>& starts,
              Location others_from) {
  if (from.location >= to) return Ok();
  Replayer replayer(annotator, target, to, starts, others_from);
  return Subscription(remote, {.source = options.source, .until = to, .patience = options.patience}, stop)
      .Follow(from, replayer);
}

StatusOr<Position> Merge(Remote& remote, const SubscriptionOptions& options, const std::stop_token& stop,
                         Annotator& annotator, Target& target, const Position& last_extract) {
  DBE_TRY(target.Lock());
  const std::optional<Position> kept = KeepsAny(target) ? target.position() : std::nullopt;
  if (kept) DBE_TRY(CheckIdentity(kept->identity, last_extract.identity));
  Location first = kept ? kept->location : last_extract.location;
  Location last = first;
  std::map<std::string, Location> starts;
  for (const auto& [name, state] : DataSetStates(target.datasets())) {
    if (!state.stale()) continue;
    const Position at = state.has_staged_at() ? Position::From(state.staged_at()) : last_extract;
    DBE_TRY(CheckIdentity(at.identity, last_extract.identity));
    starts[name] = at.location;
    first = std::min(first, at.location);
    last = std::max(last, at.location);
    if (state.has_staged_at()) {
      target.Adopt(name);
    } else {
      LogWarning("{} is no longer at the source; the target keeps what it has", name);
      DBE_TRY(target.MarkDropped(name));
    }
  }
  DBE_TRY(Replay(remote, options, stop, annotator, target, {last_extract.identity, first}, last, starts,
                 kept ? kept->location : first));
  const Position merged = {last_extract.identity, last};
  DBE_TRY(target.Commit(merged));
  return merged;
}

}  // namespace dbe

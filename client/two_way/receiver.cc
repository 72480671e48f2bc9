#include "client/two_way/receiver.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "audit/value_text.h"
#include "platform/log.h"

namespace dbe {
namespace {

constexpr size_t kMostHeldBytes = 32 << 20;
constexpr size_t kMostHeldChanges = 200'000;
// Even when nothing comes, the target's own audit is read, so that it need not be kept.
constexpr absl::Duration kIdleCommitInterval = absl::Seconds(10);
constexpr absl::Duration kUpkeepInterval = absl::Seconds(2);

}  // namespace

void TwoWayReceiver::CheckRule(const pb::Origin& echo) {
  const std::string_view own = kConflictRules[static_cast<size_t>(options_.rule)];
  const std::string_view fitting = own == "source" ? "target" : own == "target" ? "source" : own;
  if (echo.rule() == fitting || echo.rule() == "stop" || own == "stop" || std::exchange(warned_of_rule_, true)) return;
  LogWarning(
      "the other direction ran with --conflicts {}, and this one has {}; it needs {}, or the sites will not agree",
      echo.rule(), own, fitting);
}

Status TwoWayReceiver::TakeMarker(const Batch& batch, const Update& update) {
  tables_changed_ |= update.type == UpdateType::kLayout;
  if (update.type != UpdateType::kPurge) return Ok();
  first_load_.clear();
  if (batch.LocationOf(update) < options_.reloads_ignored_to) return Ok();
  const LayoutPtr& layout = batch.images[update.images].layout;
  const std::string mark = TableMark(*layout);
  Versions known = new_tables_;
  DBE_TRY(peer_.LoadVersions({mark}, known));
  DBE_ASSIGN(const SharedTable* table, sites_.TableFor(layout, /*of_own=*/false));
  if (!known.contains(mark)) {
    if (table == nullptr)
      LogWarning("the target has no table {}, so its updates do not travel until it has", layout->dataset());
    new_tables_[mark] = {0, sites_.incoming().lineage};
    first_load_ = layout->dataset();
    return Ok();
  }
  if (table == nullptr) return Ok();
  return Refused(
      "{} was truncated, or reloaded after a change that the log does not describe, such as a new default, at {}. That "
      "does not travel: see that both sites have had it, then run this once with --clone, which reports what differs",
      layout->dataset(), batch.LocationOf(update));
}

Status TwoWayReceiver::TakeOne(const Batch& batch, const Update& update, int64_t commit_time) {
  if (ImageCount(update.type) == 0) return TakeMarker(batch, update);
  const Images& images = batch.images[update.images];
  DBE_ASSIGN(const SharedTable* table, sites_.TableFor(images.layout, /*of_own=*/false));
  const Provenance from = sites_.ProvenanceOf(batch, update, commit_time, /*of_own=*/false);
  skipped_ |= table == nullptr;
  const bool is_reloaded = update.type == UpdateType::kExtract && images.layout->dataset() != first_load_;
  if (table == nullptr || is_reloaded || from.kind == Provenance::Kind::kSideEffect) return Ok();
  KeyChange change = {
      table, table->KeyOf(images, HasAfter(update.type) ? update.after_row() : update.row, /*of_own=*/false),
      {},    {},
      from,  state_.seen};
  if (HasBefore(update.type)) change.before = {&images, update.before_row()};
  if (HasAfter(update.type)) change.after = {&images, update.after_row()};

  const std::string& here = sites_.own().lineage;
  if (from.kind == Provenance::Kind::kIgnored || from.site == here || from.via == here) {
    const bool is_echo = from.kind != Provenance::Kind::kIgnored;
    revisions_.push_back({is_echo ? "echo" : "ignored", table->own->dataset(), ShownKey(change.key),
                          is_echo ? std::string(from.site) : from.origin->writer(), from.time});
    ++uncommitted_.echoes;
    if (from.via == here) CheckRule(*from.origin);
    if (is_echo && from.site == here) state_.seen = std::max(state_.seen, from.time);
    change.loops_back = is_echo && !from.origin->loopback().empty() && HasAfter(update.type) && !table->key.empty();
    change.restates = !change.loops_back && is_echo && from.site == here && HasAfter(update.type) &&
                      !table->key.empty() && table->own->engine() != table->source->engine() &&
                      table->own->engine() == "sqlite";
    if (change.loops_back || change.restates) (change.restates ? restated_ : changes_).push_back(std::move(change));
    return Ok();
  }
  const auto has_null_key = [&](RowRef row) {
    return row.images != nullptr && std::ranges::any_of(table->key, [&](size_t column) {
             return row.At(table->columns[column]).tag == Tag::kNull;
           });
  };
  if ((table->key.empty() && HasBefore(update.type)) || has_null_key(change.before) || has_null_key(change.after)) {
    return Refused(
        "the {} of {} at {} has no key to settle it by. Give the table one at both sites and run this once with "
        "--clone, or leave it out with `tables`",
        UpdateTypeName(update.type), table->own->dataset(), batch.LocationOf(update));
  }
  ++uncommitted_.updates;
  if (update.type == UpdateType::kModify) {
    if (std::string old_key = table->KeyOf(images, update.before_row(), /*of_own=*/false); old_key != change.key) {
      changes_.push_back({table, std::move(old_key), std::exchange(change.before, {}), {}, from, state_.seen});
    }
  }
  changes_.push_back(std::move(change));
  return Ok();
}

Status TwoWayReceiver::Take(const Batch& batch, std::span<const Update> updates) {
  at_checkpoint_ = false;
  // A batch comes in as many runs as it has checkpoints.
  if (batches_.empty() || batches_.back().begin != batch.begin || batches_.back().end != batch.end) {
    if (held_bytes_ > kMostHeldBytes || changes_.size() + revisions_.size() > kMostHeldChanges) DBE_TRY(Flush());
    held_bytes_ += batches_.emplace_back(batch).ByteSize();
  }
  const Batch& kept = batches_.back();
  CommitTimes times(kept);
  for (const Update& update : updates) {
    const size_t index = &update - batch.updates.data();
    DBE_TRY(TakeOne(kept, kept.updates[index], times.Of(index)));
    if (!tables_changed_) continue;
    // The table may be new at both sites.
    std::deque<Batch> held = std::exchange(batches_, {});
    DBE_TRY(Flush());
    batches_.swap(held);
  }
  return Ok();
}

Status TwoWayReceiver::Flush() {
  if (!std::exchange(in_transaction_, true)) {
    DBE_TRY(peer_.Begin());
    DBE_ASSIGN(const TwoWayState found, LoadState(peer_, sites_.incoming().name));
    if (found.incoming != stored_.incoming)
      return Refused("another sync of this source is writing to the target; run only one");
    // After a pause there may be much to read, and that is better done before rows are locked.
    if (absl::Now() - last_commit_ > absl::Seconds(1)) DBE_TRY(versions_.CatchUp(/*storing=*/true));
  }
  // The target may have got the table meanwhile.
  if (std::exchange(skipped_, false)) DBE_TRY(versions_.CatchUp(/*storing=*/true));
  // What the source wrote after an echo must come after it, and what it wrote before has lost to it.
  for (const std::vector<KeyChange>* run : {&restated_, &changes_}) {
    if (!run->empty() && !versions_.saw_new_layout()) DBE_TRY(settler_.Apply(*run, revisions_));
  }
  if (!new_tables_.empty()) DBE_TRY(peer_.StoreVersions(std::exchange(new_tables_, {})));
  if (versions_.saw_new_layout()) return Error(StatusCode::kUnimplemented, "the target's tables have changed");
  for (const Revision& revision : revisions_) {
    if (revision.kind != "conflict") continue;
    ++uncommitted_.conflicts;
    if (options_.rule != ConflictRule::kStop) continue;
    return Refused(
        "stopped at a conflict in {}, key {}: {}. The {} would lose {}. To go on, give --conflicts another rule",
        revision.dataset, revision.key, revision.conflict, revision.winner == "source" ? "target" : "source",
        revision.losing_row.empty() ? "its delete" : revision.losing_row);
  }
  if (!revisions_.empty()) DBE_TRY(peer_.Log(revisions_));
  changes_.clear();
  restated_.clear();
  revisions_.clear();
  batches_.clear();
  held_bytes_ = 0;
  return std::exchange(tables_changed_, false) ? sites_.Refresh() : Ok();
}

Status TwoWayReceiver::Commit(const Position& position) {
  state_.incoming = position;
  at_checkpoint_ = true;
  return in_transaction_ || changes_.size() + revisions_.size() >= options_.most_changes ? Finish() : Ok();
}

Status TwoWayReceiver::Pause() {
  return !changes_.empty() || !revisions_.empty() || absl::Now() - last_commit_ > kIdleCommitInterval ? Finish() : Ok();
}

Status TwoWayReceiver::Finish() {
  if (!at_checkpoint_) return Ok();
  DBE_TRY(Flush());
  const bool upkeep_due = absl::Now() - last_upkeep_ > kUpkeepInterval;
  if (upkeep_due && options_.keep_revisions != absl::InfiniteDuration()) {
    const std::string limit = ToText(TimeCell(std::max(absl::Now() - options_.keep_revisions, absl::UnixEpoch())));
    DBE_TRY(peer_
                .Query("DELETE FROM _dbenterprise_revisions WHERE source = $1 AND logged_at < $2",
                       {sites_.incoming().name, limit})
                .status());
  }
  DBE_TRY(SaveState(peer_, sites_.incoming().name, state_));
  DBE_TRY(peer_.Commit());
  in_transaction_ = false;
  stored_ = state_;
  last_commit_ = absl::Now();
  totals_ = {totals_.updates + uncommitted_.updates, totals_.echoes + uncommitted_.echoes,
             totals_.conflicts + uncommitted_.conflicts};
  uncommitted_ = {};
  if (!upkeep_due) return Ok();
  last_upkeep_ = last_commit_;
  // One that is lost only makes a server keep more.
  sites_.incoming().remote->Acknowledge(sites_.incoming().name, options_.reader, *stored_.incoming).IgnoreError();
  sites_.own()
      .remote->Acknowledge(sites_.own().name, "versions for " + sites_.incoming().lineage, *stored_.own)
      .IgnoreError();
  return Ok();
}

}  // namespace dbe

#include "client/two_way/own_versions.h"

#include <algorithm>

namespace dbe {

Status OwnVersions::CatchUp(bool storing) {
  storing_ = storing;
  // The caller holds locks, and had better let them go than wait for a server.
  Subscription audit(*sites_.own().remote,
                     {.source = sites_.own().name, .once = true, .patience = absl::ZeroDuration()}, stop_);
  Status status = audit.Begin();
  if (status.ok() && audit.Latest().value_or(Position()) != state_.own)
    status = audit.Follow(state_.own.value_or(Position()), *this);
  if (absl::IsOutOfRange(status))
    return Refused("the target's own source: {}; start both directions anew with --clone", Message(status));
  DBE_TRY(Within("the target's own source", status));
  return storing ? Store() : Ok();
}

Status OwnVersions::Store() {
  constexpr size_t kMostListed = 2'000'000;
  if (listed_.size() > kMostListed) {
    listed_.clear();
    unlisted_until_ = state_.newest_version;
  }
  return fresh_.empty() ? Ok() : peer_.StoreVersions(std::exchange(fresh_, {}));
}

bool OwnVersions::MayHave(std::string_view key, int64_t time) const {
  return time <= unlisted_until_ ||
         (time <= state_.newest_version && listed_.contains(std::hash<std::string_view>()(key)));
}

Status OwnVersions::Take(const Batch& batch, std::span<const Update> updates) {
  constexpr size_t kMostHeld = 50'000;
  CommitTimes times(batch);
  for (const Update& update : updates) {
    if (update.type == UpdateType::kLayout && sites_.NoteOwnLayout(*batch.images[update.images].layout))
      saw_new_layout_ = true;
    if (update.type == UpdateType::kExtract || ImageCount(update.type) == 0) continue;
    const Provenance from =
        sites_.ProvenanceOf(batch, update, times.Of(&update - batch.updates.data()), /*of_own=*/true);
    // The source's versions of a key only rise, so what came from there cannot beat what is still to come.
    if (from.kind != Provenance::Kind::kTravels || from.via == sites_.incoming().lineage) continue;
    const Images& images = batch.images[update.images];
    DBE_ASSIGN(const SharedTable* table, sites_.TableFor(images.layout, /*of_own=*/true));
    for (uint32_t image = 0; table != nullptr && !table->key.empty() && image < ImageCount(update.type); ++image) {
      const auto [entry, added] = fresh_.try_emplace(table->KeyOf(images, update.row + image, /*of_own=*/true));
      entry->second.time = from.time;
      if (entry->second.site != from.site) entry->second.site = from.site;
      if (!added) continue;
      entry->second.is_first = update.type == UpdateType::kCreate;
      listed_.insert(std::hash<std::string_view>()(entry->first));
    }
    state_.newest_version = std::max(state_.newest_version, from.time);
  }
  return storing_ && fresh_.size() > kMostHeld ? Store() : Ok();
}

Status OwnVersions::Commit(const Position& position) {
  state_.own = position;
  return Ok();
}

}  // namespace dbe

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

Status OwnVersions::Store() { return fresh_.empty() ? Ok() : peer_.StoreVersions(std::exchange(fresh_, {})); }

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
      fresh_[table->KeyOf(images, update.row + image, /*of_own=*/true)] = {from.time, std::string(from.site)};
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

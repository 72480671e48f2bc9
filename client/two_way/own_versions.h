// The version of each key that the target has written or taken from a third site, deleted ones too. They follow from
// the target's own audit alone, and are kept in the target, in the same transactions as the rows.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "client/two_way/sites.h"

namespace dbe {

class OwnVersions final : public Consumer {
 public:
  // All must outlive it.
  OwnVersions(Sites& sites, Peer& peer, TwoWayState& state, std::stop_token stop)
      : sites_(sites), peer_(peer), state_(state), stop_(std::move(stop)), unlisted_until_(state.newest_version) {}

  // Reads all that the target has committed. With `storing`, it goes to the target as it comes; otherwise it is
  // held back in fresh(), since the caller may yet go back to a savepoint.
  Status CatchUp(bool storing);
  const Versions& fresh() const { return fresh_; }
  Status Store();
  // False if the target surely has no version of `key` from `time` on.
  bool MayHave(std::string_view key, int64_t time) const;
  // Whether the target's tables have changed since it was made.
  bool saw_new_layout() const { return saw_new_layout_; }

  Status Take(const Batch& batch, std::span<const Update> updates) override;
  Status Commit(const Position& position) override;

 private:
  Sites& sites_;
  Peer& peer_;
  TwoWayState& state_;
  const std::stop_token stop_;
  Versions fresh_;
  int64_t unlisted_until_;  // Keys with a later version are all in `listed_`, by their hashes.
  absl::flat_hash_set<size_t> listed_;
  bool storing_ = false;
  bool saw_new_layout_ = false;
};

}  // namespace dbe

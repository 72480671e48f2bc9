// Applies a run of the source's updates to the target, settling their conflicts.
//
// Each key's updates are merged into one change. The rows are locked and read, the changes that win against the known
// versions are written, and only then is the target's own audit read to its end: the writes hold the locks, so no
// write of the application can slip between. If that shows a version that beats a change, all is undone and decided
// again.
#pragma once

#include "client/two_way/own_versions.h"

namespace dbe {

enum class ConflictRule { kLater, kSource, kTarget, kStop };
inline constexpr std::array<std::string_view, 4> kConflictRules = {"later", "source", "target", "stop"};

// One key's part in an update. Rows and views are the caller's.
struct KeyChange {
  const SharedTable* table = nullptr;
  std::string key;
  RowRef before;
  RowRef after;
  Provenance from;
  int64_t seen = 0;         // As in TwoWayState, when it was made.
  bool loops_back = false;  // It is an echo, of which only the generated values are news.
  bool restates = false;    // It is an echo, and the source may have stored it otherwise, as by rounding.
};

class Settler {
 public:
  // All must outlive it.
  Settler(const Sites& sites, Peer& peer, OwnVersions& versions, const TwoWayState& state, ConflictRule rule)
      : sites_(sites), peer_(peer), versions_(versions), state_(state), rule_(rule) {}

  // Inside a transaction. Adds to `revisions`.
  Status Apply(std::span<const KeyChange> changes, std::vector<Revision>& revisions);

 private:
  struct Merged {
    const KeyChange* last = nullptr;
    RowRef before;
    RowRef known;  // Some row that had its key.
    bool exists = false;
    bool as_before = false;
    bool as_after = false;
    std::string present_row = {};  // Unless it is one of those.
  };
  struct Decision {
    std::vector<Write> placeholders;
    std::vector<Write> writes;
    std::vector<const Merged*> winners;
    std::vector<Revision> revisions;
    Status refusal;  // Holds if the winners do.
  };

  static std::vector<Merged> Merge(std::span<const KeyChange> changes);
  Status Try(std::span<const KeyChange> changes, std::vector<Revision>& revisions, bool& refused);
  // True if it has guessed that new keys have no rows. The insert of one that has then fails.
  StatusOr<bool> ReadPresent(std::vector<Merged>& merged, const Versions& own);
  StatusOr<Versions> LoadVersions(const std::vector<Merged>& merged);
  bool Beats(const Version& own, const KeyChange& change) const;
  StatusOr<Decision> Decide(const std::vector<Merged>& merged, const Versions& own);
  static void Restate(const Merged& change, Decision& decision);
  StatusOr<Write> WriteFor(const Merged& change);
  std::optional<Revision> ConflictOf(const Merged& change, bool wins) const;
  Status Carry(const Decision& decision, bool guessed);

  const Sites& sites_;
  Peer& peer_;
  OwnVersions& versions_;
  const TwoWayState& state_;
  const ConflictRule rule_;
  int pause_in_guessing_ = 0;
};

}  // namespace dbe

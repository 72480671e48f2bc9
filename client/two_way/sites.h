// The two sites of one direction: their sources, the tables that they share, and whose updates travel.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "client/subscription.h"
#include "client/two_way/peer.h"

namespace dbe {

struct SiteSource {
  Remote* remote = nullptr;
  std::string name;
  std::string lineage;
};

// Where one update was first made, and when.
struct Provenance {
  enum class Kind { kTravels, kSideEffect, kIgnored };

  Kind kind = Kind::kTravels;
  std::string_view site;
  std::string_view via;
  int64_t time = 0;
  const pb::Origin* origin = nullptr;
};

class Sites {
 public:
  Sites(SiteSource incoming, SiteSource own, std::set<std::string> ignored_writers)
      : incoming_(std::move(incoming)), own_(std::move(own)), ignored_writers_(std::move(ignored_writers)) {}

  const SiteSource& incoming() const { return incoming_; }
  const SiteSource& own() const { return own_; }

  // Looks at both sites' tables anew. Tables returned before are then no longer valid.
  Status Refresh();
  const LayoutList& incoming_layouts() const { return incoming_layouts_; }
  // True if the target had not got that far when it was last looked at.
  bool NoteOwnLayout(const Layout& layout) {
    return std::exchange(newest_own_layout_, std::max(newest_own_layout_, layout.id())) < layout.id();
  }
  // For a layout of the source, or of the target's own audit. Null if the other site has no such table.
  StatusOr<const SharedTable*> TableFor(const LayoutPtr& layout, bool of_own);
  // Says what only one site has.
  void WarnOfUnshared();

  // The views live as long as the batch.
  Provenance ProvenanceOf(const Batch& batch, const Update& update, int64_t commit_time, bool of_own) const;

 private:
  const SiteSource incoming_;
  const SiteSource own_;
  const std::set<std::string> ignored_writers_;
  LayoutList incoming_layouts_;
  LayoutList own_layouts_;
  uint32_t newest_own_layout_ = 0;
  std::map<std::pair<bool, uint32_t>, std::optional<SharedTable>> tables_;
};

}  // namespace dbe

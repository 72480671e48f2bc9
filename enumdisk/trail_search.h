// Finds trails without writing anything. So it opens no catalog, for which SQLite would make files.
#pragma once

#include <absl/time/time.h>

#include <set>

#include "cache/trail_folder.h"

namespace dbe {

struct FoundTrail {
  Path folder;
  Status problem;  // If it cannot be read, only the folder and the numbers are set.
  std::string kind;
  pb::TrailLabel label;
  Identity identity;
  uint32_t first_afn = 0;
  uint32_t last_afn = 0;
  uint64_t bytes = 0;
};

struct Search {
  std::vector<FoundTrail> trails;
  bool complete = true;  // Otherwise time ran out.
};

// Nearest first, through no link, and into none of `other_volumes`.
Search SearchForTrails(const Path& root, const std::set<Path>& other_volumes, absl::Duration patience);

}  // namespace dbe

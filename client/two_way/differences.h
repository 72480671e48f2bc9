#pragma once

#include "client/two_way/sites.h"

namespace dbe {

struct Compared {
  Position incoming;
  Position own;
};

// Reads both sites' shared tables, prints how they differ, and adds the first differing keys to `revisions`.
// Returns where each was read.
StatusOr<Compared> CompareSites(Sites& sites, const std::stop_token& stop, std::vector<Revision>& revisions);

}  // namespace dbe

// Moves a trail's older audit files to other disks. Each leaves a link under its own name, so that readers, retention
// and repair find it as before.
#pragma once

#include <stop_token>

#include "cache/retention.h"

namespace dbe {

// Fails if the disk of one of the policy's folders is away.
Status CheckOffloadFolders(const TrailFolder& folder, const OffloadPolicy& policy);

// Applies retention, then offloads what is left beyond the ring. That takes long, so it is for housekeeping threads and
// the ends of commands. Any process may call it. A file stays where it is until its copy is synced and read back.
Status RetainAndOffload(const TrailFolder& folder, const RetentionPolicy& policy, const std::stop_token& stop);

}  // namespace dbe

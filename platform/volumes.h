#pragma once

#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

struct Volume {
  std::string device;
  Path mount;
  std::string type;
};

struct VolumeSpace {
  uint64_t bytes = 0;
  uint64_t free_bytes = 0;
};

// Those that can hold files. It touches none of them.
std::vector<Volume> ListVolumes();
// Those that the system keeps for itself, where a search is of no use.
std::vector<Path> SystemFolders();
// It may hang, on a share whose server is gone.
StatusOr<VolumeSpace> SpaceOf(const Volume& volume);

}  // namespace dbe

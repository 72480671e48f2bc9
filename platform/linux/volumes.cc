#include "platform/volumes.h"

#include <mntent.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <set>

namespace dbe {

std::vector<Volume> ListVolumes() {
  const std::set<std::string_view> of_the_kernel = {
      "autofs", "binfmt_misc", "bpf",        "cgroup",     "cgroup2",   "configfs", "debugfs",
      "devpts", "devtmpfs",    "efivarfs",   "fusectl",    "hugetlbfs", "mqueue",   "nsfs",
      "proc",   "pstore",      "rpc_pipefs", "securityfs", "selinuxfs", "sysfs",    "tracefs"};
  std::vector<Volume> volumes;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(::setmntent("/proc/self/mounts", "r"), &::endmntent);
  while (const mntent* entry = table ? ::getmntent(table.get()) : nullptr) {
    std::erase_if(volumes, [&](const Volume& hidden) { return hidden.mount == entry->mnt_dir; });
    if (!of_the_kernel.contains(entry->mnt_type))
      volumes.push_back({entry->mnt_fsname, entry->mnt_dir, entry->mnt_type});
  }
  return volumes;
}

std::vector<Path> SystemFolders() { return {"/proc", "/sys", "/dev"}; }

StatusOr<VolumeSpace> SpaceOf(const Volume& volume) {
  struct statvfs facts = {};
  if (::statvfs(volume.mount.c_str(), &facts) != 0 || ::access(volume.mount.c_str(), R_OK) != 0)
    return SystemError(errno, "read", volume.mount.string());
  return VolumeSpace{facts.f_blocks * facts.f_frsize, facts.f_bavail * facts.f_frsize};
}

}  // namespace dbe

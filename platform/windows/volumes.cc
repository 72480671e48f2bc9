#include "platform/volumes.h"

#include <winnetwk.h>

#include <array>

#include "platform/windows/win32.h"

namespace dbe {
namespace {

using win32::narrow;
using Name = std::array<wchar_t, MAX_PATH>;

void AddLocalVolumes(std::vector<Volume>& volumes) {
  Name volume = {};
  HANDLE search = ::FindFirstVolumeW(volume.data(), volume.size());
  if (search == INVALID_HANDLE_VALUE) return;
  do {
    std::wstring mounts(UNICODE_STRING_MAX_CHARS, L'\0');
    DWORD size = 0;
    ::GetVolumePathNamesForVolumeNameW(volume.data(), mounts.data(), mounts.size(), &size);
    // One with no letter or folder is reached by its own name.
    const Path mount = mounts.front() == L'\0' ? volume.data() : mounts.c_str();
    Name type = {};
    ::GetVolumeInformationW(mount.c_str(), nullptr, 0, nullptr, nullptr, nullptr, type.data(), type.size());
    volumes.push_back({narrow(volume.data()), mount, narrow(type.data())});
  } while (::FindNextVolumeW(search, volume.data(), volume.size()));
  ::FindVolumeClose(search);
}

// Those that this user is connected to, with a letter or without.
void AddShares(std::vector<Volume>& volumes) {
  HANDLE search = nullptr;
  if (::WNetOpenEnumW(RESOURCE_CONNECTED, RESOURCETYPE_DISK, 0, nullptr, &search) != NO_ERROR) return;
  std::vector<NETRESOURCEW> found(1024);  // The first is followed by its texts.
  for (DWORD count = 1, size = found.size() * sizeof(NETRESOURCEW);
       ::WNetEnumResourceW(search, &count, found.data(), &size) == NO_ERROR;) {
    const NETRESOURCEW& share = found.front();
    const bool has_letter = share.lpLocalName != nullptr && *share.lpLocalName != L'\0';
    volumes.push_back(
        {narrow(share.lpRemoteName), Path(has_letter ? share.lpLocalName : share.lpRemoteName) += "\\", "share"});
  }
  ::WNetCloseEnum(search);
}

}  // namespace

std::vector<Volume> ListVolumes() {
  std::vector<Volume> volumes;
  AddLocalVolumes(volumes);
  AddShares(volumes);
  return volumes;
}

std::vector<Path> SystemFolders() {
  Name folder = {};
  ::GetWindowsDirectoryW(folder.data(), folder.size());
  return {folder.data()};
}

StatusOr<VolumeSpace> SpaceOf(const Volume& volume) {
  ULARGE_INTEGER free = {};
  ULARGE_INTEGER all = {};
  DBE_TRY(win32::Outcome(::GetDiskFreeSpaceExW(volume.mount.c_str(), &free, &all, nullptr), "read", volume.mount));
  return VolumeSpace{all.QuadPart, free.QuadPart};
}

}  // namespace dbe

#include "platform/file.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/windows/names.h"

namespace dbe {
namespace {

using win32::HandleOf;
using win32::Outcome;

constexpr size_t kMostBytesPerCall = 1 << 30;
// Locks keep others from the bytes that they cover, so these lie past any file's end. The first is what a holder must
// win. The second is only looked at, so that a look cannot make a claim fail.
constexpr uint64_t kClaimByte = uint64_t{1} << 62;
constexpr uint64_t kPresenceByte = kClaimByte + 1;

OVERLAPPED At(uint64_t offset) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

bool Lock(const Descriptor& file, uint64_t byte, DWORD flags) {
  OVERLAPPED place = At(byte);
  return ::LockFileEx(HandleOf(file), flags, 0, 1, 0, &place);
}

}  // namespace

StatusOr<File> File::Open(const Path& path, Mode mode) {
  const DWORD access = mode == Mode::kRead ? GENERIC_READ : GENERIC_READ | GENERIC_WRITE;
  File file;
  file.descriptor_ = win32::Find(path, access);
  if (!file.is_open() && mode != Mode::kRead) file.descriptor_ = win32::Open(path, access, OPEN_ALWAYS);
  DBE_TRY(Outcome(file.is_open(), "open", path));
  file.path_ = path;
  if (mode == Mode::kReplace) DBE_TRY(file.Truncate(0));
  return file;
}

StatusOr<size_t> File::ReadAt(uint64_t offset, char* buffer, size_t size) const {
  size_t done = 0;
  while (done < size) {
    OVERLAPPED place = At(offset + done);
    DWORD got = 0;
    const auto wanted = static_cast<DWORD>(std::min(size - done, kMostBytesPerCall));
    DBE_TRY(Outcome(
        ::ReadFile(HandleOf(descriptor_), buffer + done, wanted, &got, &place) || ::GetLastError() == ERROR_HANDLE_EOF,
        "read", path_));
    if (got == 0) break;
    done += got;
  }
  return done;
}

Status File::WriteAt(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    OVERLAPPED place = At(offset);
    DWORD put = 0;
    const auto size = static_cast<DWORD>(std::min(bytes.size(), kMostBytesPerCall));
    DBE_TRY(Outcome(::WriteFile(HandleOf(descriptor_), bytes.data(), size, &put, &place), "write", path_));
    bytes.remove_prefix(put);
    offset += put;
  }
  return Ok();
}

Status File::Truncate(uint64_t size) const {
  FILE_END_OF_FILE_INFO end = {};
  end.EndOfFile.QuadPart = static_cast<int64_t>(size);
  return Outcome(::SetFileInformationByHandle(HandleOf(descriptor_), FileEndOfFileInfo, &end, sizeof end), "trim",
                 path_);
}

Status File::Sync() const { return Outcome(::FlushFileBuffers(HandleOf(descriptor_)), "sync", path_); }

// The system's lazy writer does this by itself.
void File::StartSync() const {}

// Opening a file without buffering drops its cached pages.
void File::ForgetCached() const { win32::Open(path_, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_NO_BUFFERING); }

// NTFS tells watches of a write only once it reaches the disk, but of a time that is set at once.
void File::Announce() const { SetModified(absl::Now()).IgnoreError(); }

Status File::SetModified(absl::Time time) const {
  const int64_t ticks = (time - win32::kEpoch) / win32::kTick;
  const FILETIME stamp = {static_cast<DWORD>(ticks), static_cast<DWORD>(ticks >> 32)};
  const auto set = [&](const Descriptor& file) { return ::SetFileTime(HandleOf(file), nullptr, nullptr, &stamp); };
  // One that is open for reading lacks the right.
  return Outcome(set(descriptor_) || set(win32::Open(path_, FILE_WRITE_ATTRIBUTES)), "set the time of", path_);
}

// The bits have no counterpart, so the file stays private.
Status File::SetMode(uint32_t /*mode*/) const { return Ok(); }

StatusOr<uint64_t> File::Size() const {
  LARGE_INTEGER size = {};
  DBE_TRY(Outcome(::GetFileSizeEx(HandleOf(descriptor_), &size), "inspect", path_));
  return size.QuadPart;
}

StatusOr<bool> File::TryLock() const {
  const bool locked = Lock(descriptor_, kClaimByte, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY) &&
                      Lock(descriptor_, kPresenceByte, LOCKFILE_EXCLUSIVE_LOCK);
  DBE_TRY(Outcome(locked || ::GetLastError() == ERROR_LOCK_VIOLATION, "lock", path_));
  return locked;
}

bool File::LockedElsewhere() const {
  if (!Lock(descriptor_, kPresenceByte, LOCKFILE_FAIL_IMMEDIATELY)) return ::GetLastError() == ERROR_LOCK_VIOLATION;
  OVERLAPPED place = At(kPresenceByte);
  ::UnlockFileEx(HandleOf(descriptor_), 0, 1, 0, &place);
  return false;
}

std::optional<bool> File::HasWriter() const {
  if (win32::Open(path_, GENERIC_READ, OPEN_EXISTING, 0, win32::kShareAll & ~FILE_SHARE_WRITE).valid()) return false;
  return ::GetLastError() == ERROR_SHARING_VIOLATION ? std::optional(true) : std::nullopt;
}

StatusOr<FileFacts> File::Facts() const { return win32::FactsOf(descriptor_, path_); }

Status SyncDirectory(const Path& path) {
  const Descriptor folder = win32::Open(path, FILE_ADD_SUBDIRECTORY);
  // A share has no such call; its server orders changes of names itself.
  return Outcome(folder.valid() && (::FlushFileBuffers(HandleOf(folder)) || ::GetLastError() == ERROR_INVALID_FUNCTION),
                 "sync", path);
}

StatusOr<FileFacts> Inspect(const Path& path) { return win32::FactsOf(win32::Find(path, FILE_READ_ATTRIBUTES), path); }

bool Exists(const Path& path) {
  return !path.empty() && (win32::Find(path, 0).valid() ||
                           ::GetFileAttributesW(win32::LongName(path).c_str()) != INVALID_FILE_ATTRIBUTES);
}

std::string NameForLibrary(const Path& path) {
  // Libraries add endings, and show the name in their errors.
  constexpr size_t kLongestPlainName = 230;
  const std::wstring name = win32::LongName(path);
  return name.size() > kLongestPlainName ? win32::narrow(name) : path.string();
}

}  // namespace dbe

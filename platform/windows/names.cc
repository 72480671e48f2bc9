#include "platform/windows/names.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <cstring>

#include "platform/native.h"
#include "platform/system.h"
#include "platform/text.h"
#include "platform/windows/rights.h"

namespace dbe {
namespace {

using win32::HandleOf;
using win32::LongName;
using win32::Outcome;

constexpr char kNew[] = ".dbe-new";
constexpr char kLink[] = ".dbe-link";
constexpr char kGone[] = ".dbe-gone";
// Virus scanners and editors hold files for a moment.
constexpr absl::Duration kPatience = absl::Seconds(2);

// MinGW-w64 10 lacks these names.
constexpr auto kDispositionEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(21);
constexpr auto kRenameEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
constexpr DWORD kForced = 1;  // Replace, or delete.
constexpr DWORD kPosix = 2;

Path With(Path path, const char* ending) { return path += ending; }
bool IsMissing() { return ::GetLastError() == ERROR_FILE_NOT_FOUND; }
bool IsThere(const Path& path) { return ::GetFileAttributesW(LongName(path).c_str()) != INVALID_FILE_ATTRIBUTES; }

template <typename Attempt>
bool Patiently(Attempt attempt) {
  const absl::Time deadline = absl::Now() + kPatience;
  while (!attempt()) {
    if (::GetLastError() != ERROR_SHARING_VIOLATION || absl::Now() >= deadline) return false;
    ::Sleep(5);
  }
  return true;
}

Descriptor OpenName(const Path& path) {
  Descriptor file;
  Patiently([&] { return (file = win32::Open(path, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT)).valid(); });
  return file;
}

bool Move(const Descriptor& file, const Path& to, DWORD flags) {
  const std::wstring name = LongName(to);
  std::string bytes(sizeof(FILE_RENAME_INFO) + name.size() * sizeof(wchar_t), '\0');
  auto* const order = reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  std::memcpy(order, &flags, sizeof flags);
  order->FileNameLength = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  std::memcpy(order->FileName, name.data(), order->FileNameLength);
  return ::SetFileInformationByHandle(HandleOf(file), (flags & kPosix) != 0 ? kRenameEx : FileRenameInfo, order,
                                      static_cast<DWORD>(bytes.size()));
}

// Frees the name at once. While the file is open elsewhere, it may have to wait in `bin`.
bool Discard(const Descriptor& file, const Path& bin) {
  DWORD flags = kForced | kPosix;
  if (::SetFileInformationByHandle(HandleOf(file), kDispositionEx, &flags, sizeof flags)) return true;
  const bool moved = Move(file, bin / (RandomHex(8) + kGone), 0);
  FILE_DISPOSITION_INFO at_last_close = {TRUE};
  return ::SetFileInformationByHandle(HandleOf(file), FileDispositionInfo, &at_last_close, sizeof at_last_close) ||
         moved;
}

Status RemoveName(const Path& path, const Path& bin) {
  const Descriptor file = OpenName(path);
  Status status = Outcome(file.valid(), "remove", path);
  if (!status.ok()) return absl::IsNotFound(status) ? Ok() : status;
  if ((::GetFileAttributesW(LongName(path).c_str()) & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) ==
      FILE_ATTRIBUTE_DIRECTORY) {
    DBE_ASSIGN(const std::vector<std::string> names, win32::NamesInFolder(path));
    for (const std::string& name : names) {
      if (const Status removed = RemoveName(path / name, bin); !name.ends_with(kGone)) DBE_TRY(removed);
    }
  }
  return Outcome(Discard(file, bin), "remove", path);
}

Status RemoveStandIns(const Path& path) {
  DBE_TRY(RemoveName(With(path, kNew), path.parent_path()));
  return RemoveName(With(path, kLink), path.parent_path());
}

bool FinishReplacing(const Path& path) {
  return ::MoveFileExW(LongName(With(path, kNew)).c_str(), LongName(path).c_str(), 0);
}

Status ReplaceInSteps(const Descriptor& file, const Path& to) {
  const absl::Time deadline = absl::Now() + kPatience;
  // Opened first: by the time that it goes, another process may have given its name to our file.
  Descriptor old = OpenName(to);
  DBE_TRY(Outcome(old.valid() || IsMissing(), "replace", to));
  if (win32::FactsOf(old, to).value_or(FileFacts()).is_folder) return Refused("{} is a folder", to.string());
  while (!Move(file, With(to, kNew), kForced)) {
    DBE_TRY(Outcome(absl::Now() < deadline, "replace", to));
    ::Sleep(1);
  }
  do {
    if (old.valid()) Discard(std::exchange(old, Descriptor()), to.parent_path());
    if (FinishReplacing(to) || IsMissing()) return Ok();
    DBE_TRY(Outcome(absl::Now() < deadline, "replace", to));
    old = OpenName(to);
  } while (IsThere(With(to, kNew)));
  return Ok();
}

}  // namespace

Descriptor win32::Find(const Path& path, DWORD access) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    Descriptor file = Open(path, access);
    if (file.valid() || !IsMissing()) return file;
    FinishReplacing(path);
  }
  const std::optional<Path> target = IsStandIn(path.filename().string()) ? std::nullopt : LinkTarget(path);
  return Open(target.value_or(path), access);
}

bool win32::IsStandIn(const std::string& name) {
  return std::ranges::any_of(std::array{kNew, kLink, kGone},
                             [&](const char* end) { return Lower(name).ends_with(end); });
}

Status native::Rename(const Path& from, const Path& to) {
  const Descriptor file = OpenName(from);
  DBE_TRY(Outcome(file.valid(), "rename", from));
  DBE_TRY(RemoveName(With(from, kNew), from.parent_path()));
  if (!Move(file, to, kForced | kPosix) && !Move(file, to, kForced)) {
    const DWORD error = ::GetLastError();
    DBE_TRY(Outcome(error == ERROR_ACCESS_DENIED || error == ERROR_SHARING_VIOLATION, "rename", from));
    DBE_TRY(ReplaceInSteps(file, to));
  }
  return RemoveName(With(to, kLink), to.parent_path());
}

Status native::MakeDirectory(const Path& path) {
  return Outcome(
      ::CreateDirectoryW(LongName(path).c_str(), win32::PrivateRights()) || ::GetLastError() == ERROR_ALREADY_EXISTS,
      "create the folder", path);
}

Status ReplaceWithLink(const Path& path, const Path& target) {
  DBE_TRY(ReplaceFile(With(path, kLink), target.string()));
  DBE_TRY(RemoveName(With(path, kNew), path.parent_path()));
  DBE_TRY(RemoveName(path, path.parent_path()));
  return SyncDirectory(path.parent_path());
}

std::optional<Path> LinkTarget(const Path& path) {
  if (!IsThere(With(path, kLink)) || IsThere(path)) return std::nullopt;
  const StatusOr<std::string> target = ReadFile(With(path, kLink));
  return target.ok() ? std::optional<Path>(*target) : std::nullopt;
}

Status Remove(const Path& path) {
  DBE_TRY(RemoveStandIns(path));
  return RemoveName(path, path.parent_path());
}

StatusOr<std::vector<std::string>> ListDirectory(const Path& path) {
  StatusOr<std::vector<std::string>> names = win32::NamesInFolder(path);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  DBE_TRY(names.status());
  for (std::string& name : *names) {
    if (name.ends_with(kGone)) ::DeleteFileW(LongName(path / name).c_str());  // A crash may have left it.
    if (win32::IsStandIn(name)) name.resize(name.ends_with(kGone) ? 0 : name.rfind('.'));
  }
  std::erase(*names, "");
  std::ranges::sort(*names);
  names->erase(std::unique(names->begin(), names->end()), names->end());
  return names;
}

}  // namespace dbe

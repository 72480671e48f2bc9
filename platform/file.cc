#include "platform/file.h"

#include <absl/time/clock.h>

#include <boost/filesystem/operations.hpp>

#include "platform/full_path.h"
#include "platform/native.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

namespace fs = boost::filesystem;

Path Parent(const Path& path) { return path.has_parent_path() ? path.parent_path() : Path("."); }

}  // namespace

StatusOr<std::string> ReadFile(const Path& path, uint64_t limit_bytes) {
  DBE_ASSIGN(const File file, File::Open(path, File::Mode::kRead));
  DBE_ASSIGN(const uint64_t size, file.Size());
  if (size > limit_bytes) return Refused("{} is past the limit of {}", path.string(), FormatBytes(limit_bytes));
  std::string contents(size, '\0');
  DBE_ASSIGN(const size_t got, file.ReadAt(0, contents.data(), size));
  contents.resize(got);
  return contents;
}

namespace {

Status Replace(const Path& path, std::string_view contents, bool durable, bool keep_rights) {
  const Path temporary = path.string() + "." + RandomHex(4) + ".tmp";
  const auto write = [&]() -> Status {
    DBE_ASSIGN(const File file, File::Open(temporary, File::Mode::kReplace));
    if (keep_rights) DBE_TRY(native::CopyRights(path, temporary));
    DBE_TRY(file.WriteAt(0, contents));
    if (!durable) return native::Rename(temporary, path);
    DBE_TRY(file.Sync());
    return Rename(temporary, path);
  };
  Status status = write();
  if (!status.ok()) Remove(temporary).IgnoreError();
  return status;
}

}  // namespace

Status ReplaceFile(const Path& path, std::string_view contents, bool durable) {
  return Replace(path, contents, durable, /*keep_rights=*/false);
}

Status RewriteFile(const Path& path, std::string_view contents) {
  return Replace(path, contents, /*durable=*/true, /*keep_rights=*/true);
}

Status Touch(const Path& path) {
  if (Exists(path)) return Ok();
  DBE_TRY(MakeDirectories(Parent(path)));
  DBE_TRY(File::Open(path, File::Mode::kWrite).status());
  return SyncDirectory(Parent(path));
}

Status Rename(const Path& from, const Path& to) {
  DBE_TRY(native::Rename(from, to));
  return SyncDirectory(Parent(to));
}

Status MakeDirectories(const Path& path) {
  if (Exists(path)) return Ok();
  if (path.has_relative_path()) DBE_TRY(MakeDirectories(Parent(path)));
  DBE_TRY(native::MakeDirectory(path));
  return SyncDirectory(Parent(path));
}

StatusOr<uint64_t> FreeBytes(const Path& path) {
  if (!Exists(path) && path.has_relative_path()) return FreeBytes(Parent(path));
  boost::system::error_code error;
  const fs::space_info space = fs::space(NameForLibrary(path), error);
  if (error) return SystemError(error.value(), "inspect", path.string());
  return space.available;
}

StatusOr<File> LockFile(const Path& path, absl::Duration patience) {
  DBE_TRY(MakeDirectories(Parent(path)));
  DBE_ASSIGN(File file, File::Open(path, File::Mode::kWrite));
  const absl::Time deadline = absl::Now() + patience;
  while (true) {
    DBE_ASSIGN(const bool locked, file.TryLock());
    if (locked) return file;
    if (absl::Now() >= deadline) return Error(StatusCode::kAborted, "another process holds {}", path.string());
    absl::SleepFor(absl::Milliseconds(10));
  }
}

bool IsLocked(const Path& path) {
  const StatusOr<File> file = File::Open(path, File::Mode::kRead);
  return file.ok() && file->LockedElsewhere();
}

std::optional<Path> PathAfter(std::string_view scheme, std::string_view text, const Path& directory) {
  if (!text.starts_with(scheme) || text == scheme) return std::nullopt;
  return FullPath(std::string(text.substr(scheme.size())), directory);
}

}  // namespace dbe

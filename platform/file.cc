#include "platform/file.h"

#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/filesystem/operations.hpp>
#include <cerrno>
#include <csignal>

#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

namespace fs = boost::filesystem;

Status Outcome(bool succeeded, std::string_view action, const Path& path) {
  return succeeded ? Ok() : SystemError(errno, action, path.string());
}

Status Outcome(const boost::system::error_code& error, std::string_view action, const Path& path) {
  return error ? SystemError(error.value(), action, path.string()) : Ok();
}

Path Parent(const Path& path) { return path.has_parent_path() ? path.parent_path() : Path("."); }

StatusOr<FileFacts> FactsOf(int base, const char* name, const Path& path) {
  struct statx facts = {};
  DBE_TRY(
      Outcome(::statx(base, name, base == AT_FDCWD ? 0 : AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &facts) == 0,
              "inspect", path));
  const auto time = [](const statx_timestamp& stamp) {
    return absl::FromUnixSeconds(stamp.tv_sec) + absl::Nanoseconds(stamp.tv_nsec);
  };
  return FileFacts{
      facts.stx_size,          time(facts.stx_mtime),
      time(facts.stx_ctime),   fmt::format("{}-{}", facts.stx_ino, absl::ToUnixNanos(time(facts.stx_btime))),
      S_ISREG(facts.stx_mode), S_ISDIR(facts.stx_mode),
      facts.stx_mode & 0777U,  facts.stx_nlink};
}

struct flock WholeFileLock() {
  struct flock lock = {};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  return lock;
}

}  // namespace

StatusOr<File> File::Open(const Path& path, Mode mode) {
  const int flags = mode == Mode::kRead ? O_RDONLY : O_RDWR | O_CREAT | (mode == Mode::kReplace ? O_TRUNC : 0);
  File file;
  file.descriptor_ = Descriptor(::open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
  DBE_TRY(Outcome(file.is_open(), "open", path));
  file.path_ = path;
  return file;
}

StatusOr<size_t> File::ReadAt(uint64_t offset, char* buffer, size_t size) const {
  size_t done = 0;
  while (done < size) {
    const ssize_t got = ::pread(descriptor_.get(), buffer + done, size - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    DBE_TRY(Outcome(got > 0, "read", path_));
    done += got;
  }
  return done;
}

Status File::WriteAt(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = ::pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    DBE_TRY(Outcome(put >= 0, "write", path_));
    bytes.remove_prefix(put);
    offset += put;
  }
  return Ok();
}

Status File::Truncate(uint64_t size) const {
  return Outcome(::ftruncate(descriptor_.get(), static_cast<off_t>(size)) == 0, "trim", path_);
}

Status File::Sync() const { return Outcome(::fdatasync(descriptor_.get()) == 0, "sync", path_); }

void File::StartSync() const { ::sync_file_range(descriptor_.get(), 0, 0, SYNC_FILE_RANGE_WRITE); }

void File::ForgetCached() const { ::posix_fadvise(descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED); }

Status File::SetModified(absl::Time time) const {
  const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, absl::ToTimespec(time)};
  return Outcome(::futimens(descriptor_.get(), times.data()) == 0, "set the time of", path_);
}

Status File::SetMode(uint32_t mode) const {
  return Outcome(::fchmod(descriptor_.get(), mode & 0777U) == 0, "set the rights of", path_);
}

StatusOr<uint64_t> File::Size() const {
  struct stat facts = {};
  DBE_TRY(Outcome(::fstat(descriptor_.get(), &facts) == 0, "inspect", path_));
  return static_cast<uint64_t>(facts.st_size);
}

StatusOr<bool> File::TryLock() const {
  struct flock lock = WholeFileLock();
  if (::fcntl(descriptor_.get(), F_OFD_SETLK, &lock) == 0) return true;
  DBE_TRY(Outcome(errno == EAGAIN || errno == EACCES, "lock", path_));
  return false;
}

StatusOr<FileFacts> File::Facts() const { return FactsOf(descriptor_.get(), "", path_); }

std::optional<bool> File::HasWriter() const {
  // A writer that comes during the lease raises a signal, so it is one that is ignored.
  ::fcntl(descriptor_.get(), F_SETSIG, SIGURG);
  if (::fcntl(descriptor_.get(), F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN ? std::optional(true) : std::nullopt;
  ::fcntl(descriptor_.get(), F_SETLEASE, F_UNLCK);
  return false;
}

bool File::LockedElsewhere() const {
  struct flock lock = WholeFileLock();
  return ::fcntl(descriptor_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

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

Status Replace(const Path& path, std::string_view contents, bool durable, const struct stat* like) {
  const Path temporary = path.string() + "." + RandomHex(4) + ".tmp";
  const auto write = [&]() -> Status {
    DBE_ASSIGN(const File file, File::Open(temporary, File::Mode::kReplace));
    if (like != nullptr) {
      std::ignore = ::chown(temporary.c_str(), like->st_uid, like->st_gid);
      DBE_TRY(Outcome(::chmod(temporary.c_str(), like->st_mode) == 0, "replace", path));
    }
    DBE_TRY(file.WriteAt(0, contents));
    if (!durable) return Outcome(::rename(temporary.c_str(), path.c_str()) == 0, "replace", path);
    DBE_TRY(file.Sync());
    return Rename(temporary, path);
  };
  Status status = write();
  if (!status.ok()) Remove(temporary).IgnoreError();
  return status;
}

}  // namespace

Status ReplaceFile(const Path& path, std::string_view contents, bool durable) {
  return Replace(path, contents, durable, nullptr);
}

Status RewriteFile(const Path& path, std::string_view contents) {
  struct stat facts = {};
  DBE_TRY(Outcome(::stat(path.c_str(), &facts) == 0, "replace", path));
  return Replace(path, contents, /*durable=*/true, &facts);
}

Status Touch(const Path& path) {
  if (Exists(path)) return Ok();
  DBE_TRY(MakeDirectories(Parent(path)));
  DBE_TRY(File::Open(path, File::Mode::kWrite).status());
  return SyncDirectory(Parent(path));
}

Status Rename(const Path& from, const Path& to) {
  DBE_TRY(Outcome(::rename(from.c_str(), to.c_str()) == 0, "rename", from));
  return SyncDirectory(Parent(to));
}

Status ReplaceWithLink(const Path& path, const Path& target) {
  const Path temporary = path.string() + ".link.tmp";
  DBE_TRY(Remove(temporary));
  DBE_TRY(Outcome(::symlink(target.c_str(), temporary.c_str()) == 0, "link", path));
  return Rename(temporary, path);
}

std::optional<Path> LinkTarget(const Path& path) {
  boost::system::error_code error;
  const Path target = fs::read_symlink(path, error);
  return error ? std::nullopt : std::optional(target);
}

Status Remove(const Path& path) {
  boost::system::error_code error;
  fs::remove_all(path, error);
  return error.value() == ENOENT ? Ok() : Outcome(error, "remove", path);
}

Status MakeDirectories(const Path& path) {
  if (Exists(path)) return Ok();
  DBE_TRY(MakeDirectories(Parent(path)));
  DBE_TRY(Outcome(::mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST, "create the folder", path));
  return SyncDirectory(Parent(path));
}

Status SyncDirectory(const Path& path) {
  const Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return Outcome(directory.valid() && ::fsync(directory.get()) == 0, "sync", path);
}

StatusOr<std::vector<std::string>> ListDirectory(const Path& path) {
  std::vector<std::string> names;
  boost::system::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  if (error.value() != ENOENT) DBE_TRY(Outcome(error, "list", path));
  std::ranges::sort(names);
  return names;
}

StatusOr<FileFacts> Inspect(const Path& path) { return FactsOf(AT_FDCWD, path.c_str(), path); }

bool Exists(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

StatusOr<uint64_t> FreeBytes(const Path& path) {
  if (!Exists(path)) return FreeBytes(Parent(path));
  boost::system::error_code error;
  const fs::space_info space = fs::space(path, error);
  DBE_TRY(Outcome(error, "inspect", path));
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
  return fs::absolute(std::string(text.substr(scheme.size())), directory).lexically_normal();
}

}  // namespace dbe

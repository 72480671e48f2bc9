#include "platform/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/filesystem/operations.hpp>
#include <cerrno>
#include <csignal>

#include "platform/native.h"

namespace dbe {
namespace {

namespace fs = boost::filesystem;

Status Outcome(bool succeeded, std::string_view action, const Path& path) {
  return succeeded ? Ok() : SystemError(errno, action, path.string());
}

Status Outcome(const boost::system::error_code& error, std::string_view action, const Path& path) {
  return error ? SystemError(error.value(), action, path.string()) : Ok();
}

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

void File::Announce() const {}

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

Status native::Rename(const Path& from, const Path& to) {
  return Outcome(::rename(from.c_str(), to.c_str()) == 0, "rename", from);
}

Status native::MakeDirectory(const Path& path) {
  return Outcome(::mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST, "create the folder", path);
}

Status native::CopyRights(const Path& from, const Path& to) {
  struct stat facts = {};
  DBE_TRY(Outcome(::stat(from.c_str(), &facts) == 0, "replace", from));
  std::ignore = ::chown(to.c_str(), facts.st_uid, facts.st_gid);
  return Outcome(::chmod(to.c_str(), facts.st_mode) == 0, "replace", from);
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

std::string NameForLibrary(const Path& path) { return path.string(); }

}  // namespace dbe

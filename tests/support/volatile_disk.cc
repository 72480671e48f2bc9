#include "tests/support/volatile_disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <boost/filesystem/operations.hpp>
#include <mutex>

namespace dbe {
namespace {

std::recursive_mutex disk_mutex;
VolatileDisk* current_disk = nullptr;  // Guarded by disk_mutex.

template <typename Value>
void AddVersion(std::vector<Value>& versions, Value first, Value version) {
  if (versions.empty()) versions.push_back(std::move(first));
  if (versions.back() != version) versions.push_back(std::move(version));
}

template <typename Value>
const Value& Choose(const std::vector<Value>& versions, VolatileDisk::Crash crash, std::mt19937& random) {
  if (crash == VolatileDisk::Crash::kMix) return versions[random() % versions.size()];
  return crash == VolatileDisk::Crash::kKeepAll ? versions.back() : versions.front();
}

Path PathOf(int descriptor) {
  boost::system::error_code ignored;
  return boost::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", descriptor), ignored);
}

// Under the lock, or a repack's thread could look at the folder during a rename and see neither name.
template <typename Call>
long Noted(std::string_view verb, const Path& file, Call call) {
  const std::lock_guard lock(disk_mutex);
  const long result = call();
  const int error = errno;
  VolatileDisk::Note(verb, file);
  errno = error;
  return result;
}

}  // namespace

VolatileDisk::VolatileDisk(Path folder, std::function<bool(const std::string&)> is_removed)
    : folder_(std::move(folder)), is_removed_(std::move(is_removed)) {
  const std::lock_guard lock(disk_mutex);
  current_disk = this;
}

VolatileDisk::~VolatileDisk() {
  const std::lock_guard lock(disk_mutex);
  current_disk = nullptr;
}

size_t VolatileDisk::moment_count() const {
  const std::lock_guard lock(disk_mutex);
  return moments_.size();
}

std::vector<VolatileDisk::Moment> VolatileDisk::TakeMoments() {
  const std::lock_guard lock(disk_mutex);
  return std::move(moments_);
}

void VolatileDisk::Look() {
  std::map<std::string, FileId> present;
  for (const std::string& name : ListDirectory(folder_).value_or(std::vector<std::string>())) {
    struct stat facts = {};
    if (::stat((folder_ / name).c_str(), &facts) != 0 || !S_ISREG(facts.st_mode) || name.ends_with("-shm")) continue;
    // Closing a file would drop SQLite's locks on it, so each is opened once.
    if (!files_.contains(facts.st_ino)) files_[facts.st_ino] = Descriptor(::open((folder_ / name).c_str(), O_RDONLY));
    present[name] = facts.st_ino;
    now_.names.try_emplace(name);
    auto bytes = std::make_shared<std::string>(facts.st_size, '\0');
    bytes->resize(std::max<ssize_t>(0, ::pread(files_[facts.st_ino].get(), bytes->data(), bytes->size(), 0)));
    auto& versions = now_.contents[facts.st_ino];
    if (versions.empty()) versions.push_back(std::make_shared<std::string>());
    if (*versions.back() != *bytes) versions.push_back(bytes);
  }
  for (auto& [name, versions] : now_.names) AddVersion<FileId>(versions, 0, present[name]);
}

bool VolatileDisk::Note(std::string_view verb, const Path& file) {
  const std::lock_guard lock(disk_mutex);
  VolatileDisk* disk = current_disk;
  if (disk == nullptr || (file != disk->folder_ && file.parent_path() != disk->folder_)) return disk != nullptr;
  disk->Look();
  Moment& now = disk->now_;
  now.call = fmt::format("{} {}", verb, file == disk->folder_ ? "folder" : file.filename().string());
  disk->moments_.push_back(now);
  if (verb != "sync" || disk->is_removed_(now.call)) return true;
  const auto settle = [](auto& versions) { versions.erase(versions.begin(), versions.end() - 1); };
  if (file == disk->folder_) {
    for (auto& [name, versions] : now.names) settle(versions);
  } else if (const auto name = now.names.find(file.filename().string()); name != now.names.end()) {
    settle(now.contents[name->second.back()]);
  }
  disk->moments_.push_back(now);
  return true;
}

Status VolatileDisk::Restore(const Moment& moment, Crash crash, std::mt19937& random, const Path& folder) {
  DBE_TRY(Remove(folder));
  DBE_TRY(MakeDirectories(folder));
  for (const auto& [name, ids] : moment.names) {
    const FileId id = Choose(ids, crash, random);
    if (id == 0) continue;
    const auto& versions = moment.contents.at(id);
    // SQLite counts on whole sectors, and we do not.
    const size_t piece = name.starts_with("catalog") || random() % 2 == 0 ? 512 : 16;
    std::string bytes(Choose(versions, crash, random)->size(), '\xa5');
    for (size_t at = 0; at < bytes.size(); at += piece) {
      const std::string& version = *Choose(versions, crash, random);
      if (at < version.size()) version.copy(&bytes[at], std::min(piece, bytes.size() - at), at);
    }
    DBE_ASSIGN(const File file, File::Open(folder / name, File::Mode::kWrite));
    DBE_TRY(file.WriteAt(0, bytes));
  }
  return Ok();
}

}  // namespace dbe

extern "C" {

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return dbe::Noted("write", dbe::PathOf(file), [&] { return ::syscall(SYS_pwrite64, file, bytes, size, offset); });
}
ssize_t pwrite64(int file, const void* bytes, size_t size, off64_t offset) { return pwrite(file, bytes, size, offset); }
int ftruncate(int file, off_t size) noexcept {
  return static_cast<int>(dbe::Noted("trim", dbe::PathOf(file), [&] { return ::syscall(SYS_ftruncate, file, size); }));
}
int ftruncate64(int file, off64_t size) noexcept { return ftruncate(file, size); }
int rename(const char* from, const char* to) noexcept {
  return static_cast<int>(dbe::Noted("rename to", to, [&] { return ::renameat(AT_FDCWD, from, AT_FDCWD, to); }));
}
int unlink(const char* file) noexcept {
  return static_cast<int>(dbe::Noted("remove", file, [&] { return ::unlinkat(AT_FDCWD, file, 0); }));
}
int fsync(int file) {
  return dbe::VolatileDisk::Note("sync", dbe::PathOf(file)) ? 0 : static_cast<int>(::syscall(SYS_fsync, file));
}
int fdatasync(int file) { return fsync(file); }
}

#include "platform/subtree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "platform/native.h"

namespace dbe {
namespace {

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

Status Outcome(bool succeeded, std::string_view action, const std::string& path) {
  if (!succeeded && (errno == ELOOP || errno == ENOTDIR)) return native::NotFollowed(action, path);
  return succeeded ? Ok() : SystemError(errno, action, path);
}

struct Entry {
  int folder = -1;  // Valid until the next is reached.
  std::string name;
};

}  // namespace

struct Subtree::Walk {
  StatusOr<Entry> Reach(const std::string& path) {
    if (path.empty()) return Entry{root.get(), "."};
    DBE_ASSIGN(const std::vector<std::string> names, native::NamesIn(path));
    if (names.size() == 1) return Entry{root.get(), path};
    const std::string parent = path.substr(0, path.rfind('/'));
    if (parent != last_path) {
      Descriptor folder;
      for (size_t depth = 0; depth + 1 < names.size(); ++depth) {
        folder = Descriptor(::openat(depth == 0 ? root.get() : folder.get(), names[depth].c_str(), kFolderFlags));
        DBE_TRY(Outcome(folder.valid(), "open", parent));
      }
      last_folder = std::move(folder);
      last_path = parent;
    }
    return Entry{last_folder.get(), names.back()};
  }

  Descriptor root;
  std::string last_path;  // Files mostly come a folder at a time.
  Descriptor last_folder;
};

StatusOr<Subtree> Subtree::Open(const Path& root) {
  Descriptor folder(::open(root.c_str(), kFolderFlags & ~O_NOFOLLOW));
  if (!folder.valid()) return SystemError(errno, "open the folder", root.string());
  return Subtree(std::make_shared<Walk>(Walk{std::move(folder)}));
}

StatusOr<FileFacts> Subtree::Inspect(const std::string& path) {
  DBE_ASSIGN(const Entry entry, walk_->Reach(path));
  struct stat facts = {};
  DBE_TRY(Outcome(::fstatat(entry.folder, entry.name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) == 0, "inspect", path));
  return FileFacts{.size = static_cast<uint64_t>(facts.st_size),
                   .modified = absl::TimeFromTimespec(facts.st_mtim),
                   .is_regular = S_ISREG(facts.st_mode),
                   .is_folder = S_ISDIR(facts.st_mode),
                   .mode = facts.st_mode & 0777U};
}

StatusOr<std::vector<std::string>> Subtree::List(const std::string& path) {
  DBE_ASSIGN(const Entry entry, walk_->Reach(path));
  const int folder = ::openat(entry.folder, entry.name.c_str(), kFolderFlags);
  DBE_TRY(Outcome(folder >= 0, "list", path));
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(folder), &::closedir);
  std::vector<std::string> names;
  while (const dirent* found = ::readdir(listing.get())) {
    if (const std::string_view name = found->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

StatusOr<File> Subtree::OpenFile(const std::string& path, File::Mode mode) {
  DBE_ASSIGN(const Entry entry, walk_->Reach(path));
  File file;
  file.path_ = path;
  // Opening a pipe would otherwise wait for its other end.
  file.descriptor_ = Descriptor(
      ::openat(entry.folder, entry.name.c_str(),
               (mode == File::Mode::kRead ? O_RDONLY : O_RDWR | O_CREAT) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
               S_IRUSR | S_IWUSR));
  DBE_TRY(Outcome(file.is_open(), "open", path));
  DBE_ASSIGN(const FileFacts facts, file.Facts());
  if (!facts.is_regular) return Refused("{} is not a file", path);
  return file;
}

Status Subtree::MakeFolder(const std::string& path, uint32_t mode) {
  DBE_ASSIGN(const Entry entry, walk_->Reach(path));
  const bool made = ::mkdirat(entry.folder, entry.name.c_str(), S_IRWXU) == 0;
  DBE_TRY(Outcome(made || errno == EEXIST, "create the folder", path));
  const Descriptor folder(::openat(entry.folder, entry.name.c_str(), kFolderFlags));
  return Outcome(folder.valid() && (!made || ::fchmod(folder.get(), (mode & 0777U) | S_IRWXU) == 0),
                 "create the folder", path);
}

Status Subtree::Rename(const std::string& from, const std::string& to) {
  DBE_ASSIGN(const Entry source, walk_->Reach(from));
  DBE_ASSIGN(const Entry target, walk_->Reach(to));
  return Outcome(::renameat(target.folder, source.name.c_str(), target.folder, target.name.c_str()) == 0, "replace",
                 to);
}

Status Subtree::RemoveFile(const std::string& path) {
  DBE_ASSIGN(const Entry entry, walk_->Reach(path));
  return Outcome(::unlinkat(entry.folder, entry.name.c_str(), 0) == 0 || errno == ENOENT, "remove", path);
}

Status Subtree::SyncFolderOf(const std::string& path) {
  DBE_ASSIGN(const Entry entry, walk_->Reach(path));
  return Outcome(::fsync(entry.folder) == 0, "sync the folder of", path);
}

Status Subtree::SyncAll() {
  const Descriptor& folder = walk_->last_folder.valid() ? walk_->last_folder : walk_->root;
  return Outcome(::syncfs(folder.get()) == 0, "sync", walk_->last_path);
}

}  // namespace dbe

// The one way to the disk. Files and folders made here are their owner's alone.
#pragma once

#include <absl/time/time.h>

#include <boost/filesystem/path.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/descriptor.h"
#include "platform/status.h"

namespace dbe {

using Path = boost::filesystem::path;

struct FileFacts {
  uint64_t size = 0;
  absl::Time modified;
  absl::Time changed;    // In any way, even with `modified` set back.
  std::string identity;  // Stays when it is renamed, and is not given to a later file.
  bool is_regular = false;
  bool is_folder = false;
  uint32_t mode = 0;  // Its permissions.
  uint32_t names = 1;
};

class File {
 public:
  enum class Mode {
    kRead,
    kWrite,    // Creates the file if it is missing.
    kReplace,  // Also empties it.
  };

  File() = default;
  static StatusOr<File> Open(const Path& path, Mode mode);

  // Returns less than `size` only at the end of the file.
  StatusOr<size_t> ReadAt(uint64_t offset, char* buffer, size_t size) const;
  Status WriteAt(uint64_t offset, std::string_view bytes) const;
  Status Truncate(uint64_t size) const;
  // Makes the contents durable. A new file's name also needs SyncDirectory.
  Status Sync() const;
  StatusOr<uint64_t> Size() const;
  // Starts writing what is not on the disk yet, so that a later sync has less to wait for.
  void StartSync() const;
  // So that the next read of what has been synced comes from the disk.
  void ForgetCached() const;
  // Makes sure that watches see the writes so far.
  void Announce() const;
  Status SetModified(absl::Time time) const;
  Status SetMode(uint32_t mode) const;

  // Takes the file's lock until it is closed or the process dies. False if another open file has it.
  StatusOr<bool> TryLock() const;
  bool LockedElsewhere() const;
  // Whether a process on this machine has it open for writing. Empty if the system does not tell, as for another's
  // file.
  std::optional<bool> HasWriter() const;
  StatusOr<FileFacts> Facts() const;

  bool is_open() const { return descriptor_.valid(); }
  const Path& path() const { return path_; }

 private:
  friend class Subtree;

  Descriptor descriptor_;
  Path path_;
};

// For small files. A longer one is refused unread.
StatusOr<std::string> ReadFile(const Path& path, uint64_t limit_bytes = 64 << 20);
// Readers see the old contents or the new. With `durable`, so does a restart after a power loss.
Status ReplaceFile(const Path& path, std::string_view contents, bool durable = true);
// The same for a user's file, which keeps its permissions and, where that is allowed, its owner.
Status RewriteFile(const Path& path, std::string_view contents);
// Makes an empty file, and its folder, unless it exists. Durable when it returns.
Status Touch(const Path& path);
// Durable when it returns.
Status Rename(const Path& from, const Path& to);
// Puts a link to `target` in the place of `path`, durably.
Status ReplaceWithLink(const Path& path, const Path& target);
// Empty if it is no link. Only the functions here are sure to follow one.
std::optional<Path> LinkTarget(const Path& path);
// Removes a file or a whole folder. A missing one is no error.
Status Remove(const Path& path);
Status MakeDirectories(const Path& path);
Status SyncDirectory(const Path& path);
// Sorted names. A missing folder is empty.
StatusOr<std::vector<std::string>> ListDirectory(const Path& path);
StatusOr<FileFacts> Inspect(const Path& path);
bool Exists(const Path& path);
// On the volume that holds `path`, or would hold it.
StatusOr<uint64_t> FreeBytes(const Path& path);

// For a library that opens the file itself, however long the path.
std::string NameForLibrary(const Path& path);

// The path in a text such as "files:incoming"; a relative one starts at `directory`. Empty for another scheme.
std::optional<Path> PathAfter(std::string_view scheme, std::string_view text, const Path& directory);

// Locks `path`, creating it and its folder. Fails with kAborted if it is still held elsewhere after `patience`.
StatusOr<File> LockFile(const Path& path, absl::Duration patience = absl::ZeroDuration());
bool IsLocked(const Path& path);

}  // namespace dbe

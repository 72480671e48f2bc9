// A folder that paths cannot lead out of. Each is followed a name at a time from the open folder, through no link and
// no "..", so a link that appears meanwhile leads nowhere either.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

// Paths have / between names; an empty one is the folder itself. One thread at a time may use it.
class Subtree {
 public:
  static StatusOr<Subtree> Open(const Path& root);

  // Of a link, not of what it points to.
  StatusOr<FileFacts> Inspect(const std::string& path);
  // Sorted names.
  StatusOr<std::vector<std::string>> List(const std::string& path);
  // Only a regular file opens.
  StatusOr<File> OpenFile(const std::string& path, File::Mode mode);
  // An existing one is no error.
  Status MakeFolder(const std::string& path, uint32_t mode);
  // Within one folder.
  Status Rename(const std::string& from, const std::string& to);
  Status RemoveFile(const std::string& path);
  Status SyncFolderOf(const std::string& path);
  // Makes all that has been written through it durable. On Linux that costs one sync however many files there are.
  Status SyncAll();

 private:
  struct Walk;  // The folders that are open.

  explicit Subtree(std::shared_ptr<Walk> walk) : walk_(std::move(walk)) {}

  std::shared_ptr<Walk> walk_;
};

}  // namespace dbe

// A folder that paths cannot lead out of. Each is followed a name at a time from the open folder, through no link and
// no "..", so a link that appears meanwhile leads nowhere either.
#pragma once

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
  // Makes all that has been written to its volume durable, at the cost of one sync however many files that is.
  Status SyncAll();

 private:
  struct Entry {
    int folder = -1;  // Valid until the next call.
    std::string name;
  };
  StatusOr<Entry> Reach(const std::string& path);

  Descriptor root_;
  std::string last_path_;  // Files mostly come a folder at a time.
  Descriptor last_folder_;
};

}  // namespace dbe

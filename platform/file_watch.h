#pragma once

#include <functional>

#include "platform/file.h"

namespace dbe {

// Calls `changed` when any process announces a write to a file, and maybe more often. Watches share threads, so the
// callback must be quick and must not make or destroy a watch. None runs after the destructor returns.
class FileWatch {
 public:
  FileWatch(Path path, std::function<void()> changed);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  // Attaches to the file that now has the path, if the watched one was missing or has been removed. True if so.
  bool Renew();

 private:
  friend class WatchThread;

  const Path path_;
  const std::function<void()> changed_;
  int number_ = -1;  // Guarded by WatchThread's mutex.
};

}  // namespace dbe

// A file layer that shows what a power loss could leave of one folder.
//
// The test program defines the C library's writing calls itself, so SQLite's pass through here as well as ours. After
// each one, it notes every version of each file and each name since that was last synced. A crash is a choice among
// them, piece by piece and name by name, which forgets, tears and reorders all that was not synced.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "platform/descriptor.h"
#include "platform/file.h"

namespace dbe {

class VolatileDisk {
 public:
  using FileId = uint64_t;  // 0 is no file.

  // The disk after one call. Each list has the synced version first and the present one last.
  struct Moment {
    std::string call;
    std::map<std::string, std::vector<FileId>> names;
    std::map<FileId, std::vector<std::shared_ptr<const std::string>>> contents;
  };
  enum class Crash { kForgetAll, kKeepAll, kMix };

  // Records the calls on `folder` while it lives. A sync whose call `is_removed` does nothing.
  VolatileDisk(Path folder, std::function<bool(const std::string& call)> is_removed);
  ~VolatileDisk();

  size_t moment_count() const;
  std::vector<Moment> TakeMoments();
  static Status Restore(const Moment& moment, Crash crash, std::mt19937& random, const Path& folder);

  // For the replaced calls. False if there is no such disk, and the call is to be a real one.
  static bool Note(std::string_view verb, const Path& file);

 private:
  void Look();

  const Path folder_;
  const std::function<bool(const std::string&)> is_removed_;
  std::map<FileId, Descriptor> files_;  // Held open, so that no id is used again.
  Moment now_;
  std::vector<Moment> moments_;
};

}  // namespace dbe

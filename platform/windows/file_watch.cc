#include "platform/file_watch.h"

#include <absl/container/flat_hash_set.h>

#include <map>
#include <mutex>
#include <thread>

#include "platform/windows/win32.h"

namespace dbe {

// One for each watched file. Windows watches folders, so any change beside the file counts too.
class WatchThread {
 public:
  static bool Attach(FileWatch& watch) {
    const std::lock_guard lock(Shared().mutex);
    if (watch.number_ >= 0) return false;
    if (!Shared().watches.contains(watch.path_) && !Start(watch.path_)) return false;
    Shared().watches[watch.path_].insert(&watch);
    watch.number_ = 0;
    return true;
  }

  static void Detach(FileWatch& watch) {
    const std::lock_guard lock(Shared().mutex);
    if (watch.number_ >= 0) Shared().watches[watch.path_].erase(&watch);
  }

 private:
  struct State {
    std::mutex mutex;
    std::map<Path, absl::flat_hash_set<FileWatch*>> watches;  // Guarded by mutex.
  };

  static State& Shared() {
    static auto* const state = new State;
    return *state;
  }

  static bool Start(const Path& path) {
    const StatusOr<FileFacts> facts = Inspect(path);
    if (!facts.ok()) return false;
    HANDLE changes = ::FindFirstChangeNotificationW(win32::LongName(path.parent_path()).c_str(), FALSE,
                                                    FILE_NOTIFY_CHANGE_LAST_WRITE | FILE_NOTIFY_CHANGE_FILE_NAME);
    if (changes == INVALID_HANDLE_VALUE) return false;
    std::thread([path, changes, identity = facts->identity] {
      while (Dispatch(path, changes, identity)) {
      }
      ::FindCloseChangeNotification(changes);
    }).detach();
    return true;
  }

  // False once the file or its last watch is gone.
  static bool Dispatch(const Path& path, HANDLE changes, const std::string& identity) {
    const bool changed = ::WaitForSingleObject(changes, 1000) != WAIT_TIMEOUT;
    const bool lapsed =
        (changed && !::FindNextChangeNotification(changes)) || Inspect(path).value_or(FileFacts()).identity != identity;
    const std::lock_guard lock(Shared().mutex);
    const absl::flat_hash_set<FileWatch*>& watches = Shared().watches[path];
    for (FileWatch* watch : watches) {
      if (lapsed) watch->number_ = -1;
      if (changed || lapsed) watch->changed_();
    }
    if (!lapsed && !watches.empty()) return true;
    Shared().watches.erase(path);
    return false;
  }
};

FileWatch::FileWatch(Path path, std::function<void()> changed) : path_(std::move(path)), changed_(std::move(changed)) {
  Renew();
}

FileWatch::~FileWatch() { WatchThread::Detach(*this); }

bool FileWatch::Renew() { return WatchThread::Attach(*this); }

}  // namespace dbe

#include "platform/file_watch.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <thread>

#include "platform/log.h"

namespace dbe {

class WatchThread {
 public:
  static WatchThread& Get() {
    static auto* const instance = new WatchThread;
    return *instance;
  }

  bool Attach(FileWatch& watch) {
    const std::lock_guard lock(mutex_);
    if (watch.number_ >= 0) return false;
    watch.number_ = ::inotify_add_watch(events_.get(), watch.path_.c_str(), IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB);
    if (watch.number_ >= 0) watches_[watch.number_].insert(&watch);
    return watch.number_ >= 0;
  }

  void Detach(FileWatch& watch) {
    const std::lock_guard lock(mutex_);
    const auto found = watches_.find(watch.number_);
    if (found == watches_.end()) return;
    found->second.erase(&watch);
    if (!found->second.empty()) return;
    ::inotify_rm_watch(events_.get(), watch.number_);
    watches_.erase(found);
  }

 private:
  WatchThread() : events_(::inotify_init1(IN_CLOEXEC)) {
    if (!events_.valid()) {
      LogWarning("{}; updates will wait for the next heartbeat. Raise fs.inotify.max_user_instances",
                 Message(SystemError(errno, "watch", "files")));
      return;
    }
    std::thread([this] { Run(); }).detach();
  }

  void Run() {
    // Watches of single files give events without names, so all have one size.
    alignas(inotify_event) std::array<char, 256 * sizeof(inotify_event)> events = {};
    while (true) {
      const ssize_t size = ::read(events_.get(), events.data(), sizeof events);
      const std::lock_guard lock(mutex_);
      for (ssize_t at = 0; at < size; at += sizeof(inotify_event)) {
        Dispatch(*reinterpret_cast<const inotify_event*>(&events[at]));
      }
    }
  }

  void Dispatch(const inotify_event& event) {
    const auto found = watches_.find(event.wd);
    if (found == watches_.end()) return;
    // A removed file that is still open somewhere shows only as a change of attributes.
    const bool maybe_removed = (event.mask & (IN_IGNORED | IN_ATTRIB)) != 0;
    for (FileWatch* watch : found->second) {
      if (maybe_removed) watch->number_ = -1;
      watch->changed_();
    }
    if (maybe_removed) watches_.erase(found);
  }

  const Descriptor events_;
  std::mutex mutex_;
  absl::flat_hash_map<int, absl::flat_hash_set<FileWatch*>> watches_;  // Guarded by mutex_.
};

FileWatch::FileWatch(Path path, std::function<void()> changed) : path_(std::move(path)), changed_(std::move(changed)) {
  Renew();
}

FileWatch::~FileWatch() { WatchThread::Get().Detach(*this); }

bool FileWatch::Renew() { return WatchThread::Get().Attach(*this); }

}  // namespace dbe

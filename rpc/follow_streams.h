// Runs all of a server's Follow calls on a few threads.
//
// A stream is stepped by one pool thread at a time, whenever its feed wakes it, its last write ends, or its heartbeat
// is due. It has one write under way at most, so a stalled client costs one message and slows no other.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "config/run_folder.h"
#include "rpc/replication_service.h"

namespace dbe {

class FollowStreams {
 public:
  // The server must have been started, and must be shut down before this is destroyed.
  FollowStreams(const Gate& gate, ReplicationService& service, grpc::ServerCompletionQueue& queue);
  ~FollowStreams();

  // Also has each stream look whether its source is still offered.
  void SetPace(Pace pace);
  // False if some are still open after `patience`.
  bool WaitUntilAllEnd(absl::Duration patience);
  void Report(pb::ProcessReport& report) const;

 private:
  class Stream;
  using StreamPtr = std::shared_ptr<Stream>;

  void AwaitCall();
  void Schedule(StreamPtr stream);
  void Forget(Stream* stream);
  std::vector<StreamPtr> All() const;
  void Work(const std::stop_token& stop);

  const Gate& gate_;
  ReplicationService& service_;
  grpc::ServerCompletionQueue& queue_;
  std::atomic<Pace> pace_ = Pace::kRun;

  mutable std::mutex mutex_;
  std::condition_variable_any work_arrived_;
  std::condition_variable stream_ended_;
  std::deque<StreamPtr> runnable_;                   // Guarded by mutex_.
  absl::flat_hash_map<Stream*, StreamPtr> streams_;  // Guarded by mutex_.
  StreamPtr awaited_;                                // Guarded by mutex_. It takes the next call.
  bool closing_ = false;                             // Guarded by mutex_.

  std::jthread completions_;
  std::jthread clock_;
  std::vector<std::jthread> pool_;
};

}  // namespace dbe

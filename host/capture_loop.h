#pragma once

#include <absl/time/clock.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "host/engine.h"
#include "platform/log.h"
#include "rpc/source.h"

namespace dbe {

// The thread that captures one source. After a failure it opens the trail and the database again, and so takes the
// same path as after a crash. Any thread may call the methods.
class CaptureLoop {
 public:
  CaptureLoop(const HostSourceConfig& config, std::unique_ptr<Engine> engine);
  ~CaptureLoop();

  // Each first takes all that the database has committed, and fails if capture cannot run.
  StatusOr<Position> Barrier(const Cancelled& cancelled);
  StatusOr<uint32_t> CloseFile(const Cancelled& cancelled);

  StatusOr<Extraction> OpenExtraction(const ExtractOptions& options);

  const Engine& engine() const { return *engine_; }
  // Also fails if the thread has neither come round nor written anything for so long.
  Status fault(absl::Duration stuck_after) const;

 private:
  struct Task;
  using Work = std::function<Status(Capture&, Journal&)>;

  Status Perform(Work work, const Cancelled& cancelled);
  void Run(const std::stop_token& stop);
  Status RunConnected(const std::stop_token& stop);
  Status RunTasks(Capture& capture, Journal& journal);
  std::vector<std::shared_ptr<Task>> PendingTasks();
  void Complete(Task& task, const Status& status);

  const HostSourceConfig& config_;
  const std::unique_ptr<Engine> engine_;
  Waker waker_;
  Fault fault_;
  std::atomic<int64_t> last_turn_ = absl::ToUnixMicros(absl::Now());

  std::mutex mutex_;
  std::condition_variable task_ended_;
  std::vector<std::shared_ptr<Task>> tasks_;  // Guarded by mutex_.
  std::jthread thread_;
};

Status NotPrepared(const std::string& source);

}  // namespace dbe

// The kinds of process that the director starts. All methods are for its main thread, and none waits.
#pragma once

#include <absl/time/time.h>

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "config/run_folder.h"
#include "platform/connection.h"
#include "platform/process.h"

namespace dbe {

// One of our programs with the accepted configuration.
std::vector<std::string> ChildCommand(const Config& config, const std::string& program,
                                      const std::vector<std::string>& words);

// A process in a role, which may be started many times.
class Child {
 public:
  Child(std::string role, std::vector<std::string> command, Path directory)
      : role_(std::move(role)), command_(std::move(command)), directory_(std::move(directory)) {}

  Status Start(const Descriptor* input = nullptr);
  // Starts it unless it runs, another process has its role, or it has failed too recently. True if it tried.
  bool KeepRunning(const RunFolder& run);
  // Asks it to stop, and kills it if it has not after a while. True once it is gone.
  bool Stop();
  void Kill() { process_.reset(); }
  // Also logs an end that nobody asked for, unless `quietly`.
  bool Running(bool quietly = false);
  int process_id() const { return process_ ? process_->id() : 0; }
  // Of the last run that ended by itself.
  std::optional<int> exit_status() const { return exit_status_; }

 private:
  std::string role_;
  std::vector<std::string> command_;
  Path directory_;
  std::optional<Process> process_;
  std::optional<int> exit_status_;
  std::optional<absl::Time> kill_at_;
  absl::Time started_;
  absl::Duration pause_;
};

// Workers are started as connections come, up to a bound, and take them in turn.
class WorkerPool {
 public:
  explicit WorkerPool(const Config& config);

  // Drops the connection if no worker can take it; its client retries.
  void Hand(const Descriptor& connection);
  std::vector<Child*> children();

 private:
  struct Worker {
    Child child;
    std::optional<SocketChannel> channel;
  };

  static Status Start(Worker& worker);

  std::vector<Worker> workers_;
  size_t next_ = 0;
};

// Cache commands that the console asks for.
class OrderedCaching {
 public:
  // Any thread may call this one. A child lives no longer than the thread that starts it, so Tend does that.
  void Order(const Config& config, const std::string& source, const std::vector<std::string>& range);
  void Tend();
  std::vector<Child*> children();

 private:
  std::mutex mutex_;
  std::list<Child> ordered_;  // Guarded by mutex_.
  std::list<Child> started_;
};

// Runs a command for a source's notices, one run at a time. Those that come meanwhile are merged into one more run.
// A notice stays on disk until its run has ended.
class NoticeJob {
 public:
  enum class Kind { kCache, kOnNotify };

  NoticeJob(const Config& config, const SourceConfig& source, Kind kind);

  void Tend();
  Child* child() { return child_ ? &*child_ : nullptr; }

 private:
  RunFolder run_;
  std::string source_;
  Kind kind_;
  std::vector<std::string> command_;
  Path directory_;
  Path pending_;
  Path taken_;
  std::optional<Child> child_;
  absl::Time not_before_;
};

}  // namespace dbe

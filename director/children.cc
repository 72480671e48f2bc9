#include "director/children.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/log.h"
#include "platform/system.h"

namespace dbe {
namespace {

constexpr absl::Duration kStopPatience = absl::Seconds(15);
constexpr absl::Duration kLongestPause = absl::Seconds(5);

}  // namespace

std::vector<std::string> ChildCommand(const Config& config, const std::string& program,
                                      const std::vector<std::string>& words) {
  std::vector<std::string> command = {SiblingProgram(program).string(), "--config", config.file.string(),
                                      "--accepted-config", RunFolder(config).AcceptedConfig().string()};
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

Status Child::Start(const Descriptor* input) {
  // One that keeps failing at once is tried ever less often.
  pause_ = absl::Now() - started_ > pause_ + kLongestPause ? absl::ZeroDuration()
                                                           : std::min(pause_ + absl::Milliseconds(200), kLongestPause);
  started_ = absl::Now();
  kill_at_.reset();
  exit_status_.reset();
  DBE_ASSIGN(process_, Process::Start(command_, directory_, input));
  return Ok();
}

bool Child::Running(bool quietly) {
  if (!process_) return false;
  const std::optional<int> status = process_->ExitStatus();
  if (!status) return true;
  if (!kill_at_) exit_status_ = status;
  if (!kill_at_ && status != 0 && !quietly)
    LogWarning("{} (process {}) ended with status {}", role_, process_->id(), *status);
  process_.reset();
  return false;
}

bool Child::KeepRunning(const RunFolder& run) {
  if (Running() || absl::Now() < started_ + pause_ || run.IsRunning(role_)) return false;
  if (const Status status = Start(); !status.ok()) LogWarning("{}", Message(status));
  return true;
}

bool Child::Stop() {
  if (!Running()) return true;
  if (!kill_at_) {
    kill_at_ = absl::Now() + kStopPatience;
    process_->RequestStop();
  } else if (absl::Now() >= *kill_at_) {
    LogWarning("{} has not stopped; killing it", role_);
    Kill();
  }
  return !process_;
}

WorkerPool::WorkerPool(const Config& config) {
  for (uint32_t number = 1; number <= config.director.workers; ++number) {
    const std::string role = fmt::format("worker-{}", number);
    workers_.push_back(
        {Child(role, ChildCommand(config, "dbenterprise", {"worker", role}), config.directory()), std::nullopt});
  }
}

Status WorkerPool::Start(Worker& worker) {
  DBE_ASSIGN(auto ends, SocketChannel::Create());
  worker.channel = std::move(ends.first);
  return worker.child.Start(&ends.second);
}

void WorkerPool::Hand(const Descriptor& connection) {
  for (size_t tried = 0; tried < workers_.size(); ++tried) {
    Worker& worker = workers_[next_++ % workers_.size()];
    if (const Status status = worker.child.Running() ? Ok() : Start(worker); !status.ok()) {
      LogWarning("{}", Message(status));
    } else if (worker.channel && worker.channel->Send(connection, worker.child.process_id())) {
      return;
    }
  }
  LogWarning("no worker can take a connection");
}

std::vector<Child*> WorkerPool::children() {
  std::vector<Child*> all;
  all.reserve(workers_.size());
  for (Worker& worker : workers_) all.push_back(&worker.child);
  return all;
}

void OrderedCaching::Order(const Config& config, const std::string& source, const std::vector<std::string>& range) {
  std::vector<std::string> words = {"cache", source};
  words.insert(words.end(), range.begin(), range.end());
  const std::lock_guard lock(mutex_);
  ordered_.emplace_back("caching of " + source, ChildCommand(config, "dbenterprise", words), config.directory());
}

void OrderedCaching::Tend() {
  started_.remove_if([](Child& child) { return !child.Running(); });
  const std::lock_guard lock(mutex_);
  for (Child& child : ordered_) {
    if (const Status status = child.Start(); !status.ok()) LogWarning("{}", Message(status));
  }
  started_.splice(started_.end(), ordered_);
}

std::vector<Child*> OrderedCaching::children() {
  std::vector<Child*> all;
  all.reserve(started_.size());
  for (Child& child : started_) all.push_back(&child);
  return all;
}

NoticeJob::NoticeJob(const Config& config, const SourceConfig& source, Kind kind)
    : run_(config),
      source_(source.name),
      kind_(kind),
      command_(kind == Kind::kCache ? ChildCommand(config, "dbenterprise", {"cache", source.name}) : source.on_notify),
      directory_(config.directory()),
      pending_(run_.PendingNotice(source.name, kind == Kind::kCache ? "cache" : "on_notify")),
      taken_(pending_.string() + ".taken") {}

void NoticeJob::Tend() {
  if (child_) {
    if (child_->Running()) return;
    // Caching is safe to repeat. An operator's command has had its turn, whatever came of it.
    const bool repeat = kind_ == Kind::kCache && child_->exit_status() != 0;
    if (repeat) not_before_ = absl::Now() + kLongestPause;
    if (!repeat) Remove(taken_).IgnoreError();
    child_.reset();
  }
  if (absl::Now() < not_before_ || (!Exists(pending_) && !Exists(taken_))) return;
  if (kind_ == Kind::kCache && (run_.IsRunning(RunFolder::CacheRole(source_)) || run_.pace() != Pace::kRun)) return;
  if (Exists(pending_)) Rename(pending_, taken_).IgnoreError();
  pb::Notice notice;
  notice.ParseFromString(ReadFile(taken_).value_or(""));
  std::vector<std::string> command = command_;
  if (kind_ == Kind::kOnNotify) command.insert(command.end(), {notice.host(), source_, std::to_string(notice.afn())});
  child_.emplace(fmt::format("{} of {}", kind_ == Kind::kCache ? "caching" : "on_notify", source_), std::move(command),
                 directory_);
  if (const Status status = child_->Start(); !status.ok()) {
    LogWarning("{}: {}", source_, Message(status));
    not_before_ = absl::Now() + kLongestPause;
    child_.reset();
  }
}

}  // namespace dbe

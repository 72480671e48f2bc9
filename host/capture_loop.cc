#include "host/capture_loop.h"
#include "platform/system.h"

#include <absl/time/clock.h>

#include <algorithm>

namespace dbe {
namespace {

constexpr absl::Duration kRetryInterval = absl::Seconds(1);
constexpr absl::Duration kWaitingTaskInterval = absl::Milliseconds(100);

// When the audit file is next to be closed by the clock.
absl::Time NextClose(const HostSourceConfig& config, absl::Time after) {
  absl::Time next = after + config.close_every.value_or(absl::InfiniteDuration());
  const absl::TimeZone zone = LocalZone();
  for (const absl::Duration time_of_day : config.close_at) {
    for (const int days : {0, 1}) {
      const absl::Time at = absl::FromCivil(
          absl::CivilSecond(absl::ToCivilDay(after, zone) + days) + absl::ToInt64Seconds(time_of_day), zone);
      if (at > after) next = std::min(next, at);
    }
  }
  return next;
}

}  // namespace

Status NotPrepared(const std::string& source) {
  return Refused("the database is not set up for capture; run `dbserver prepare {}`", source);
}

struct CaptureLoop::Task {
  Work work;
  std::optional<Status> outcome;  // Guarded by mutex_.
};

CaptureLoop::CaptureLoop(const HostSourceConfig& config, std::unique_ptr<Engine> engine)
    : config_(config),
      engine_(std::move(engine)),
      fault_(config.name),
      thread_(std::bind_front(&CaptureLoop::Run, this)) {}

CaptureLoop::~CaptureLoop() {
  thread_.request_stop();
  waker_.Wake();
}

Status CaptureLoop::fault(absl::Duration stuck_after) const {
  DBE_TRY(fault_.status());
  const absl::Time limit = absl::Now() - stuck_after;
  if (absl::FromUnixMicros(last_turn_) > limit) return Ok();
  const TrailFolder folder(config_.folder);
  DBE_ASSIGN(const std::vector<uint32_t> afns, folder.ListAuditFiles());
  if (!afns.empty() && Inspect(folder.AuditFile(afns.back())).value_or(FileFacts()).modified > limit) return Ok();
  return Unavailable(
      "capture is stuck: it has waited over {} for the database or the disk. Look for locks and long transactions "
      "there",
      absl::FormatDuration(stuck_after));
}

Status CaptureLoop::Perform(Work work, const Cancelled& cancelled) {
  const auto task = std::make_shared<Task>(Task{std::move(work), std::nullopt});
  std::unique_lock lock(mutex_);
  tasks_.push_back(task);
  waker_.Wake();
  while (!task_ended_.wait_for(lock, absl::ToChronoMilliseconds(kWaitingTaskInterval),
                               [&] { return task->outcome.has_value(); })) {
    if (cancelled()) task->outcome = absl::CancelledError("interrupted");
  }
  std::erase(tasks_, task);
  return task->outcome.value_or(Ok());
}

// A cancelled task may still be running, so each result is shared with it.
StatusOr<Position> CaptureLoop::Barrier(const Cancelled& cancelled) {
  const auto position = std::make_shared<Position>();
  DBE_TRY(Perform(
      [position](Capture&, Journal& journal) {
        *position = journal.end();
        return Ok();
      },
      cancelled));
  return *position;
}

StatusOr<uint32_t> CaptureLoop::CloseFile(const Cancelled& cancelled) {
  const auto afn = std::make_shared<uint32_t>();
  DBE_TRY(Perform(
      [afn](Capture&, Journal& journal) -> Status {
        DBE_ASSIGN(*afn, journal.CloseFile());
        return Ok();
      },
      cancelled));
  return *afn;
}

StatusOr<Extraction> CaptureLoop::OpenExtraction(const ExtractOptions& options) {
  const auto extraction = std::make_shared<Extraction>();
  DBE_TRY(Perform(
      [this, extraction, datasets = options.datasets](Capture& capture, Journal& journal) -> Status {
        DBE_ASSIGN(extraction->snapshot, capture.OpenSnapshot(datasets));
        // An extract must not be ahead of the audit that is offered.
        if (!config_.read_active_audit && !journal.file_is_empty()) DBE_TRY(journal.CloseFile().status());
        extraction->position = journal.end();
        extraction->layouts = journal.CurrentLayouts();
        return Ok();
      },
      options.cancelled));
  extraction->layouts = options.Chosen(extraction->layouts);
  return std::move(*extraction);
}

std::vector<std::shared_ptr<CaptureLoop::Task>> CaptureLoop::PendingTasks() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Task>> pending;
  std::ranges::copy_if(tasks_, std::back_inserter(pending), [](const auto& task) { return !task->outcome; });
  return pending;
}

void CaptureLoop::Complete(Task& task, const Status& status) {
  const std::lock_guard lock(mutex_);
  if (!task.outcome) task.outcome = status;
  task_ended_.notify_all();
}

// kAborted if some are still waiting.
Status CaptureLoop::RunTasks(Capture& capture, Journal& journal) {
  const std::vector<std::shared_ptr<Task>> tasks = PendingTasks();
  if (tasks.empty()) return Ok();
  DBE_TRY(capture.CatchUp());
  Status waiting;
  for (const std::shared_ptr<Task>& task : tasks) {
    const Status status = task->work(capture, journal);
    if (absl::IsAborted(status)) {
      waiting = status;
      continue;
    }
    DBE_TRY(status);
    Complete(*task, status);
  }
  return waiting;
}

Status CaptureLoop::RunConnected(const std::stop_token& stop) {
  const TrailFolder folder(config_.folder);
  DBE_ASSIGN(const std::vector<uint32_t> afns, folder.ListAuditFiles());
  if (afns.empty()) return NotPrepared(config_.name);
  // A time of day that passed while we were down still closes what was written before it.
  absl::Time next_close =
      NextClose(config_, Inspect(folder.AuditFile(afns.back())).value_or(FileFacts{0, absl::Now()}).modified);
  auto opened = TrailWriter::Open(folder, TrailWriter::Repacking::kNever, kRetryInterval);
  if (absl::IsDataLoss(opened.status())) return Gap(config_.name, Message(opened.status()));
  DBE_ASSIGN(const std::unique_ptr<TrailWriter> writer, std::move(opened));
  DBE_ASSIGN(const std::unique_ptr<Journal> journal, Journal::Open(*writer, config_.audit_file_bytes));
  DBE_ASSIGN(const std::unique_ptr<Capture> capture, engine_->Connect({*journal, waker_, stop}));
  absl::Time next_file_check;
  while (!stop.stop_requested()) {
    last_turn_ = absl::ToUnixMicros(absl::Now());
    const Status tasks = RunTasks(*capture, *journal);
    if (!absl::IsAborted(tasks)) DBE_TRY(tasks);
    if (absl::Now() >= next_file_check) {
      DBE_TRY(writer->CheckFiles());
      next_file_check = absl::Now() + kRetryInterval;
    }
    DBE_TRY(capture->Poll(std::min(tasks.ok() ? kRetryInterval : kWaitingTaskInterval, next_close - absl::Now())));
    fault_.Set(tasks.ok() ? capture->waiting() : tasks);
    if (absl::Now() >= next_close) {
      if (!journal->file_is_empty()) DBE_TRY(journal->CloseFile().status());
      next_close = NextClose(config_, absl::Now());
    }
  }
  return Ok();
}

void CaptureLoop::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const auto asked_before = PendingTasks();
    const absl::Time began = absl::Now();
    const Status status = RunConnected(stop);
    if (stop.stop_requested() || absl::IsUnimplemented(status)) continue;
    fault_.Set(status);
    const Status told = absl::IsAborted(status) ? Unavailable("{}", Message(status)) : status;
    for (const std::shared_ptr<Task>& task : asked_before) Complete(*task, told);
    // A task that came during this attempt gets one of its own, since the cause may have passed.
    if (PendingTasks().empty()) waker_.Wait(began + kRetryInterval - absl::Now());
  }
}

}  // namespace dbe

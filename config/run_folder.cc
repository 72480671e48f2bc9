#include "config/run_folder.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {

StatusOr<Secret> RunFolder::FindOrCreate(const std::string& name, const std::string& fresh) const {
  const Path file = data_ / name;
  if (!Exists(file)) {
    DBE_ASSIGN(const File lock, LockFile(LockOf("setup"), absl::Seconds(10)));
    if (!Exists(file)) DBE_TRY(ReplaceFile(file, fresh + "\n"));
  }
  return Secret("file:" + file.string(), data_);
}

StatusOr<Secret> RunFolder::OwnerToken() const { return FindOrCreate("owner.token", RandomHex(32)); }

StatusOr<std::string> RunFolder::ServerName() const {
  DBE_ASSIGN(const Secret name, FindOrCreate("server.name", HostName() + "-" + RandomHex(2)));
  return name.RevealKey();
}

StatusOr<File> RunFolder::Claim(const std::string& role, std::string_view program) const {
  StatusOr<File> lock = LockFile(LockOf(role), absl::Seconds(1));
  if (lock.ok()) DBE_TRY(Remove(ReportOf(role)));
  if (!absl::IsAborted(lock.status())) return lock;
  pb::ProcessReport holder;
  holder.ParseFromString(ReadFile(ReportOf(role)).value_or(""));
  return Error(StatusCode::kAborted, "{} is already running on {} (process {}); use that one, or stop it first",
               program, data_.string(), holder.process_id());
}

StatusOr<std::map<std::string, pb::ProcessReport>> RunFolder::Reports() const {
  DBE_ASSIGN(const std::vector<std::string> names, ListDirectory(run_));
  std::map<std::string, pb::ProcessReport> reports;
  for (const Path name : names) {
    if (name.extension() == ".report")
      reports[name.stem().string()].ParseFromString(ReadFile(run_ / name).value_or(""));
  }
  return reports;
}

bool RunFolder::AllAreHealthy() const {
  const auto reports = Reports();
  return reports.ok() && std::ranges::all_of(*reports, [&](const auto& entry) {
           return IsHealthy(entry.second) || !IsRunning(entry.first);
         });
}

Status RunFolder::SetPace(Pace pace) const {
  DBE_TRY(MakeDirectories(run_));
  return pace == Pace::kRun ? Remove(run_ / "paused")
                            : ReplaceFile(run_ / "paused", pace == Pace::kHoldNow ? "now" : "");
}

Pace RunFolder::pace() const {
  const StatusOr<std::string> order = ReadFile(run_ / "paused");
  return !order.ok() ? Pace::kRun : *order == "now" ? Pace::kHoldNow : Pace::kHoldAtQuietPoint;
}

void Reporter::Update(pb::ProcessReport report) {
  report.set_process_id(ProcessId());
  report.set_warnings(WarningCount());
  std::string text = report.SerializeAsString();
  // A report that cannot be written, on a full disk say, must not stop the work that it tells of.
  if (text != written_ && ReplaceFile(file_, text, /*durable=*/false).ok()) written_ = std::move(text);
}

bool IsOverdue(const pb::ProcessReport& report) {
  return report.due_by() != 0 && absl::Now() > absl::FromUnixSeconds(report.due_by());
}

bool IsHealthy(const pb::ProcessReport& report) {
  return !IsOverdue(report) && std::ranges::all_of(report.faults(), [](const pb::ProcessReport::Fault& fault) {
    return fault.passing() || fault.source().empty();
  });
}

void AddFault(const std::string& source, const Status& status, pb::ProcessReport& report) {
  if (status.ok()) return;
  pb::ProcessReport::Fault& fault = *report.add_faults();
  fault.set_source(source);
  fault.set_passing(absl::IsAborted(status));
  fault.set_message(Message(status));
}

}  // namespace dbe

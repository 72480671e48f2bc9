#include "host/housekeeper.h"

#include <absl/time/clock.h>

#include "cache/catalog.h"
#include "cache/offload.h"
#include "platform/log.h"
#include "platform/process.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/remote.h"

namespace dbe {
namespace {

constexpr absl::Duration kDutyInterval = absl::Milliseconds(100);
constexpr absl::Duration kDutyRetryInterval = absl::Seconds(1);

constexpr absl::Duration kHeldLogInterval = absl::Seconds(10);
constexpr char kOnClose[] = "on_close";

// Takes the last file that it has dealt with and the newest closed one; returns the last that it has now dealt with.
using Duty = std::function<StatusOr<uint32_t>(uint32_t done, uint32_t closed, const std::stop_token&)>;

uint32_t NewestClosed(const std::optional<Tip>& tip) { return tip ? tip->end.location.afn - 1 : 0; }

Status DoDuty(const TrailFolder& folder, const std::string& note, const Duty& duty, uint32_t closed,
              const std::stop_token& stop) {
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_ASSIGN(const std::string noted, catalog.Note(note));
  for (uint32_t done = ParseNumber<uint32_t>(noted).value_or(0); done < closed;) {
    DBE_ASSIGN(done, duty(done, closed, stop));
    DBE_TRY(catalog.SetNote(note, std::to_string(done)));
  }
  return Ok();
}

// A duty that has just been configured is not owed for the files closed before.
Status StartDuty(const TrailFolder& folder, const std::string& note) {
  DBE_ASSIGN(const std::optional<Tip> tip, folder.ReadTip());
  if (!tip) return Ok();
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_ASSIGN(const std::string noted, catalog.Note(note));
  return noted.empty() ? catalog.SetNote(note, std::to_string(NewestClosed(tip))) : Ok();
}

std::jthread AfterEachClose(const HostSourceConfig& source, const std::string& note, Fault& fault, Duty duty) {
  const TrailFolder folder(source.folder);
  StartDuty(folder, note).IgnoreError();
  return std::jthread([folder, note, &fault, duty = std::move(duty)](const std::stop_token& stop) {
    uint32_t seen = 0;
    while (SleepUnlessStopped(stop, fault.status().ok() ? kDutyInterval : kDutyRetryInterval)) {
      const uint32_t closed = NewestClosed(folder.ReadTip().value_or(std::nullopt));
      if (closed == seen) continue;
      const Status status = DoDuty(folder, note, duty, closed, stop);
      if (status.ok()) seen = closed;
      if (!stop.stop_requested()) fault.Set(status);
    }
  });
}

NamedReader OnCloseReader(uint32_t done, bool holds) {
  return {OwnReaderName(kOnClose), Location::StartOfFile(done + 1), holds, /*counts=*/false};
}

StatusOr<uint32_t> RunOnClose(const Config& config, const HostSourceConfig& source, uint32_t afn,
                              const std::stop_token& stop) {
  std::vector<std::string> command = source.on_close;
  const Path file = TrailFolder(source.folder).AuditFile(afn);
  command.insert(command.end(), {source.name, std::to_string(afn), LinkTarget(file).value_or(file).string()});
  DBE_ASSIGN(Process process, Process::Start(command, config.directory()));
  while (!process.ExitStatus()) {
    if (!SleepUnlessStopped(stop, absl::Milliseconds(10))) return absl::CancelledError();
  }
  if (process.ExitStatus() != 0)
    return Refused("it exited with {} for audit file {}, which is kept until it succeeds",
                   process.ExitStatus().value_or(0), afn);
  DBE_TRY(
      NoteReaderAndRetain(TrailFolder(source.folder), source.retention, OnCloseReader(afn, /*holds=*/true)).status());
  return afn;
}

// The command may be an archiver, so it holds files as a named reader does.
Status HoldForOnClose(const HostSourceConfig& source) {
  const TrailFolder folder(source.folder);
  if (!Exists(folder.CatalogFile())) return Ok();
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  if (source.on_close.empty()) DBE_TRY(catalog.SetNote(kOnClose, ""));
  DBE_ASSIGN(const std::string done, catalog.Note(kOnClose));
  return catalog.NoteReader(OnCloseReader(ParseNumber<uint32_t>(done).value_or(0), !source.on_close.empty())).status();
}

// A database that cannot be asked is capture's fault to report.
void WatchHeldLog(const HostSourceConfig& source, const Engine& engine, Fault& fault, const std::stop_token& stop) {
  do {
    const bool over = engine.HeldLogBytes().value_or(0) > source.held_log_alarm_bytes;
    fault.Set(
        over ? Refused("the database holds back more than {} of log for us", FormatBytes(source.held_log_alarm_bytes))
             : Ok());
  } while (SleepUnlessStopped(stop, fault.status().ok() ? kHeldLogInterval : kDutyRetryInterval));
}

void Retain(const HostSourceConfig& source, Fault& fault, const std::stop_token& stop) {
  const TrailFolder folder(source.folder);

  uint32_t seen = 0;
  absl::Time last;
  while (SleepUnlessStopped(stop, kDutyInterval)) {
    const uint32_t closed = NewestClosed(folder.ReadTip().value_or(std::nullopt));
    if (std::exchange(seen, closed) == closed && absl::Now() - last < RetentionInterval(source.retention)) continue;
    last = absl::Now();
    fault.Set(RetainAndOffload(folder, source.retention, stop));
  }
}

}  // namespace

Status SendNotice(const Config& config, const HostSourceConfig& source, const Endpoint& director, uint32_t afn) {
  DBE_ASSIGN(RemoteAddress address, WithOwnerAccess(config, {director, {}, source.notify_ca, source.notify_tls}));
  if (address.key.empty()) address.key = source.access.key;
  pb::Notice notice;
  notice.set_host(HostName());
  notice.set_source(source.name);
  notice.set_afn(afn);
  return Remote(address).Notify(notice);
}

Housekeeper::Housekeeper(const Config& config, const HostSourceConfig& source, const Engine* engine) {
  const auto fault_of = [&](const std::string& duty) -> Fault& {
    return faults_.emplace_back(source.name + ": " + duty);
  };
  if (!source.on_close.empty()) StartDuty(TrailFolder(source.folder), kOnClose).IgnoreError();
  Fault& held_log = fault_of("held_log_alarm");
  if (engine != nullptr)
    threads_.emplace_back([&, engine](const std::stop_token& stop) { WatchHeldLog(source, *engine, held_log, stop); });
  Fault& retention = fault_of("retention");
  retention.Set(HoldForOnClose(source));
  threads_.emplace_back([&](const std::stop_token& stop) { Retain(source, retention, stop); });
  if (!source.on_close.empty()) {
    threads_.push_back(
        AfterEachClose(source, kOnClose, fault_of(kOnClose), [&](uint32_t done, uint32_t, const std::stop_token& stop) {
          return RunOnClose(config, source, done + 1, stop);
        }));
  }
  for (const Endpoint& director : source.notify) {
    const std::string note = "notify " + director.ToString();
    threads_.push_back(AfterEachClose(source, note, fault_of(note),
                                      [&](uint32_t, uint32_t closed, const std::stop_token&) -> StatusOr<uint32_t> {
                                        DBE_TRY(SendNotice(config, source, director, closed));
                                        return closed;
                                      }));
  }
}

Status Housekeeper::fault() const {
  Status first;
  for (const Fault& fault : faults_)
    first.Update(Within(fault.subject().substr(fault.subject().find(' ') + 1), fault.status()));
  return first;
}

}  // namespace dbe

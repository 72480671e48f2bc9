// The files through which the processes of one configuration find and steer each other. Only the owner can reach
// them, and they outlive any one process, so an order is not lost when its receiver restarts.
#pragma once

#include <map>
#include <string>

#include "config/config.h"
#include "dbenterprise/v1/control.pb.h"

namespace dbe {

// How streams and caching are to go on.
enum class Pace { kRun, kHoldAtQuietPoint, kHoldNow, kStopAtQuietPoint };

class RunFolder {
 public:
  explicit RunFolder(const Config& config) : data_(config.data_directory), run_(data_ / "run") {}

  // Both are made on first use. The name tells this installation from others among an upstream's readers.
  StatusOr<Secret> OwnerToken() const;
  StatusOr<std::string> ServerName() const;

  // A role is "director", "host", "worker-N", "cache-SOURCE" or "client-NAME". Its process holds the lock while it
  // runs.
  Path LockOf(const std::string& role) const { return run_ / (role + ".lock"); }
  // Takes the lock, outwaiting a predecessor that has just been killed. The error calls the holder `program`.
  StatusOr<File> Claim(const std::string& role, std::string_view program) const;
  bool IsRunning(const std::string& role) const { return IsLocked(LockOf(role)); }
  // Running, and past its start.
  bool IsReporting(const std::string& role) const { return IsRunning(role) && Exists(ReportOf(role)); }
  static std::string CacheRole(const std::string& source) { return "cache-" + source; }
  static std::string ClientRole(const std::string& name) { return "client-" + name; }

  Path ReportOf(const std::string& role) const { return run_ / (role + ".report"); }
  // By role, whether or not its process still runs.
  StatusOr<std::map<std::string, pb::ProcessReport>> Reports() const;

  // Whether no running process reports a fault that stops its work.
  bool AllAreHealthy() const;

  // The last valid configuration, which the director's children load instead of the operator's file.
  Path AcceptedConfig() const { return run_ / "accepted.toml"; }

  Status SetPace(Pace pace) const;
  Pace pace() const;
  // Holds "now" or nothing.
  Path QuitOrder() const { return run_ / "quit"; }
  // The newest notice for a base source that the director has not yet taken up for `job`, "cache" or "on_notify".
  Path PendingNotice(const std::string& source, const std::string& job) const {
    return run_ / (source + "." + job + ".notice");
  }

 private:
  StatusOr<Secret> FindOrCreate(const std::string& name, const std::string& fresh) const;

  Path data_;
  Path run_;
};

// Keeps a role's report in the run folder up to date.
class Reporter {
 public:
  Reporter(const RunFolder& folder, const std::string& role) : file_(folder.ReportOf(role)) {}

  void Update(pb::ProcessReport report);

 private:
  const Path file_;
  std::string written_;
};

bool IsOverdue(const pb::ProcessReport& report);
bool IsHealthy(const pb::ProcessReport& report);
// Does nothing if `status` is OK. kAborted, which means "not yet", is a passing fault.
void AddFault(const std::string& source, const Status& status, pb::ProcessReport& report);

}  // namespace dbe

// The state of an installation. It comes from the trails and the processes' reports, so nothing need be running.
#pragma once

#include "cli/trail_view.h"
#include "config/run_folder.h"

namespace dbe {

struct SourceStatus {
  std::string name;
  std::string base;
  std::string state;
  std::string fault;
  std::optional<TrailView> trail;
  std::optional<uint64_t> held_log_bytes;
  std::optional<Lag> lag;  // Of a cache behind what it is made from. Its bytes are unknown if that is elsewhere.
  std::string reads_by;
  std::vector<pb::ProcessReport::Client> clients;
};

// Of a [client.NAME].
struct SyncStatus {
  std::string name;
  std::string source;
  std::string state;
  std::string fault;
};

struct Overview {
  static StatusOr<Overview> Gather(const Config& config);
  void Members(JsonLines& out) const;

  bool paused = false;
  std::map<std::string, pb::ProcessReport> processes;  // Those that run, by role.
  std::string director_fault;
  std::vector<SourceStatus> hosted;
  std::vector<SourceStatus> sources;
  std::vector<SyncStatus> syncs;
};

}  // namespace dbe

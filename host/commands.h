// dbserver's commands. Each takes a host source's name as the user typed it.
#pragma once

#include <string>

#include "config/config.h"

namespace dbe {

Status PrepareSource(const Config& config, const std::string& name, bool dry_run);
Status ReleaseSource(const Config& config, const std::string& name, bool dry_run);
Status ResetSource(const Config& config, const std::string& name);
// Until a signal stops it.
Status RunHost(const Config& config);
Status CloseAuditFile(const Config& config, const std::string& name);
Status ShowAuditInfo(const Config& config, const std::string& name, bool json);
Status RemoveAuditFiles(const Config& config, const std::string& name, const std::string& through_afn);
Status NotifyDirectors(const Config& config, const std::string& name);

struct DecodeOptions {
  std::string file;
  std::string layout;
  RecordOptions records;
  std::vector<std::string> when;
  std::string format = "json";
};

Status DecodeRecordFile(const DecodeOptions& options);
Status AcceptRecordFile(const Config& config, const std::string& name, const std::string& file);

}  // namespace dbe

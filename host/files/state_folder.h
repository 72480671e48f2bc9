// What a host remembers of a source of record files, in a folder beside its audit.
//
// Each state has a number, which is the audit's capture state. The next is made durable before the transaction that
// leads to it, so after a crash the audit itself says which one holds.
#pragma once

#include "config/config.h"
#include "dbenterprise/v1/record_files.pb.h"

namespace dbe {

class StateFolder {
 public:
  explicit StateFolder(const HostSourceConfig& source) : path_(source.folder.string() + ".files") {}

  const Path& path() const { return path_; }
  Path LineageFile() const { return path_ / "lineage"; }
  Path ScratchFile() const { return path_ / "sort.tmp"; }
  // Holds the stamp of the version of that record file which an operator has accepted.
  Path Acceptance(const std::string& file) const;

  StatusOr<pb::RecordFilesState> Load(uint64_t number) const;
  Status Save(uint64_t number, const pb::RecordFilesState& state) const;
  // Removes what only other states need.
  Status KeepOnly(uint64_t number, const pb::RecordFilesState& state) const;

 private:
  Path StateFile(uint64_t number) const { return path_ / fmt::format("{}.state", number); }

  Path path_;
};

}  // namespace dbe

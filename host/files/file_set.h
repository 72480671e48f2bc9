// The record files of one [file.NAME] table, and how they decode.
#pragma once

#include <memory>

#include "config/config.h"
#include "host/journal.h"
#include "records/record_decoder.h"

namespace dbe {

struct FoundFile {
  Path path;
  FileFacts facts;

  std::string name() const { return path.filename().string(); }
  // Changes whenever the file does.
  std::string stamp() const {
    return fmt::format("{} {} {}", facts.identity, facts.size, absl::ToUnixNanos(facts.changed));
  }
};

class FileSet {
 public:
  // `config` must outlive it.
  static StatusOr<FileSet> Open(const Path& folder, const FileSetConfig& config);

  const FileSetConfig& config() const { return *config_; }
  const RecordPlan& plan() const { return *plan_; }
  bool is_replaced() const { return plan_->purpose == RecordPlan::Purpose::kReplaced; }
  // Differs when its records would decode differently.
  const std::string& fingerprint() const { return fingerprint_; }
  bool LayoutHasChanged() const;

  // By name; or only the newest, if it is replaced.
  StatusOr<std::vector<FoundFile>> Find() const;
  // Whether its writer is done with it, as far as can be told.
  bool IsComplete(const FoundFile& found, const File& file) const;

 private:
  Path folder_;
  const FileSetConfig* config_ = nullptr;
  std::string layout_text_;
  std::shared_ptr<const RecordPlan> plan_;
  std::string fingerprint_;
};

StatusOr<std::vector<FileSet>> OpenFileSets(const Path& folder, const HostSourceConfig& source);
// Those that `tables` chooses.
std::vector<Table> TablesOf(const FileSet& set, const HostSourceConfig& source);

// Sorts names as people do, with 9 before 10.
std::string NameOrder(const std::string& name);

void CopyRow(const Images& from, uint32_t row, Images& to);
size_t RowBytes(const Images& images);

}  // namespace dbe

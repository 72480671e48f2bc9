// Works out what is new in one file set. It reads and checks all of that before the journal hears of any, so a bad
// or unfinished file changes nothing.
#pragma once

#include <functional>
#include <map>
#include <stop_token>

#include "host/files/file_set.h"
#include "host/files/state_folder.h"

namespace dbe {

struct StagedChange {
  pb::RecordFileSetState next;
  // Inside a transaction: adds the updates, and completes `next`. The list has a layout or null for each of the plan's
  // tables. Null if only `next` has changed.
  std::function<Status(Journal&, const LayoutList&, pb::RecordFileSetState& next)> write;
};

class FileTracker {
 public:
  FileTracker(FileSet set, StateFolder folder, std::stop_token stop)
      : set_(std::move(set)), folder_(std::move(folder)), stop_(std::move(stop)) {}

  const FileSet& set() const { return set_; }

  // Empty if nothing is new. If `state` is of another plan, the change starts from no rows. kAborted means that a file
  // is still being written, and kFailedPrecondition that the operator must act.
  StatusOr<std::optional<StagedChange>> Stage(const pb::RecordFileSetState& state);
  // What the last Stage left for later, or found wrong in a file that it passed over.
  const Status& notice() const { return notice_; }

 private:
  StatusOr<std::optional<StagedChange>> StageReplacement(const pb::RecordFileSetState& state,
                                                         const std::vector<FoundFile>& files);
  StatusOr<std::optional<StagedChange>> StageAppends(const pb::RecordFileSetState& state,
                                                     const std::vector<FoundFile>& files);
  StatusOr<pb::RecordFileProgress> StartingPoint(const pb::RecordFileSetState& state, const FoundFile& found,
                                                 const File& file, bool complete) const;
  Status Append(const FoundFile& found, pb::RecordFileSetState& next);
  bool IsAccepted(const FoundFile& found) const;
  bool Succeeds(const FoundFile& found, const std::string& last_taken) const;
  // Does `work` unless it has failed on this very file before.
  Status OnceFor(const FoundFile& found, absl::FunctionRef<Status()> work);

  const FileSet set_;
  const StateFolder folder_;
  const std::stop_token stop_;
  Status notice_;
  std::map<std::string, std::pair<std::string, Status>> failures_;  // By file, with its stamp.
};

}  // namespace dbe

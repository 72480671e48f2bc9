#include "host/files/files_capture.h"

#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

#include <list>

#include "host/files/file_tracker.h"
#include "host/files/kept_rows.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr absl::Duration kLookInterval = absl::Milliseconds(250);

class KeptSnapshot final : public Snapshot {
 public:
  Status Add(const StateFolder& folder, const FileSet& set, const pb::RecordFileSetState& state) {
    DBE_ASSIGN(KeptRowsReader rows,
               KeptRowsReader::Open(folder.path() / state.rows_file(), set.plan(), 0, state.rows_bytes()));
    const auto shared = std::make_shared<KeptRowsReader>(std::move(rows));
    for (const RecordTable& table : set.plan().tables)
      tables_[table.layout->dataset()] = {shared, table.layout->id() - 1, state.records()};
    return Ok();
  }

  Status Read(const Layout& layout, AddRow add_row) override {
    const auto& [rows, table, records] = tables_.at(layout.dataset());
    for (rows->Rewind();;) {
      DBE_ASSIGN(const bool found, rows->Next());
      if (!found) return Ok();
      if (rows->table() != table) continue;
      DBE_ASSIGN(Images * images, add_row(rows->row_bytes()));
      CopyRow(rows->images(), rows->row(), *images);
    }
  }
  uint64_t EstimateRows(const Layout& layout) override { return tables_.at(layout.dataset()).records; }
  std::unique_ptr<Snapshot> Fork() override { return nullptr; }

 private:
  struct Kept {
    std::shared_ptr<KeptRowsReader> rows;
    uint32_t table = 0;
    uint64_t records = 0;
  };
  std::map<std::string, Kept> tables_;
};

class FilesCapture final : public Capture {
 public:
  FilesCapture(const HostSourceConfig& source, const CaptureContext& context)
      : source_(source), context_(context), journal_(context.journal), folder_(source) {}

  Status Open(const Path& folder) {
    number_ = ParseNumber<uint64_t>(journal_.capture_state()).value_or(0);
    const StatusOr<pb::RecordFilesState> state = folder_.Load(number_);
    if (!state.ok())
      return Gap(source_.name,
                 "the host's record of the files does not continue the audit: " + Message(state.status()));
    if (ReadFile(folder_.LineageFile()).value_or("") != journal_.end().identity.lineage)
      return Gap(source_.name, "the source is no longer prepared for this audit");
    state_ = *state;
    DBE_ASSIGN(std::vector<FileSet> sets, OpenFileSets(folder, source_));
    std::vector<Table> tables;
    pb::RecordFilesState next;
    for (FileSet& set : sets) {
      for (Table& table : TablesOf(set, source_)) tables.push_back(std::move(table));
      (*next.mutable_sets())[set.config().name] = StateOf(set);
      trackers_.emplace_back(std::move(set), folder_, context_.stop);
    }
    return Transact(next, [&]() -> Status {
      DBE_TRY(journal_.ForgetAllBut(tables));
      // A data set that `tables` has just let in.
      for (const FileTracker& tracker : trackers_) {
        if (StateOf(tracker.set()).plan() != tracker.set().fingerprint()) continue;
        KeptSnapshot snapshot;
        DBE_TRY(snapshot.Add(folder_, tracker.set(), StateOf(tracker.set())));
        for (const Table& table : TablesOf(tracker.set(), source_)) {
          if (!journal_.datasets().contains(table.layout.dataset()))
            DBE_TRY(Reload(journal_, table, snapshot, context_.stop));
        }
      }
      return Ok();
    });
  }

  Status Poll(absl::Duration patience) override {
    if (absl::Now() >= next_look_) return Look();
    context_.waker.Wait(std::min(patience, next_look_ - absl::Now()));
    return Ok();
  }

  Status waiting() const override { return waiting_; }

  Status CatchUp() override {
    DBE_TRY(Look());
    return waiting_;
  }

  StatusOr<std::unique_ptr<Snapshot>> OpenSnapshot(const std::vector<std::string>& /*datasets*/) override {
    auto snapshot = std::make_unique<KeptSnapshot>();
    for (const FileTracker& tracker : trackers_) DBE_TRY(snapshot->Add(folder_, tracker.set(), StateOf(tracker.set())));
    return snapshot;
  }

 private:
  const pb::RecordFileSetState& StateOf(const FileSet& set) { return (*state_.mutable_sets())[set.config().name]; }

  Status Look() {
    waiting_ = Ok();
    for (FileTracker& tracker : trackers_) {
      if (tracker.set().LayoutHasChanged()) return Error(StatusCode::kUnimplemented, "a layout has changed");
      StatusOr<std::optional<StagedChange>> change = tracker.Stage(StateOf(tracker.set()));
      const Status problem = change.ok() ? tracker.notice() : change.status();
      if (!problem.ok() && !absl::IsAborted(problem) && !absl::IsFailedPrecondition(problem)) return problem;
      if (!problem.ok() && (waiting_.ok() || absl::IsAborted(waiting_)))
        waiting_ = {problem.code(),
                    absl::StrReplaceAll(problem.message(), {{"accept SOURCE", "accept " + source_.name}})};
      if (change.ok() && *change) DBE_TRY(Apply(tracker.set(), **change));
    }
    next_look_ = absl::Now() + kLookInterval;
    return Ok();
  }

  Status Apply(const FileSet& set, const StagedChange& change) {
    const pb::RecordFileSetState& before = StateOf(set);
    pb::RecordFilesState next = state_;
    pb::RecordFileSetState& after = (*next.mutable_sets())[set.config().name] = change.next;
    return Transact(next, [&]() -> Status {
      LayoutList layouts(set.plan().tables.size());
      for (const Table& table : TablesOf(set, source_)) {
        const auto known = journal_.datasets().find(table.layout.dataset());
        const LayoutPtr earlier = known == journal_.datasets().end() ? nullptr : known->second.layout;
        LayoutPtr& layout = layouts[table.layout.id() - 1] = earlier;
        if (before.plan() == after.plan()) continue;
        DBE_ASSIGN(layout, journal_.Define(table));
        if (!before.plan().empty() || layout != earlier) DBE_TRY(journal_.Add(UpdateType::kPurge, layout).status());
      }
      return change.write ? change.write(journal_, layouts, after) : Ok();
    });
  }

  Status Transact(const pb::RecordFilesState& next, absl::FunctionRef<Status()> work) {
    journal_.Begin(absl::ToUnixMicros(absl::Now()));
    DBE_TRY(work());
    // A transaction without updates leaves no trace in the audit.
    number_ += journal_.has_updates() ? 1 : 0;
    DBE_TRY(folder_.Save(number_, next));
    DBE_TRY(journal_.End(std::to_string(number_)));
    DBE_TRY(journal_.Commit());
    state_ = next;
    return folder_.KeepOnly(number_, state_);
  }

  const HostSourceConfig& source_;
  const CaptureContext context_;
  Journal& journal_;
  const StateFolder folder_;
  std::list<FileTracker> trackers_;
  uint64_t number_ = 0;
  pb::RecordFilesState state_;
  Status waiting_;
  absl::Time next_look_;
};

}  // namespace

StatusOr<std::unique_ptr<Capture>> ConnectFiles(const Path& folder, const HostSourceConfig& source,
                                                const CaptureContext& context) {
  auto capture = std::make_unique<FilesCapture>(source, context);
  DBE_TRY(capture->Open(folder));
  return capture;
}

}  // namespace dbe

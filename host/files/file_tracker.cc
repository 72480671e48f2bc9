#include "host/files/file_tracker.h"

#include <algorithm>

#include "audit/record.h"
#include "host/files/kept_rows.h"
#include "host/files/replacement.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr uint64_t kSampleBytes = 64 << 10;

Status StillWritten(const FoundFile& found) {
  return Error(StatusCode::kAborted, "waiting for {} to be complete", found.path.string());
}

StatusOr<uint64_t> SampleOf(const File& file, uint64_t bytes) {
  const size_t size = std::min(bytes, kSampleBytes);
  std::string ends(2 * size, '\0');
  DBE_TRY(file.ReadAt(0, ends.data(), size).status());
  DBE_TRY(file.ReadAt(bytes - size, ends.data() + size, size).status());
  return Hash(ends);
}

// Whether a last line that was taken as whole has grown since.
bool SplitsLine(const RecordPlan& plan, const File& file, uint64_t at) {
  std::string around(2, '\0');
  if (plan.format.kind != RecordFormat::Kind::kLines || at == 0 ||
      file.ReadAt(at - 1, around.data(), 2).value_or(0) < 2)
    return false;
  return around.find_first_of(plan.code_page.is_ebcdic() ? "\r\x15\x25" : "\r\n\x1a") == std::string::npos;
}

// Fails with kAborted if it is no longer the file that was found.
StatusOr<File> OpenFound(const FoundFile& found) {
  StatusOr<File> file = File::Open(found.path, File::Mode::kRead);
  if (absl::IsNotFound(file.status()) ||
      (file.ok() && file->Facts().value_or(FileFacts()).identity != found.facts.identity))
    return StillWritten(found);
  return file;
}

pb::RecordFileProgress ProgressOf(const FoundFile& found, RecordReader::Progress read) {
  pb::RecordFileProgress progress;
  progress.set_stamp(found.stamp());
  progress.set_identity(found.facts.identity);
  progress.set_modified(absl::ToUnixMicros(found.facts.modified));
  progress.set_bytes(read.bytes);
  progress.set_records(read.records);
  return progress;
}

std::string NewRowsFile() { return RandomHex(8) + ".rows"; }

}  // namespace

bool FileTracker::IsAccepted(const FoundFile& found) const {
  return ReadFile(folder_.Acceptance(found.name())).value_or("") == found.stamp();
}

bool FileTracker::Succeeds(const FoundFile& found, const std::string& last_taken) const {
  return NameOrder(found.name()) >= NameOrder(last_taken) || IsAccepted(found);
}

Status FileTracker::OnceFor(const FoundFile& found, absl::FunctionRef<Status()> work) {
  const std::string version = fmt::format("{} {}", found.stamp(), IsAccepted(found));
  if (const auto failure = failures_.find(found.name()); failure != failures_.end() && failure->second.first == version)
    return failure->second.second;
  const Status status = work();
  if (absl::IsFailedPrecondition(status)) failures_[found.name()] = {version, status};
  return status;
}

StatusOr<std::optional<StagedChange>> FileTracker::Stage(const pb::RecordFileSetState& state) {
  notice_ = Ok();
  DBE_ASSIGN(const std::vector<FoundFile> files, set_.Find());
  if (state.plan() == set_.fingerprint())
    return set_.is_replaced() ? StageReplacement(state, files) : StageAppends(state, files);

  for (const auto& [name, progress] : state.files()) {
    const bool present = set_.is_replaced() ? !files.empty() && Succeeds(files.front(), name)
                                            : std::ranges::count(files, name, &FoundFile::name) > 0;
    if (!present)
      return Refused(
          "file.{} has a new layout or new settings, so its files must be read again, but {} is gone. Bring it back, "
          "undo the change, or give the table another name",
          set_.config().name, name);
  }
  pb::RecordFileSetState empty;
  empty.set_plan(set_.fingerprint());
  if (set_.is_replaced()) empty.set_records(state.records());
  DBE_ASSIGN(std::optional<StagedChange> change,
             set_.is_replaced() ? StageReplacement(empty, files) : StageAppends(empty, files));
  // Rows that were taken before must not be left out.
  if (!state.files().empty()) DBE_TRY(notice_);
  return change.value_or(StagedChange{empty, nullptr});
}

StatusOr<std::optional<StagedChange>> FileTracker::StageReplacement(const pb::RecordFileSetState& state,
                                                                    const std::vector<FoundFile>& files) {
  if (files.empty()) return std::nullopt;
  const FoundFile& found = files.front();
  for (const auto& [name, last] : state.files()) {
    if (name == found.name() && last.stamp() == found.stamp()) return std::nullopt;
    if (Succeeds(found, name)) continue;
    // When the newest unload is moved away, an older one does not come back.
    if (absl::ToUnixMicros(found.facts.modified) < last.modified()) return std::nullopt;
    return Refused(
        "{} comes before {} by name, which was taken last. If it is the newer, run `dbserver accept SOURCE '{}'`; if "
        "not, move it away",
        found.path.string(), name, found.name());
  }
  std::shared_ptr<Replacement> replacement;
  StagedChange change = {state, nullptr};
  DBE_TRY(OnceFor(found, [&]() -> Status {
    DBE_ASSIGN(const File file, OpenFound(found));
    if (!set_.IsComplete(found, file)) return StillWritten(found);
    RecordReader reader(file, set_.plan().format, set_.plan().code_page, {}, found.facts.size, /*complete=*/true);
    if (set_.plan().format.kind == RecordFormat::Kind::kFixed) DBE_TRY(reader.CheckEnd());
    DBE_ASSIGN(replacement, Replacement::Create(folder_.ScratchFile(), set_.plan()));
    DBE_TRY(DecodeAll(set_.plan(), found.path, reader, [&](const Batch& batch) {
      return stop_.stop_requested() ? absl::CancelledError("stopping") : replacement->Add(batch);
    }));
    DBE_ASSIGN(const FileFacts after, file.Facts());
    if (FoundFile{found.path, after}.stamp() != found.stamp()) return StillWritten(found);
    DBE_TRY(reader.CheckEnd());
    const uint64_t records = reader.progress().records;
    const uint64_t allowed = set_.config().max_shrink_percent;
    if (records * 100 < state.records() * (100 - allowed) && !IsAccepted(found)) {
      return Refused(
          "{} has {} where there were {}, so it is not taken. If that is right, run `dbserver accept SOURCE '{}'`, or "
          "raise max_shrink_percent",
          found.path.string(), Count(records, "record"), state.records(), found.name());
    }
    change.next.set_records(records);
    change.next.clear_files();
    (*change.next.mutable_files())[found.name()] = ProgressOf(found, reader.progress());
    return Within(found.path.string(), replacement->Sort());
  }));
  change.write = [this, replacement](Journal& journal, const LayoutList& layouts,
                                     pb::RecordFileSetState& next) -> Status {
    DBE_ASSIGN(KeptRowsReader before,
               KeptRowsReader::Open(folder_.path() / next.rows_file(), set_.plan(), 0, next.rows_bytes()));
    next.set_rows_file(NewRowsFile());
    DBE_ASSIGN(KeptRowsWriter after, KeptRowsWriter::Open(folder_.path() / next.rows_file(), 0));
    DBE_TRY(replacement->Merge(before, layouts, journal, after));
    DBE_ASSIGN(const uint64_t size, after.Sync());
    next.set_rows_bytes(size);
    return Ok();
  };
  return change;
}

StatusOr<pb::RecordFileProgress> FileTracker::StartingPoint(const pb::RecordFileSetState& state, const FoundFile& found,
                                                            const File& file, bool complete) const {
  const auto continues = [&](const pb::RecordFileProgress& last) {
    return last.bytes() <= found.facts.size && SampleOf(file, last.bytes()).value_or(0) == last.sample() &&
           !SplitsLine(set_.plan(), file, last.bytes());
  };
  const auto own = state.files().find(found.name());
  const bool in_batches = set_.config().track == FileSetConfig::Track::kBatch;
  // A batch that is sent anew is a new one, even if it begins as the last did.
  if (own != state.files().end() && continues(own->second) && (!in_batches || own->second.bytes() == found.facts.size))
    return own->second;
  for (const auto& [name, last] : state.files()) {
    if (last.identity() == found.facts.identity && name != found.name() && continues(last))
      return last;  // It was renamed.
  }
  if (own == state.files().end() || own->second.bytes() == 0 || in_batches || IsAccepted(found))
    return pb::RecordFileProgress();
  const auto was_rotated = [&](const auto& entry) {
    return entry.first != found.name() && entry.second.identity() == own->second.identity();
  };
  if (std::any_of(state.files().begin(), state.files().end(), was_rotated)) return pb::RecordFileProgress();
  if (!complete) return StillWritten(found);
  return Refused(
      "{} no longer begins with the records that were taken from it. To take all of it as new records, run `dbserver "
      "accept SOURCE '{}'`. For a file that is always replaced, set `key`, or `track`",
      found.path.string(), found.name());
}

Status FileTracker::Append(const FoundFile& found, pb::RecordFileSetState& next) {
  DBE_ASSIGN(const File file, OpenFound(found));
  const bool complete = set_.IsComplete(found, file);
  if (!complete && (set_.config().track == FileSetConfig::Track::kBatch || !set_.config().done_suffix.empty()))
    return StillWritten(found);
  const StatusOr<pb::RecordFileProgress> starting = StartingPoint(next, found, file, complete);
  if (!absl::IsAborted(starting.status()) && starting.value_or(pb::RecordFileProgress()).bytes() == 0 &&
      next.files().contains(found.name()) && next.files().at(found.name()).bytes() > 0 &&
      std::ranges::any_of(set_.plan().types, &RecordType::numbers_records)) {
    return Refused("{} has a name that was used before, and child data sets are keyed by it; rename it",
                   found.path.string());
  }
  DBE_ASSIGN(const pb::RecordFileProgress start, starting);
  RecordReader reader(file, set_.plan().format, set_.plan().code_page, {start.bytes(), start.records()},
                      found.facts.size, complete);
  // Until a file has shown that it fits the layout, bytes left over may as well mean that it does not.
  const auto check_fit = [&] {
    const Status end = reader.CheckEnd();
    return end.ok() || start.bytes() > 0 || file.HasWriter() == true ? Ok() : complete ? end : StillWritten(found);
  };
  if (set_.plan().format.kind == RecordFormat::Kind::kFixed) DBE_TRY(check_fit());
  if (next.rows_file().empty()) next.set_rows_file(NewRowsFile());
  DBE_ASSIGN(KeptRowsWriter rows, KeptRowsWriter::Open(folder_.path() / next.rows_file(), next.rows_bytes()));
  DBE_TRY(DecodeAll(set_.plan(), found.path, reader, [&](const Batch& batch) {
    return stop_.stop_requested() ? absl::CancelledError("stopping") : rows.Add(batch);
  }));
  DBE_TRY(check_fit());
  DBE_ASSIGN(const uint64_t sample, SampleOf(file, reader.progress().bytes));
  DBE_ASSIGN(const uint64_t size, rows.Sync());
  pb::RecordFileProgress& progress = (*next.mutable_files())[found.name()] = ProgressOf(found, reader.progress());
  progress.set_sample(sample);
  next.set_rows_bytes(size);
  // Its last line may turn out to be whole.
  if (!complete && set_.plan().format.kind == RecordFormat::Kind::kLines && !reader.CheckEnd().ok()) {
    progress.clear_stamp();
    if (file.HasWriter() != true) notice_.Update(StillWritten(found));
  }
  return Ok();
}

StatusOr<std::optional<StagedChange>> FileTracker::StageAppends(const pb::RecordFileSetState& state,
                                                                const std::vector<FoundFile>& files) {
  std::vector<FoundFile> changed;
  std::ranges::copy_if(files, std::back_inserter(changed), [&](const FoundFile& found) {
    return !state.files().contains(found.name()) || state.files().at(found.name()).stamp() != found.stamp();
  });
  if (changed.empty()) return std::nullopt;
  std::ranges::stable_sort(changed, {}, [](const FoundFile& found) { return NameOrder(found.name()); });
  // A file that was renamed comes before the one that has taken its name.
  std::ranges::stable_partition(changed, [&](const FoundFile& found) {
    return std::any_of(state.files().begin(), state.files().end(),
                       [&](const auto& entry) { return entry.second.identity() == found.facts.identity; });
  });
  StagedChange change = {state, nullptr};
  for (const FoundFile& found : changed) {
    const Status status = OnceFor(found, [&] { return Append(found, change.next); });
    if (!status.ok() && !absl::IsAborted(status) && !absl::IsFailedPrecondition(status)) return status;
    notice_.Update(status);
    if (!status.ok()) break;  // Later files wait, so that records keep their order.
  }
  const auto same_progress = [&](const FoundFile& found) {
    const auto& [before, after] = std::tie(state.files(), change.next.files());
    return !after.contains(found.name()) ||
           (before.contains(found.name()) &&
            before.at(found.name()).SerializeAsString() == after.at(found.name()).SerializeAsString());
  };
  if (std::ranges::all_of(changed, same_progress)) {
    if (change.next.rows_file() != state.rows_file()) DBE_TRY(Remove(folder_.path() / change.next.rows_file()));
    return std::nullopt;
  }
  change.write = [this, begin = state.rows_bytes()](Journal& journal, const LayoutList& layouts,
                                                    pb::RecordFileSetState& next) -> Status {
    DBE_ASSIGN(KeptRowsReader rows,
               KeptRowsReader::Open(folder_.path() / next.rows_file(), set_.plan(), begin, next.rows_bytes()));
    while (true) {
      DBE_ASSIGN(const bool found, rows.Next());
      if (!found) return Ok();
      if (!layouts[rows.table()]) continue;
      DBE_ASSIGN(Images * images, journal.Add(UpdateType::kCreate, layouts[rows.table()], rows.row_bytes()));
      CopyRow(rows.images(), rows.row(), *images);
    }
  };
  return change;
}

}  // namespace dbe

#include "cache/trail_writer.h"

#include <algorithm>

#include "platform/log.h"
#include "platform/system.h"

namespace dbe {
namespace {

constexpr size_t kGatherBytes = 64 << 10;

}  // namespace

TrailWriter::TrailWriter(TrailFolder folder, Repacking repacking, File tip_file, Catalog catalog)
    : folder_(std::move(folder)), repacking_(repacking), tip_file_(std::move(tip_file)), catalog_(std::move(catalog)) {}

StatusOr<std::unique_ptr<TrailWriter>> TrailWriter::Open(const TrailFolder& folder, Repacking repacking,
                                                         absl::Duration patience) {
  DBE_ASSIGN(File tip_file, LockFile(folder.TipFile(), patience));
  DBE_ASSIGN(Catalog catalog, Catalog::Open(folder));
  std::unique_ptr<TrailWriter> writer(new TrailWriter(folder, repacking, std::move(tip_file), std::move(catalog)));
  DBE_TRY(writer->Recover());
  return writer;
}

Status TrailWriter::Guarded(absl::FunctionRef<Status()> work) {
  if (failure_.ok()) failure_.Update(work());
  return failure_;
}

Status TrailWriter::Adopt(const FrameFileReader& file) {
  afn_ = file.begin().location.afn;
  DBE_ASSIGN(file_, File::Open(folder_.AuditFile(afn_), File::Mode::kWrite));
  end_ = quiet_end_ = file.begin().location;
  size_ = quiet_size_ = file.first_frame_offset();
  capture_state_ = file.header().capture_state();
  clock_ = file.header().clock();
  label_ = file.header().label();
  index_ = SeekIndexBuilder(file.header().file_id());
  gauge_ = RepackGauge();
  return Ok();
}

void TrailWriter::Note(const Frame& frame) {
  index_.Note(frame.begin(), size_);
  gauge_.Note(frame);
  size_ += frame.bytes.size();
  end_ = frame.end();
  if (frame.header.open()) return;
  quiet_end_ = end_;
  quiet_size_ = size_;
  capture_state_ = frame.header.capture_state();
  clock_ = frame.header.clock();
  if (!frame.header.transaction_sizes().empty()) commit_time_ = frame.LastCommitTime();
}

Status TrailWriter::Recover() {
  DBE_TRY(Remove(Repack::Workspace(folder_)));
  DBE_ASSIGN(const std::vector<uint32_t> afns, folder_.ListAuditFiles());
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  if (afns.empty() && tip) return DataLoss("{} is missing", folder_.AuditFile(tip->end.location.afn).string());
  if (afns.empty()) return tip_file_.Truncate(0);
  DBE_ASSIGN(FrameFileReader file, FrameFileReader::Open(folder_.AuditFile(afns.back())));
  identity_ = file.begin().identity;
  DBE_TRY(Adopt(file));
  if (tip) std::tie(commit_time_, updates_) = std::tie(tip->commit_time, tip->updates);
  StatusOr<const Frame*> frame = file.Next();
  for (; frame.ok() && *frame != nullptr && (*frame)->begin() == end_; frame = file.Next()) Note(**frame);
  if (!frame.ok() && !absl::IsDataLoss(frame.status())) return frame.status();
  if (tip && tip->end.identity == identity_ && quiet_end_ < tip->synced) {
    if (!frame.ok()) return frame.status();
    return DataLoss("{} is cut or missing: the audit ends at {}, but had been written up to {}",
                    folder_.AuditFile(quiet_end_.afn).string(), quiet_end_, tip->synced);
  }
  started_ = true;
  const StatusOr<LayoutMap> layouts = catalog_.AllLayouts(identity_);
  if (absl::IsUnavailable(layouts.status()))
    return DataLoss("{} is damaged or was lost", folder_.CatalogFile().string());
  DBE_ASSIGN(layouts_, layouts);
  DBE_TRY(RollBack());
  // What a killed writer left unsynced is about to be published.
  DBE_TRY(Sync());
  // So is the name of a file that it had just made.
  DBE_TRY(SyncDirectory(folder_.path()));
  return Publish();
}

Status TrailWriter::Start(const Position& begin, const pb::TrailLabel& label, const std::string& capture_state) {
  return Guarded([&]() -> Status {
    repack_.reset();
    unwritten_.clear();
    DBE_TRY(tip_file_.Truncate(0));
    DBE_TRY(tip_file_.Sync());
    DBE_ASSIGN(const std::vector<Location> extracts, folder_.ListExtracts());
    for (const Location extract : extracts) DBE_TRY(Remove(folder_.ExtractFile(extract)));
    DBE_ASSIGN(const std::vector<uint32_t> afns, folder_.ListAuditFiles());
    for (const uint32_t afn : afns) DBE_TRY(folder_.RemoveAuditFile(afn));
    DBE_TRY(folder_.SetFirstAfn(begin.location.afn));
    DBE_TRY(Remove(folder_.DamageFolder()));
    DBE_TRY(catalog_.Restart(begin.identity));
    DBE_ASSIGN(layouts_, catalog_.AllLayouts(begin.identity));
    identity_ = begin.identity;
    label_ = label;
    end_ = synced_ = begin.location;
    capture_state_ = capture_state;
    commit_time_ = clock_ = 0;
    afn_ = 0;
    DBE_TRY(OpenNextFile());
    started_ = true;
    return WriteTip();
  });
}

Status TrailWriter::OpenNextFile() {
  return Guarded([&]() -> Status {
    if (afn_ == end_.afn) return Ok();
    DBE_TRY(AdvanceRepack(/*wait=*/true));
    if (repacking_ == Repacking::kWhenWorthwhile && afn_ != 0 && gauge_.WorthItAtRest(size_)) {
      repack_ = std::make_unique<Repack>(folder_, afn_, size_, layouts_);
    }
    pb::FileHeader header;
    Position{identity_, end_}.To(header.mutable_begin());
    header.set_file_id(RandomWord());
    header.set_capture_state(capture_state_);
    header.set_clock(clock_);
    *header.mutable_label() = label_;
    if (copied_header_ && Position::From(copied_header_->begin()) != Position{identity_, end_})
      return DataLoss("audit file {} of the host does not begin at {}", end_.afn, end_);
    if (copied_header_) header = *std::exchange(copied_header_, std::nullopt);
    DBE_ASSIGN(FrameFileBuilder builder, FrameFileBuilder::Create(folder_.path() / "next.tmp", header));
    DBE_TRY(builder.Commit(folder_.AuditFile(end_.afn)));
    DBE_ASSIGN(const FrameFileReader file, FrameFileReader::Open(folder_.AuditFile(end_.afn)));
    return Adopt(file);
  });
}

Status TrailWriter::StoreLayouts(const Frame& frame, const LayoutMap& layouts) {
  LayoutList added;
  for (const uint32_t id : frame.header.layout_ids()) {
    if (layouts_.contains(id)) continue;
    const auto layout = layouts.find(id);
    if (layout == layouts.end()) return DataLoss("layout {}, used at {}, was not sent", id, frame.begin());
    added.push_back(layouts_[id] = layout->second);
  }
  return added.empty() ? Ok() : catalog_.AddLayouts(added);
}

Status TrailWriter::Append(const Frame& frame, const LayoutMap& layouts) {
  return Guarded([&]() -> Status {
    if (frame.begin() != end_) return DataLoss("a frame begins at {} where {} was due", frame.begin(), end_);
    DBE_TRY(OpenNextFile());
    DBE_TRY(reserve_.Take(file_.path(), frame.bytes.size()));
    DBE_TRY(StoreLayouts(frame, layouts));
    if (unwritten_.size() + frame.bytes.size() > kGatherBytes) {
      DBE_TRY(Flush());
      DBE_TRY(file_.WriteAt(size_, frame.bytes));
    } else {
      unwritten_ += frame.bytes;
    }
    Note(frame);
    updates_ += frame.header.update_count();
    // Recovery looks at the newest file alone, so a file is whole on disk before the next exists.
    return frame.closes_file() ? Sync() : Ok();
  });
}

Status TrailWriter::Flush() {
  DBE_TRY(file_.WriteAt(size_ - unwritten_.size(), unwritten_));
  unwritten_.clear();
  return Ok();
}

Status TrailWriter::Sync() {
  return Guarded([&]() -> Status {
    if (synced_ == quiet_end_) return Ok();
    DBE_TRY(Flush());
    DBE_TRY(file_.Sync());
    synced_ = quiet_end_;
    return index_.Save(folder_.IndexFile(afn_));
  });
}

Status TrailWriter::WriteTip() {
  published_ = {{identity_, quiet_end_}, synced_, commit_time_, updates_};
  DBE_TRY(tip_file_.WriteAt(0, published_.Encode()));
  tip_file_.Announce();
  return Ok();
}

Status TrailWriter::Publish() {
  return Guarded([&]() -> Status {
    if (published_.end.location != quiet_end_ || published_.synced != synced_) {
      DBE_TRY(Flush());
      DBE_TRY(WriteTip());
    }
    DBE_TRY(AdvanceRepack(/*wait=*/false));
    if (repacking_ == Repacking::kWhenWorthwhile && !repack_ && size_ == quiet_size_ && gauge_.WorthItLive(size_)) {
      repack_ = std::make_unique<Repack>(folder_, afn_, size_, layouts_);
    }
    return Ok();
  });
}

Status TrailWriter::RollBack() {
  return Guarded([&]() -> Status {
    DBE_TRY(Flush());
    DBE_TRY(file_.Truncate(quiet_size_));
    index_.Trim(quiet_size_);
    size_ = quiet_size_;
    end_ = quiet_end_;
    return Ok();
  });
}

Status TrailWriter::AdvanceRepack(bool wait) {
  if (!repack_ || (!wait && (!repack_->ready() || size_ != quiet_size_))) return Ok();
  Status status = InstallRepacked();
  repack_.reset();
  return status;
}

Status TrailWriter::InstallRepacked() {
  DBE_TRY(Flush());
  // Until the rename nothing has changed, so a failure such as a full disk costs only the repack.
  if (const Status status = repack_->CopyRest(); !status.ok()) {
    if (!absl::IsNotFound(status)) LogWarning("cannot repack audit file {}: {}", repack_->afn(), Message(status));
    if (repack_->afn() == afn_) gauge_ = RepackGauge();
    return Ok();
  }
  {
    DBE_ASSIGN(const sqlite::Transaction against_retention, catalog_.Lock());
    if (!Exists(folder_.AuditFile(repack_->afn())) || LinkTarget(folder_.AuditFile(repack_->afn()))) return Ok();
    DBE_TRY(repack_->Install());
  }
  if (repack_->afn() != afn_) return Ok();
  DBE_ASSIGN(file_, File::Open(folder_.AuditFile(afn_), File::Mode::kWrite));
  size_ = quiet_size_ = repack_->size();
  index_ = repack_->index();
  gauge_ = repack_->gauge();
  return Ok();
}

Status TrailWriter::CheckFiles() const {
  if (!started_) return Ok();
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  if (!tip || tip->end != published_.end) return DataLoss("{} is damaged or was removed", folder_.TipFile().string());
  if (catalog_.HasMoved()) return DataLoss("{} was removed", folder_.CatalogFile().string());
  if (Inspect(file_.path()).value_or(FileFacts()).size < size_ - unwritten_.size())
    return DataLoss("{} was cut or removed", file_.path().string());
  return Ok();
}

Status TrailWriter::Finish() {
  return Guarded([&]() -> Status {
    if (!started_) return Ok();
    DBE_TRY(RollBack());
    DBE_TRY(Sync());
    DBE_TRY(WriteTip());
    DBE_TRY(tip_file_.Sync());
    DBE_TRY(AdvanceRepack(/*wait=*/true));
    if (repacking_ == Repacking::kNever || !gauge_.WorthItAtRest(size_)) return Ok();
    repack_ = std::make_unique<Repack>(folder_, afn_, size_, layouts_);
    return AdvanceRepack(/*wait=*/true);
  });
}

pb::TrailLabel LabelFor(const std::string& source, bool is_cache) {
  pb::TrailLabel label;
  label.set_host(HostName());
  label.set_source(source);
  label.set_is_cache(is_cache);
  return label;
}

}  // namespace dbe

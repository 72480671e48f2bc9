#include "cache/trail_reader.h"

#include <algorithm>

#include "cache/catalog.h"
#include "cache/seek_index.h"

namespace dbe {

void TrailReader::MoveTo(Location location) {
  if (location == next_.location) return;
  next_.location = location;
  file_.reset();
}

Status TrailReader::LookAtTip() {
  DBE_ASSIGN(const std::optional<Tip> tip, told_end_ ? Tip{{next_.identity, *told_end_}} : folder_.ReadTip());
  end_.reset();
  if (!tip || tip->end.identity != next_.identity) return Ok();
  end_ = closed_files_only_ ? Location::StartOfFile(tip->end.location.afn) : tip->end.location;
  // Bytes past the earlier end were not final when they were read ahead.
  if (file_) file_->Seek(file_->offset());
  return Ok();
}

Status TrailReader::MissingFile() const {
  const uint32_t afn = next_.location.afn;
  DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
  DBE_ASSIGN(const std::optional<Tip> tip, folder_.ReadTip());
  if (!tip || tip->end.identity != next_.identity) return Unavailable("the trail is being started anew");
  if (afn >= first_afn) return DataLoss("{} is missing", folder_.AuditFile(afn).string());
  return OutOfRange(
      "audit file {} is no longer kept; the oldest that this server has is {}. A named reader's files go only under "
      "max_size, after `forget`, or when their folder is removed. Clone again",
      afn, first_afn);
}

Status TrailReader::OpenFile() {
  file_.reset();
  StatusOr<FrameFileReader> file = folder_.OpenAuditFile(next_.location.afn);
  if (absl::IsNotFound(file.status())) return MissingFile();
  DBE_TRY(file.status());
  const Position begin = file->begin();
  if (begin.identity != next_.identity || begin.location.afn != next_.location.afn) {
    return DataLoss("{} belongs to another trail", file->file().path().string());
  }
  // A cache that was built from an extract begins within a file.
  if (begin.location.index != 0 && next_.location < begin.location)
    return OutOfRange("location {} is before this cache, which begins at {}. Clone again", next_.location,
                      begin.location);
  next_.location = std::max(next_.location, begin.location);
  if (next_.location > begin.location) SeekNear(folder_.IndexFile(next_.location.afn), next_.location, *file);
  file_ = *std::move(file);
  return Ok();
}

StatusOr<const Frame*> TrailReader::ReadFrame() {
  while (true) {
    DBE_ASSIGN(const Frame* frame, file_->Next());
    if (frame == nullptr || frame->begin() > next_.location) {
      return DataLoss("{} lacks the audit from {} on", file_->file().path().string(), next_.location);
    }
    if (frame->end() > next_.location) return frame;
  }
}

Status TrailReader::LoadLayouts(const Frame& frame) {
  const auto known = [&](uint32_t id) { return layouts_.contains(id); };
  if (std::ranges::all_of(frame.header.layout_ids(), known)) return Ok();
  DBE_ASSIGN(const Catalog catalog, Catalog::OpenFor(folder_, next_.identity));
  DBE_ASSIGN(LayoutMap stored, catalog.AllLayouts(next_.identity));
  layouts_.merge(stored);
  if (std::ranges::all_of(frame.header.layout_ids(), known)) return Ok();
  return DataLoss("{} lacks a layout that is used at {}", folder_.CatalogFile().string(), frame.begin());
}

StatusOr<const Frame*> TrailReader::Next() {
  if (!end_ || next_.location >= *end_) DBE_TRY(LookAtTip());
  if (!end_ || next_.location >= *end_) return nullptr;
  if (file_ && file_->header().begin().location().afn() != next_.location.afn) file_.reset();
  StatusOr<const Frame*> frame = file_ ? ReadFrame() : absl::NotFoundError("");
  // An open handle ends early once its file has been replaced by a repacked one.
  if (!frame.ok()) {
    DBE_TRY(LookAtTip());
    if (!end_) return nullptr;
    // A file is created with its first frame, so the start of the next one is the end as well.
    if (end_->afn == next_.location.afn && end_->index == 0) next_.location = *end_;
    if (next_.location >= *end_) return nullptr;
    DBE_TRY(OpenFile());
    frame = ReadFrame();
  }
  DBE_TRY(frame.status());
  if (!told_end_) DBE_TRY(LoadLayouts(**frame));
  next_.location = (*frame)->end();
  return frame;
}

}  // namespace dbe

#include "cache/damage.h"

#include "audit/frame_codec.h"
#include "cache/catalog.h"
#include "cache/frame_file.h"
#include "cache/trail_reader.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr std::string_view kSuspect = ".suspect";
constexpr std::string_view kLost = ".lost";

}  // namespace

Status CheckAuditFile(const TrailFolder& folder, const Identity& identity, uint32_t afn) {
  // The reader does not open a file that has no frame yet.
  if (const Status status = folder.OpenAuditFile(afn).status(); !absl::IsNotFound(status)) DBE_TRY(status);
  TrailReader reader(folder, {identity, Location::StartOfFile(afn)});
  Batch batch;
  while (reader.position().afn == afn) {
    const StatusOr<const Frame*> frame = reader.Next();
    if (absl::IsOutOfRange(frame.status())) break;  // Retention has just removed it.
    DBE_TRY(frame.status());
    if (*frame == nullptr) break;
    DBE_TRY(Within(folder.AuditFile(afn).string(), DecodeFrame(**frame, reader.layouts(), batch)));
  }
  return Ok();
}

Status CheckCatalog(const TrailFolder& folder, const Identity& identity) {
  const StatusOr<Catalog> catalog = Catalog::OpenFor(folder, identity);
  return catalog.ok() ? catalog->Check(identity) : catalog.status();
}

Status CheckExtract(const Path& file) {
  DBE_ASSIGN(FrameFileReader extract, FrameFileReader::Open(file));
  while (true) {
    DBE_ASSIGN(const Frame* frame, extract.Next());
    if (frame == nullptr) return DataLoss("{} is cut short", file.string());
    if (frame->header.layout_ids().empty() && frame->header.finished_layout_id() == 0) return Ok();
  }
}

Path DamageMarks::Mark(uint32_t part, std::string_view kind) const {
  return trail_.DamageFolder() / fmt::format("{:08}{}", part, kind);
}

std::vector<uint32_t> DamageMarks::Parts(std::string_view kind) const {
  std::vector<uint32_t> parts;
  for (const Path name : ListDirectory(trail_.DamageFolder()).value_or(std::vector<std::string>())) {
    const std::optional<uint32_t> part = ParseNumber<uint32_t>(name.stem().string());
    if (part && name.extension().string() == kind) parts.push_back(*part);
  }
  return parts;
}

bool DamageMarks::Suspect(uint32_t part) const {
  return !Exists(Mark(part, kLost)) && Touch(Mark(part, kSuspect)).ok();
}

std::vector<uint32_t> DamageMarks::Suspects() const { return Parts(kSuspect); }

Status DamageMarks::Clear(uint32_t part) const {
  DBE_TRY(Remove(Mark(part, kLost)));
  return Remove(Mark(part, kSuspect));
}

Status DamageMarks::GiveUp(uint32_t part, const Status& cause) const {
  DBE_TRY(MakeDirectories(trail_.DamageFolder()));
  DBE_TRY(ReplaceFile(Mark(part, kLost), Message(cause)));
  return Remove(Mark(part, kSuspect));
}

Status DamageMarks::Loss() const {
  for (const uint32_t part : Parts(kLost)) {
    if (part == kCatalogAndTip || part >= trail_.FirstAfn().value_or(0))
      return DataLoss("{}", ReadFile(Mark(part, kLost)).value_or(""));
  }
  return Ok();
}

}  // namespace dbe

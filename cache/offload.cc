#include "cache/offload.h"

#include <algorithm>
#include <set>

#include "audit/record.h"
#include "cache/catalog.h"
#include "cache/space_reserve.h"
#include "platform/system.h"

namespace dbe {
namespace {

// Reading a frame checks it. Returns the hash of all that `take` was given.
StatusOr<uint64_t> ReadAll(FrameFileReader& file, const std::stop_token& stop,
                           absl::FunctionRef<Status(std::string_view)> take) {
  Hasher hasher;
  while (!stop.stop_requested()) {
    DBE_ASSIGN(const Frame* frame, file.Next());
    if (frame == nullptr) return hasher.Finish();
    hasher.Add(frame->bytes);
    DBE_TRY(take(frame->bytes));
  }
  return absl::CancelledError("stopping");
}

// The first that has room. Trails of any name, machine and lineage can share a folder.
StatusOr<Path> ChooseFolder(const TrailFolder& trail, const Identity& identity, const OffloadPolicy& policy,
                            uint64_t bytes) {
  const std::string name = fmt::format("{}-{:016x}", trail.path().filename().string(),
                                       Hash(HostName() + trail.path().string() + identity.lineage + identity.filter));
  for (const Path& folder : policy.folders) {
    DBE_ASSIGN(const uint64_t used, TrailFolder(folder / name).AuditBytes());
    DBE_ASSIGN(const uint64_t free, FreeBytes(folder));
    if (used + bytes <= policy.folder_bytes.value_or(UINT64_MAX) && bytes + 2 * SpaceReserve::kBytes <= free)
      return folder / name;
  }
  return Error(StatusCode::kResourceExhausted,
               "every offload folder is full, so older audit files stay on the trail's own disk");
}

Status Offload(const TrailFolder& trail, uint32_t afn, const OffloadPolicy& policy, const std::stop_token& stop) {
  DBE_ASSIGN(FrameFileReader original, trail.OpenAuditFile(afn));
  DBE_ASSIGN(const FileFacts facts, original.file().Facts());
  DBE_ASSIGN(const Path place, ChooseFolder(trail, original.begin().identity, policy, facts.size));
  DBE_TRY(MakeDirectories(place));
  const Path copy = TrailFolder(place).AuditFile(afn);
  DBE_ASSIGN(FrameFileBuilder builder, FrameFileBuilder::Create(place / "offload.tmp", original.header()));
  DBE_ASSIGN(const uint64_t written,
             ReadAll(original, stop, [&](std::string_view bytes) { return builder.Append(bytes); }));
  DBE_TRY(builder.Sync());

  DBE_ASSIGN(FrameFileReader check, FrameFileReader::Open(place / "offload.tmp"));
  check.file().ForgetCached();
  DBE_ASSIGN(const uint64_t read, ReadAll(check, stop, [](std::string_view) { return Ok(); }));
  if (read != written || check.offset() != facts.size)
    return DataLoss("the copy of audit file {} in {} does not read back as it was written", afn, place.string());
  DBE_TRY(check.file().SetModified(facts.modified));  // For `keep`.
  DBE_TRY(builder.Commit(copy));

  DBE_ASSIGN(const Catalog catalog, Catalog::Open(trail));
  DBE_ASSIGN(const sqlite::Transaction against_retention, catalog.Lock());
  // It may have been removed or repacked meanwhile.
  if (Inspect(trail.AuditFile(afn)).value_or(FileFacts()).identity != facts.identity) return Remove(copy);
  return ReplaceWithLink(trail.AuditFile(afn), copy);
}

}  // namespace

Status CheckOffloadFolders(const TrailFolder& folder, const OffloadPolicy& policy) {
  if (policy.folders.empty()) return Ok();
  std::set<Path> needed(policy.folders.begin(), policy.folders.end());
  // A mount point is there without its disk, but what was offloaded to it is not.
  DBE_ASSIGN(const std::vector<uint32_t> afns, folder.ListAuditFiles());
  for (const uint32_t afn : afns) {
    const Path place = LinkTarget(folder.AuditFile(afn)).value_or(Path()).parent_path();
    if (std::ranges::any_of(policy.folders,
                            [&](const Path& parent) { return !place.empty() && parent / place.filename() == place; }))
      needed.insert(place);
  }
  for (const Path& place : needed) {
    // Making it could fill the disk that its own was to be mounted on.
    if (!Exists(place))
      return Refused("the offload folder {} is not there; make it, or mount its disk", place.string());
  }
  return Ok();
}

Status RetainAndOffload(const TrailFolder& folder, const RetentionPolicy& policy, const std::stop_token& stop) {
  DBE_TRY(ApplyRetention(folder, policy).status());
  if (policy.offload.ring == 0) return Ok();
  DBE_TRY(CheckOffloadFolders(folder, policy.offload));
  DBE_ASSIGN(std::vector<uint32_t> afns, folder.ListAuditFiles());
  afns.resize(afns.size() - std::min<size_t>(afns.size(), policy.offload.ring));
  std::erase_if(afns, [&](uint32_t afn) { return LinkTarget(folder.AuditFile(afn)).has_value(); });
  if (afns.empty()) return Ok();
  const StatusOr<File> lock = LockFile(folder.path() / "offload.lock");
  if (!lock.ok()) return absl::IsAborted(lock.status()) ? Ok() : lock.status();
  Status damage;
  for (const uint32_t afn : afns) {
    const Status status = LinkTarget(folder.AuditFile(afn)) ? Ok() : Offload(folder, afn, policy.offload, stop);
    if (absl::IsCancelled(status)) break;
    // One bad file must not keep the others on a disk that is filling.
    if (absl::IsDataLoss(status)) {
      damage.Update(status);
    } else if (!absl::IsNotFound(status)) {
      DBE_TRY(status);
    }
  }
  return damage;
}

}  // namespace dbe

#include "cache/trail_folder.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <thread>

#include "audit/record.h"
#include "cache/frame_file.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr std::string_view kAuditSuffix = ".audit";
constexpr std::string_view kExtractSuffix = ".extract";
constexpr std::string_view kFirstPrefix = "first-";
constexpr size_t kMaxTipBytes = 1024;
constexpr int kTipReadAttempts = 1000;

StatusOr<std::vector<std::string>> Stems(const Path& directory, std::string_view suffix) {
  DBE_ASSIGN(std::vector<std::string> names, ListDirectory(directory));
  std::erase_if(names, [&](const std::string& name) { return !name.ends_with(suffix); });
  for (std::string& name : names) name.resize(name.size() - suffix.size());
  return names;
}

StatusOr<std::vector<std::string>> FirstMarks(const Path& directory) {
  DBE_ASSIGN(std::vector<std::string> names, ListDirectory(directory));
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(kFirstPrefix); });
  return names;
}

}  // namespace

std::string Tip::Encode() const {
  pb::Tip stored;
  end.To(stored.mutable_end());
  synced.To(stored.mutable_synced());
  stored.set_commit_time(commit_time);
  stored.set_updates(updates);
  std::string record;
  AppendRecord(stored, {}, record);
  DBE_CHECK(record.size() <= kMaxTipBytes, "{} bytes", record.size());
  return record;
}

Path TrailFolder::AuditFile(uint32_t afn) const { return path_ / fmt::format("{:08}{}", afn, kAuditSuffix); }

Path TrailFolder::IndexFile(uint32_t afn) const { return path_ / fmt::format("{:08}.index", afn); }

Path TrailFolder::ExtractFile(Location location) const {
  return path_ / fmt::format("{:08}-{}-{}{}", location.afn, location.absn, location.index, kExtractSuffix);
}

StatusOr<std::vector<uint32_t>> TrailFolder::ListAuditFiles() const {
  DBE_ASSIGN(const std::vector<std::string> stems, Stems(path_, kAuditSuffix));
  std::vector<uint32_t> afns;
  for (const std::string& stem : stems) {
    if (const auto afn = ParseNumber<uint32_t>(stem)) afns.push_back(*afn);
  }
  std::ranges::sort(afns);
  return afns;
}

StatusOr<std::vector<Location>> TrailFolder::ListExtracts() const {
  DBE_ASSIGN(const std::vector<std::string> stems, Stems(path_, kExtractSuffix));
  std::vector<Location> locations;
  for (const std::string& stem : stems) {
    const StatusOr<Location> location = Location::Parse(absl::StrReplaceAll(stem, {{"-", ":"}}));
    if (location.ok()) locations.push_back(*location);
  }
  std::ranges::sort(locations);
  return locations;
}

StatusOr<std::optional<Tip>> TrailFolder::ReadTip() const {
  const StatusOr<File> file = File::Open(TipFile(), File::Mode::kRead);
  if (absl::IsNotFound(file.status())) return std::nullopt;
  DBE_TRY(file.status());
  // The writer overwrites the tip in place, so a read may catch it half way.
  for (int attempt = 0; attempt < kTipReadAttempts; ++attempt) {
    std::array<char, kMaxTipBytes> buffer = {};
    DBE_ASSIGN(const size_t size, file->ReadAt(0, buffer.data(), buffer.size()));
    if (size == 0) break;
    if (pb::Tip stored; ParseRecord({buffer.data(), size}, stored).ok()) {
      return Tip{Position::From(stored.end()), Location::From(stored.synced()), stored.commit_time(), stored.updates()};
    }
    std::this_thread::yield();
  }
  return std::nullopt;
}

StatusOr<Position> TrailFolder::Earliest() const {
  DBE_ASSIGN(const std::vector<uint32_t> afns, ListAuditFiles());
  Status damage;
  for (const uint32_t afn : afns) {
    const StatusOr<FrameFileReader> file = OpenAuditFile(afn);
    if (file.ok()) return file->begin();
    if (absl::IsNotFound(file.status())) continue;  // Retention has just removed it.
    if (!absl::IsDataLoss(file.status())) return file.status();
    damage.Update(file.status());
  }
  return damage.ok() ? NotFound("{} holds no audit file", path_.string()) : damage;
}

StatusOr<uint32_t> TrailFolder::FirstAfn() const {
  DBE_ASSIGN(const std::vector<uint32_t> afns, ListAuditFiles());
  DBE_ASSIGN(const std::vector<std::string> marks, FirstMarks(path_));
  const uint32_t marked =
      marks.empty() ? 0 : ParseNumber<uint32_t>(marks.back().substr(kFirstPrefix.size())).value_or(0);
  if (afns.empty()) return marked;
  // With the mark lost, nothing says that the file before was meant to go.
  return marked == 0 ? std::max(afns.front(), 2U) - 1 : std::min(marked, afns.front());
}

Status TrailFolder::SetFirstAfn(uint32_t afn) const {
  DBE_ASSIGN(const std::vector<std::string> marks, FirstMarks(path_));
  const Path mark = path_ / fmt::format("{}{:08}", kFirstPrefix, afn);
  // Made before the old ones go, since a power loss may tear a rename and leave neither name. Only a full disk gets
  // that.
  const Status made = Touch(mark);
  if (!absl::IsResourceExhausted(made) || marks.empty()) DBE_TRY(made);
  for (const std::string& old : marks) {
    if (path_ / old != mark) DBE_TRY(Exists(mark) ? Remove(path_ / old) : Rename(path_ / old, mark));
  }
  return SyncDirectory(path_);
}

StatusOr<uint64_t> TrailFolder::AuditBytes(uint32_t first_afn) const {
  DBE_ASSIGN(const std::vector<uint32_t> afns, ListAuditFiles());
  uint64_t bytes = 0;
  for (const uint32_t afn : afns) {
    if (afn >= first_afn) bytes += Inspect(AuditFile(afn)).value_or(FileFacts()).size;
  }
  return bytes;
}

Status TrailFolder::RemoveAuditFile(uint32_t afn) const {
  DBE_TRY(Remove(IndexFile(afn)));
  if (const std::optional<Path> offloaded = LinkTarget(AuditFile(afn))) DBE_TRY(Remove(*offloaded));
  DBE_TRY(Remove(AuditFile(afn)));
  // If a later removal survived a power loss and this one did not, the trail would have a hole.
  return SyncDirectory(path_);
}

Status TrailFolder::RemoveAll() const {
  DBE_ASSIGN(const std::vector<uint32_t> afns, ListAuditFiles());
  for (const uint32_t afn : afns) {
    if (const std::optional<Path> offloaded = LinkTarget(AuditFile(afn))) DBE_TRY(Remove(*offloaded));
  }
  return Remove(path_);
}

StatusOr<FrameFileReader> TrailFolder::OpenAuditFile(uint32_t afn) const {
  StatusOr<FrameFileReader> file = FrameFileReader::Open(AuditFile(afn));
  const std::optional<Path> offloaded = absl::IsNotFound(file.status()) ? LinkTarget(AuditFile(afn)) : std::nullopt;
  if (!offloaded) return file;
  if (!Exists(offloaded->parent_path()))
    return Unavailable("audit file {} was offloaded to {}, which is not there; is its disk mounted?", afn,
                       offloaded->parent_path().string());
  DBE_ASSIGN(const std::vector<std::string> marks, FirstMarks(path_));
  const bool being_removed = !marks.empty() && marks.back() > fmt::format("{}{:08}", kFirstPrefix, afn);
  return being_removed ? file.status() : DataLoss("{} is missing", offloaded->string());
}

}  // namespace dbe

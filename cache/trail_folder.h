// The files of a trail's folder. docs/format.md describes each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/location.h"
#include "cache/frame_file.h"
#include "platform/file.h"

namespace dbe {

// How far a trail may be read. See Tip in storage.proto.
struct Tip {
  Position end;
  Location synced;
  int64_t commit_time = 0;
  uint64_t updates = 0;

  std::string Encode() const;
};

class TrailFolder {
 public:
  explicit TrailFolder(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path AuditFile(uint32_t afn) const;
  Path IndexFile(uint32_t afn) const;
  Path ExtractFile(Location location) const;
  Path TipFile() const { return path_ / "tip"; }
  Path CatalogFile() const { return path_ / "catalog.db"; }
  Path MirrorMark() const { return path_ / "mirror"; }
  bool IsMirror() const { return Exists(MirrorMark()); }
  Path DamageFolder() const { return path_ / "damage"; }

  // Both rising.
  StatusOr<std::vector<uint32_t>> ListAuditFiles() const;
  StatusOr<std::vector<Location>> ListExtracts() const;

  // Empty when the trail has not been started, or its tip was lost and no writer has opened it since.
  StatusOr<std::optional<Tip>> ReadTip() const;
  // Where the oldest audit file that opens begins; kNotFound if there is none.
  StatusOr<Position> Earliest() const;
  // The oldest audit file that should be here, which tells one that retention removed from one that is missing.
  // 0 if the trail has not been started.
  StatusOr<uint32_t> FirstAfn() const;
  // Durable when it returns. It needs no room on the disk once it has been set.
  Status SetFirstAfn(uint32_t afn) const;
  bool HasWriter() const { return IsLocked(TipFile()); }
  // Of the audit files from `first_afn` on.
  StatusOr<uint64_t> AuditBytes(uint32_t first_afn = 0) const;

  // Fails with kNotFound only if it is not in the trail, wherever it was offloaded to.
  StatusOr<FrameFileReader> OpenAuditFile(uint32_t afn) const;

  // Both also remove what has been offloaded.
  Status RemoveAuditFile(uint32_t afn) const;
  Status RemoveAll() const;

 private:
  Path path_;
};

}  // namespace dbe

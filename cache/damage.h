// Finding damage in a trail, and the marks by which whoever meets it tells whoever can mend it.
#pragma once

#include <optional>
#include <vector>

#include "cache/trail_folder.h"

namespace dbe {

// Each reads and decodes all of it, and fails with kDataLoss naming the file.
Status CheckAuditFile(const TrailFolder& folder, const Identity& identity, uint32_t afn);
Status CheckCatalog(const TrailFolder& folder, const Identity& identity);
Status CheckExtract(const Path& file);

// A part is an audit file's number, or kCatalogAndTip. It is a suspect until a mender has cleared it or given it up.
class DamageMarks {
 public:
  static constexpr uint32_t kCatalogAndTip = 0;

  explicit DamageMarks(const TrailFolder& folder) : trail_(folder) {}

  // False if it has been given up, or the mark cannot be made.
  bool Suspect(uint32_t part) const;
  // Rising.
  std::vector<uint32_t> Suspects() const;
  Status Clear(uint32_t part) const;
  Status GiveUp(uint32_t part, const Status& cause) const;
  // Why the oldest part that should still be here was given up; OK if none was.
  Status Loss() const;

 private:
  Path Mark(uint32_t part, std::string_view kind) const;
  std::vector<uint32_t> Parts(std::string_view kind) const;

  TrailFolder trail_;
};

}  // namespace dbe

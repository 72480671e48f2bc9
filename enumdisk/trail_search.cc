#include "enumdisk/trail_search.h"

#include <absl/time/clock.h>

#include <boost/filesystem/directory.hpp>
#include <deque>

namespace dbe {
namespace {

std::optional<FoundTrail> Examine(const TrailFolder& folder) {
  const std::vector<uint32_t> afns = folder.ListAuditFiles().value_or(std::vector<uint32_t>());
  if (afns.empty()) return std::nullopt;
  FoundTrail trail = {.folder = folder.path(),
                      .first_afn = afns.front(),
                      .last_afn = afns.back(),
                      .bytes = folder.AuditBytes().value_or(0)};
  const StatusOr<FrameFileReader> newest = folder.OpenAuditFile(afns.back());
  trail.problem = newest.status();
  if (!newest.ok()) return trail;
  trail.label = newest->header().label();
  trail.identity = newest->begin().identity;
  trail.kind = !Exists(folder.TipFile()) ? "offload"
               : trail.label.is_cache()  ? "cache"
               : folder.IsMirror()       ? "mirror"
                                         : "audit";
  return trail;
}

}  // namespace

Search SearchForTrails(const Path& root, const std::set<Path>& other_volumes, absl::Duration patience) {
  namespace fs = boost::filesystem;
  const absl::Time deadline = absl::Now() + patience;
  Search search;
  std::deque<Path> waiting = {root};
  for (; !waiting.empty() && absl::Now() < deadline; waiting.pop_front()) {
    bool has_audit = false;
    boost::system::error_code error;
    for (fs::directory_iterator entry(waiting.front(), error), end; !error && entry != end; entry.increment(error)) {
      boost::system::error_code ignored;
      has_audit |= entry->path().extension() == ".audit";
      if (fs::is_directory(entry->symlink_status(ignored)) && !other_volumes.contains(entry->path()) &&
          entry->path().extension() != ".tmp")
        waiting.push_back(entry->path());
    }
    if (const std::optional<FoundTrail> trail = has_audit ? Examine(TrailFolder(waiting.front())) : std::nullopt)
      search.trails.push_back(*trail);
  }
  search.complete = waiting.empty();
  return search;
}

}  // namespace dbe

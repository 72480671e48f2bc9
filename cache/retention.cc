#include "cache/retention.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/log.h"

namespace dbe {
namespace {

struct Demand {
  std::vector<std::string> holders;
  uint64_t reads = 0;
};

Demand DemandFor(uint32_t afn, const std::vector<NamedReader>& readers) {
  Demand demand;
  for (const NamedReader& reader : readers) {
    const bool past = reader.location.afn > afn;
    if (!past && reader.holds) demand.holders.push_back(reader.name);
    if (past && reader.counts) ++demand.reads;
  }
  return demand;
}

bool Spent(uint32_t afn, const FileFacts& file, const Demand& demand, const RetentionPolicy& policy) {
  return demand.holders.empty() && (absl::Now() - file.modified >= policy.keep ||
                                    demand.reads >= policy.remove_after_reads.value_or(UINT64_MAX) ||
                                    afn <= policy.remove_through_afn.value_or(0));
}

// An extract is of use if the audit after it is kept, and no later one has been reached by the trail.
Status RemoveUselessExtracts(const TrailFolder& folder, uint32_t oldest_afn) {
  DBE_ASSIGN(const std::vector<Location> extracts, folder.ListExtracts());
  DBE_ASSIGN(const std::optional<Tip> tip, folder.ReadTip());
  for (size_t i = 0; i < extracts.size(); ++i) {
    const bool superseded = tip && i + 1 < extracts.size() && extracts[i + 1] <= tip->end.location;
    if (superseded || extracts[i].afn < oldest_afn) DBE_TRY(Remove(folder.ExtractFile(extracts[i])));
  }
  return Ok();
}

}  // namespace

absl::Duration RetentionInterval(const RetentionPolicy& policy) {
  return std::clamp(policy.keep / 10, absl::Seconds(1),
                    policy.offload.ring != 0 ? absl::Seconds(1)
                    : policy.max_bytes       ? absl::Seconds(5)
                                             : absl::Minutes(1));
}

StatusOr<uint32_t> ApplyRetention(const TrailFolder& folder, const RetentionPolicy& policy) {
  if (!Exists(folder.CatalogFile())) return 0;
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_ASSIGN(const sqlite::Transaction lock, catalog.Lock());
  DBE_ASSIGN(const std::vector<uint32_t> afns, folder.ListAuditFiles());
  if (afns.empty()) return 0;
  DBE_ASSIGN(const std::vector<NamedReader> readers, catalog.Readers());
  DBE_ASSIGN(uint64_t bytes, policy.max_bytes ? folder.AuditBytes() : 0);
  uint32_t removed = 0;
  for (; removed + 1 < afns.size(); ++removed) {
    const uint32_t afn = afns[removed];
    // A file whose offload folder is away waits for it.
    const std::optional<Path> offloaded = LinkTarget(folder.AuditFile(afn));
    if (offloaded && !Exists(offloaded->parent_path())) break;
    DBE_ASSIGN(const FileFacts file, offloaded && !Exists(*offloaded) ? FileFacts() : Inspect(folder.AuditFile(afn)));
    const Demand demand = DemandFor(afn, readers);
    if (bytes <= policy.max_bytes.value_or(UINT64_MAX) && !Spent(afn, file, demand, policy)) break;
    for (const std::string& holder : demand.holders) {
      LogWarning("max_size removes {}, which reader {} has not read", folder.AuditFile(afn).string(), holder);
    }
    DBE_TRY(folder.SetFirstAfn(afn + 1));
    DBE_TRY(folder.RemoveAuditFile(afn));
    bytes -= std::min(bytes, file.size);
  }
  DBE_TRY(RemoveUselessExtracts(folder, afns[removed]));
  return removed;
}

StatusOr<bool> NoteReaderAndRetain(const TrailFolder& folder, const RetentionPolicy& policy,
                                   const NamedReader& reader) {
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_ASSIGN(const uint32_t earlier_afn, catalog.NoteReader(reader));
  if (earlier_afn == reader.location.afn) return false;
  DBE_TRY(ApplyRetention(folder, policy).status());
  return true;
}

}  // namespace dbe

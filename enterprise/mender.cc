#include "enterprise/mender.h"

#include <algorithm>

#include "cache/damage.h"
#include "cache/frame_file.h"
#include "cache/trail_writer.h"
#include "enterprise/refetch.h"
#include "enterprise/source_stacks.h"
#include "platform/log.h"

namespace dbe {
namespace {

constexpr uint32_t kCatalogAndTip = DamageMarks::kCatalogAndTip;

class Mender {
 public:
  Mender(const SourceConfig& source, bool follows_any_lineage, SourcePtr behind, const Cancelled& cancelled)
      : source_(source),
        follows_any_lineage_(follows_any_lineage),
        behind_(std::move(behind)),
        cancelled_(cancelled),
        folder_(source.cache->folder),
        marks_(folder_) {}

  Status Run() {
    const std::vector<uint32_t> suspects = marks_.Suspects();
    if (suspects.empty()) return Ok();
    DBE_ASSIGN(tip_, folder_.ReadTip());
    const StatusOr<Position> known = tip_ ? tip_->end : folder_.Earliest();
    if (absl::IsUnavailable(known.status())) return known.status();
    DBE_ASSIGN(const SourceFacts facts, behind_->Describe());
    DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
    if (!known.ok() || first_afn == 0 || (known->identity != facts.end.identity && follows_any_lineage_))
      return folder_.RemoveAll();
    // What lookups gave cannot be worked out again for one file, so such a cache starts anew from an extract.
    if (source_.filter->has_lookups()) {
      LogWarning("{}: its cache is damaged, and is built anew; its clients will clone again", source_.name);
      return folder_.RemoveAll();
    }
    identity_ = known->identity;
    DBE_TRY(Conclude(kCatalogAndTip, MendCatalogAndTip()));
    for (const uint32_t afn : suspects) {
      if (afn != kCatalogAndTip) DBE_TRY(Conclude(afn, MendFile(afn)));
    }
    return Ok();
  }

 private:
  Status Conclude(uint32_t part, const Status& outcome) const {
    if (outcome.ok()) return marks_.Clear(part);
    if (!absl::IsDataLoss(outcome)) return outcome;
    LogWarning("{}: {}", source_.name, Message(outcome));
    return marks_.GiveUp(part, outcome);
  }

  Status MendCatalogAndTip() {
    const Status catalog = CheckCatalog(folder_, identity_);
    // Without a tip, a catalog of no identity looks like one that is being started.
    if (absl::IsDataLoss(catalog) || (!tip_ && absl::IsUnavailable(catalog))) {
      DBE_TRY(RebuildCatalog(folder_, *behind_, identity_));
    } else {
      DBE_TRY(catalog);
    }
    // Opening recovers the tip, unless the newest files are damaged.
    const auto open = [&] {
      return TrailWriter::Open(folder_, TrailWriter::Repacking::kNever, absl::Seconds(1)).status();
    };
    const Status opened = open();
    if (!absl::IsDataLoss(opened)) return opened;
    DBE_ASSIGN(const std::vector<uint32_t> afns, folder_.ListAuditFiles());
    DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
    const uint32_t newest = afns.empty() ? first_afn : afns.back();
    for (uint32_t afn = newest; afn <= std::max(newest, tip_ ? tip_->end.location.afn : 0); ++afn)
      DBE_TRY(Conclude(afn, MendFile(afn)));
    const Status reopened = open();
    return absl::IsDataLoss(reopened) ? DataLoss("{}. To cache from upstream's oldest audit, remove {}",
                                                 Message(reopened), folder_.path().string())
                                      : reopened;
  }

  Status MendFile(uint32_t afn) const {
    DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
    const Status damage = afn < first_afn ? Ok() : CheckAuditFile(folder_, identity_, afn);
    if (!absl::IsDataLoss(damage)) return damage;
    DBE_ASSIGN(const std::vector<uint32_t> afns, folder_.ListAuditFiles());
    const Location written =
        tip_ ? tip_->end.location : Location::StartOfFile(std::max(afn, afns.empty() ? 0 : afns.back()));
    const Location until = std::min(Location::StartOfFile(afn + 1), written);
    const Status fetched = Refetch(folder_, *behind_, identity_, afn, until, cancelled_).status();
    if (absl::IsOutOfRange(fetched) || absl::IsDataLoss(fetched))
      return DataLoss("{}, and cannot be fetched again: {}", Message(damage), Message(fetched));
    if (fetched.ok()) LogWarning("{}: {}; it has been fetched again", source_.name, Message(damage));
    return fetched;
  }

  const SourceConfig& source_;
  const bool follows_any_lineage_;
  const SourcePtr behind_;
  const Cancelled& cancelled_;
  const TrailFolder folder_;
  const DamageMarks marks_;
  std::optional<Tip> tip_;
  Identity identity_;
};

}  // namespace

std::vector<const SourceConfig*> CachesOf(const Config& config, const SourceConfig& base) {
  std::vector<const SourceConfig*> caches = config.CachedLocalsOf(base.name);
  if (base.cache) caches.insert(caches.begin(), &base);
  return caches;
}

bool HasSuspects(const Config& config, const SourceConfig& base) {
  return std::ranges::any_of(CachesOf(config, base), [](const SourceConfig* source) {
    return !DamageMarks(TrailFolder(source->cache->folder)).Suspects().empty();
  });
}

Status MendCaches(const Config& config, const SourceConfig& base, const SourcePtr& upstream,
                  const Cancelled& cancelled) {
  Status outcome;
  for (const SourceConfig* source : CachesOf(config, base)) {
    const Status status = Mender(*source, source->is_local() || HasOwnUpstream(config, base),
                                 BehindCache(config, *source, upstream), cancelled)
                              .Run();
    // A filter that no longer fits must not keep the other caches from going on.
    if (source->is_local() && absl::IsInvalidArgument(status)) {
      const DamageMarks marks{TrailFolder(source->cache->folder)};
      for (const uint32_t part : marks.Suspects()) DBE_TRY(marks.GiveUp(part, status));
    } else {
      outcome.Update(status);
    }
  }
  return outcome;
}

}  // namespace dbe

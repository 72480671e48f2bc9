#include "enterprise/local_caches.h"

#include <algorithm>

#include "cache/damage.h"

namespace dbe {
namespace {

constexpr int kCatchUpFrames = 32;

std::string ReaderName(const SourceConfig& local) { return OwnReaderName("cache of " + local.name); }

}  // namespace

LocalCaches::LocalCaches(const Config& config, const SourceConfig& base_config, CacheSink& base,
                         const LayoutList& current, Extractor extractor)
    : base_(base), current_(current), extractor_(std::move(extractor)) {
  for (const SourceConfig* local : config.CachedLocalsOf(base_config.name)) locals_.emplace_back(*local);
}

void LocalCaches::SetFault(Local& local, const Status& status) {
  local.fault.Set(status);
  if (absl::IsDataLoss(status))
    DamageMarks(TrailFolder(local.config.cache->folder)).Suspect(DamageMarks::kCatalogAndTip);
}

void LocalCaches::ForEachOpen(absl::FunctionRef<Status(Local&)> work) {
  for (Local& local : locals_) {
    if (!local.sink) continue;
    if (const Status status = work(local); !status.ok()) {
      local.outdated = absl::IsInvalidArgument(status) && local.config.filter->has_lookups();
      SetFault(local, status);
      local.sink->Rewind().IgnoreError();
      local.sink.reset();
    }
  }
}

Status LocalCaches::NoteAsReader(Local& local) {
  const Location synced = local.sink->secured();
  const uint32_t earlier_afn = std::exchange(local.noted, synced).afn;
  if (earlier_afn == synced.afn) return Ok();
  DBE_TRY(base_.writer()
              .catalog()
              .NoteReader({ReaderName(local.config), synced, /*holds=*/true, /*counts=*/false})
              .status());
  return ApplyRetention(local.sink->writer().folder(), local.config.cache->retention).status();
}

Status LocalCaches::Open(Local& local, const Position& earliest, bool rebuild) {
  DBE_TRY(local.config.filter->Project(current_, /*base_has_before_images=*/true).status());
  const TrailFolder folder(local.config.cache->folder);
  if (!local.sink) {
    DBE_ASSIGN(local.sink, CacheSink::Open(folder, local.config.filter, [this](uint32_t) { return current_; }));
  }
  const bool follows = !local.outdated && local.sink->Follows(earliest.identity);
  if (!follows || local.sink->end() < earliest.location ||
      (rebuild && !local.config.filter->has_lookups() &&
       folder.Earliest().value_or(earliest).location > earliest.location)) {
    if (local.sink->writer().started()) {
      LogInfo("{}: building its cache anew, since {}", local.config.name,
              follows ? "its base starts elsewhere now" : "its filter or its base has changed");
    }
    const Filter& filter = *local.config.filter;
    DBE_TRY(filter.has_lookups()
                ? local.sink->StartFrom([&](ExtractSink& sink) { return extractor_(filter, local.outdated, sink); })
                : local.sink->Start(earliest));
    local.outdated = false;
  }
  return NoteAsReader(local);
}

Status LocalCaches::Review(const Position& earliest, bool rebuild) {
  for (Local& local : locals_) {
    const Status status = Open(local, earliest, rebuild);
    SetFault(local, status);
    if (status.ok() || !local.sink) continue;
    if (local.sink->Rewind().ok()) local.sink->Finish().IgnoreError();
    local.sink.reset();
  }
  // A cache that is no longer configured would hold the base's files for ever.
  const Catalog& catalog = base_.writer().catalog();
  DBE_ASSIGN(const std::vector<NamedReader> readers, catalog.Readers());
  for (const NamedReader& reader : readers) {
    const auto is_it = [&](const Local& local) { return ReaderName(local.config) == reader.name; };
    if (!reader.counts && std::ranges::none_of(locals_, is_it)) DBE_TRY(catalog.ForgetReader(reader.name).status());
  }
  return Ok();
}

void LocalCaches::Take(SharedFrame& frame) {
  ForEachOpen([&](Local& local) { return local.sink->Take(frame); });
}

StatusOr<bool> LocalCaches::CatchUpFromBase() {
  // The nearest goes first, so that one which has far to go does not hold up the rest.
  std::optional<Location> from;
  for (const Local& local : locals_) {
    if (local.sink && local.sink->end() < base_.end()) from = std::max(from.value_or(Location()), local.sink->end());
  }
  if (!from) {
    base_reader_.reset();
    return false;
  }
  DBE_TRY(base_.writer().Publish());
  if (!base_reader_) base_reader_.emplace(base_.writer().folder(), Position{base_.writer().identity(), *from});
  base_reader_->MoveTo(*from);
  for (int frames = 0; frames < kCatchUpFrames; ++frames) {
    const StatusOr<const Frame*> read = base_reader_->Next();
    // Those that need a lost file of the base are set aside, and the base goes on.
    if (absl::IsDataLoss(read.status())) {
      const Location at = base_reader_->position();
      DamageMarks(base_.writer().folder()).Suspect(at.afn);
      ForEachOpen([&](Local& local) {
        return local.sink->end().afn == at.afn && local.sink->end() < base_.end()
                   ? Refused("{}", Message(read.status()))
                   : Ok();
      });
      return false;
    }
    DBE_ASSIGN(const Frame* frame, read);
    if (frame == nullptr) return frames > 0;
    shared_.Set(*frame, base_reader_->layouts());
    Take(shared_);
  }
  return true;
}

absl::Time LocalCaches::Publish(absl::Time now) {
  absl::Time next = absl::InfiniteFuture();
  ForEachOpen([&](Local& local) -> Status {
    DBE_ASSIGN(const absl::Time due, local.sink->Publish(now));
    next = std::min(next, due);
    return Ok();
  });
  return next;
}

void LocalCaches::Sync() {
  ForEachOpen([&](Local& local) -> Status {
    DBE_TRY(local.sink->writer().CheckFiles());
    DBE_TRY(local.sink->Sync());
    return NoteAsReader(local);
  });
}

void LocalCaches::Rewind() {
  base_reader_.reset();
  ForEachOpen([](Local& local) { return local.sink->Rewind(); });
}

void LocalCaches::Finish() {
  ForEachOpen([&](Local& local) -> Status {
    DBE_TRY(local.sink->Finish());
    local.noted = {};
    return NoteAsReader(local);
  });
}

Location LocalCaches::LeastEnd(Location limit) const {
  for (const Local& local : locals_) {
    if (local.sink) limit = std::min(limit, local.sink->end());
  }
  return limit;
}

Location LocalCaches::LeastSynced(Location limit) const {
  for (const Local& local : locals_) {
    if (local.noted.afn != 0) limit = std::min(limit, local.noted);
  }
  return limit;
}

bool LocalCaches::any_set_aside() const {
  return std::ranges::any_of(locals_, [](const Local& local) { return !local.sink; });
}

Status LocalCaches::FirstFault() const {
  for (const Local& local : locals_) {
    if (const Status fault = local.fault.status(); !fault.ok())
      return Error(fault.code(), "{} was not cached, for the reason above", local.config.name);
  }
  return Ok();
}

void LocalCaches::Report(pb::ProcessReport& report) const {
  for (const Local& local : locals_) AddFault(local.config.name, local.fault.status(), report);
}

}  // namespace dbe

#include "enterprise/refetch.h"

#include "cache/trail_writer.h"
#include "platform/log.h"
#include "rpc/patient_feed.h"

namespace dbe {
namespace {

Status MoveIn(const TrailFolder& aside, const TrailFolder& folder, const LayoutMap& layouts) {
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_TRY(catalog.AddLayouts(ListOf(layouts)));
  DBE_ASSIGN(const sqlite::Transaction against_retention, catalog.Lock());
  DBE_ASSIGN(const std::vector<uint32_t> afns, aside.ListAuditFiles());
  for (auto afn = afns.rbegin(); afn != afns.rend(); ++afn) {
    DBE_ASSIGN(const uint32_t first_afn, folder.FirstAfn());
    if (*afn + 1 < first_afn) break;  // Retention has moved on meanwhile.
    if (Exists(aside.IndexFile(*afn))) DBE_TRY(Rename(aside.IndexFile(*afn), folder.IndexFile(*afn)));
    const std::optional<Path> offloaded = LinkTarget(folder.AuditFile(*afn));
    DBE_TRY(Rename(aside.AuditFile(*afn), folder.AuditFile(*afn)));
    if (offloaded) DBE_TRY(Remove(*offloaded));
    if (*afn < first_afn) DBE_TRY(folder.SetFirstAfn(*afn));
  }
  return Remove(aside.path());
}

}  // namespace

StatusOr<Position> BeginOfFile(Source& source, const Identity& identity, uint32_t afn, const Cancelled& cancelled) {
  PatientFeed feed(source, {identity, Location::StartOfFile(afn)}, cancelled);
  while (true) {
    DBE_ASSIGN(const Frame* frame, feed.Next());
    if (frame != nullptr) return Position{identity, frame->begin()};
    DBE_ASSIGN(const SourceFacts facts, source.Describe());
    if (facts.end.location.afn < afn) return OutOfRange("upstream has not reached audit file {}", afn);
    if (facts.end.location.afn == afn && facts.end.location.index == 0) return facts.end;
  }
}

StatusOr<Fetched> Refetch(const TrailFolder& folder, Source& source, const Identity& identity, uint32_t first_afn,
                          Location until, const Cancelled& cancelled, const pb::FileHeader* original) {
  DBE_ASSIGN(const Position begin, BeginOfFile(source, identity, first_afn, cancelled));
  const TrailFolder aside(folder.path() / "refetch.tmp");
  DBE_TRY(Remove(aside.path()));
  DBE_ASSIGN(std::unique_ptr<TrailWriter> writer,
             TrailWriter::Open(aside, original != nullptr ? TrailWriter::Repacking::kNever
                                                          : TrailWriter::Repacking::kWhenWorthwhile));
  if (original != nullptr) writer->CopyHeader(*original);
  DBE_TRY(writer->Start(begin, LabelFor(folder.path().filename().string(), /*is_cache=*/true)));
  PatientFeed feed(source, begin, cancelled);
  Fetched fetched;
  for (bool open = false; open || writer->end() < until;) {
    DBE_ASSIGN(const Frame* frame, feed.Next());
    if (frame == nullptr) return OutOfRange("upstream has less audit than the cache");
    DBE_TRY(writer->Append(*frame, feed.layouts()));
    fetched = {fetched.updates + frame->header.update_count(), fetched.bytes + frame->bytes.size()};
    open = frame->header.open();
  }
  DBE_TRY(writer->Finish());
  writer.reset();
  DBE_TRY(MoveIn(aside, folder, feed.layouts()));
  return fetched;
}

Status RebuildCatalog(const TrailFolder& folder, Source& source, const Identity& identity) {
  DBE_ASSIGN(const LayoutList current, source.Layouts(Source::Freshness::kLatest));
  std::vector<NamedReader> readers;
  if (const StatusOr<Catalog> old = Catalog::Open(folder); old.ok()) readers = old->Readers().value_or(readers);
  for (const char* suffix : {"-wal", "-shm", ""}) DBE_TRY(Remove(folder.CatalogFile().string() + suffix));
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_TRY(catalog.SetCurrentLayouts(current));
  for (const NamedReader& reader : readers) DBE_TRY(catalog.NoteReader(reader).status());
  DBE_TRY(catalog.Restart(identity));
  LogWarning("{} was damaged or lost, and has been made again", folder.CatalogFile().string());
  return Ok();
}

}  // namespace dbe

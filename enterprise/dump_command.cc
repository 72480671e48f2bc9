// dbenterprise dump.
#include "audit/frame_codec.h"
#include "audit/json.h"
#include "cache/catalog.h"
#include "cli/output.h"
#include "enterprise/commands.h"
#include "rpc/extract_store.h"

namespace dbe {
namespace {

StatusOr<LayoutMap> LayoutsFor(const FrameFileReader& file) {
  const Path& path = file.file().path();
  if (path.extension() == ".extract") return ById(LayoutsOf(file.header()));
  const TrailFolder folder(path.has_parent_path() ? path.parent_path() : ".");
  if (!Exists(folder.CatalogFile()))
    return NotFound("an audit file is read with the layouts in {}, which is missing", folder.CatalogFile().string());
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  StatusOr<LayoutMap> layouts = catalog.AllLayouts(file.begin().identity);
  if (absl::IsUnavailable(layouts.status()))
    return Refused("{} belongs to another trail", folder.CatalogFile().string());
  return layouts;
}

void WriteFrame(const Frame& frame, uint64_t offset, const Batch& batch, JsonLines& out) {
  out.Object([&] {
    out.Key("type").Text("frame");
    out.Key("offset").Unsigned(offset);
    out.Key("bytes").Unsigned(frame.bytes.size());
    out.Key("begin").Text(batch.begin.ToString());
    out.Key("end").Text(batch.end.ToString());
    out.Key("updates").Unsigned(batch.updates.size());
    out.Key("transactions").Unsigned(batch.transactions.size());
    out.Key("open").Boolean(batch.open);
  });
  out.EndLine();
  for (const Update& update : batch.updates) {
    out.Object([&] { out.UpdateMembers(batch, update); });
    out.EndLine();
  }
}

}  // namespace

Status DumpFile(const Path& path) {
  DBE_ASSIGN(FrameFileReader file, FrameFileReader::Open(path));
  if (file.header().has_end())
    return Invalid("{0} is an export; read it with `dbclient tail {1} --file {0}`", path.string(),
                   file.header().label().source());
  DBE_ASSIGN(const LayoutMap layouts, LayoutsFor(file));
  JsonLines out;
  out.Object([&] {
    out.Key("type").Text("file");
    out.Key("lineage").Text(file.begin().identity.lineage);
    out.Key("filter").Text(file.begin().identity.filter);
    out.Key("begin").Text(file.begin().location.ToString());
  });
  out.EndLine();
  Batch batch;
  while (true) {
    DBE_TRY(WriteOutput(out.text()));
    out.Clear();
    const uint64_t offset = file.offset();
    DBE_ASSIGN(const Frame* frame, file.Next());
    if (frame == nullptr) return Ok();
    DBE_TRY(DecodeFrame(*frame, layouts, batch));
    WriteFrame(*frame, offset, batch, out);
  }
}

}  // namespace dbe

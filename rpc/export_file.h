// An export: a range of a source, and perhaps an extract, in one file that is read from front to back.
//
// After the header come frames and sections. A section is a frame without locations whose body is a FileHeader: it
// gives the layouts that the frames after it need, and if it has a position, says that they are the extract at that
// position. A frame without locations or body ends the extract, and another ends the file.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "cache/frame_file.h"
#include "rpc/source.h"

namespace dbe {

class ExportWriter {
 public:
  // `current` are the source's layouts.
  static StatusOr<ExportWriter> Create(const Path& path, const pb::TrailLabel& label, const Position& begin,
                                       Location end, const LayoutList& current);

  Status BeginExtract(const Position& position, const LayoutList& layouts) { return AddSection(&position, layouts); }
  Status AddExtractFrame(const Frame& frame) { return builder_.Append(frame.bytes); }
  Status EndExtract() { return builder_.Append(FrameFileTrailer()); }
  Status AddAuditFrame(const Frame& frame, const LayoutMap& layouts);
  // The file appears, whole and durable. Returns its size.
  StatusOr<uint64_t> Commit();

 private:
  ExportWriter(Path path, FrameFileBuilder builder) : path_(std::move(path)), builder_(std::move(builder)) {}
  Status AddSection(const Position* extract, const LayoutList& layouts);

  Path path_;
  FrameFileBuilder builder_;
  absl::flat_hash_set<uint32_t> written_layouts_;
};

// Fails if the file is no export, or is cut short. `name` is set to that of the source that it was made from.
StatusOr<SourcePtr> OpenExport(const Path& path, std::string& name);

}  // namespace dbe

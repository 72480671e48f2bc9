// The extracts that lie beside a base cache or a mirror, so that the database is read once for many clones.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>

#include "cache/frame_file.h"
#include "cache/trail_folder.h"
#include "rpc/source.h"

namespace dbe {

class ExtractStore {
 public:
  explicit ExtractStore(TrailFolder folder) : folder_(std::move(folder)) {}

  // The newest of that identity which `options` allow and whose audit file is `first_afn` or later.
  StatusOr<std::optional<FrameFileReader>> Find(const Identity& identity, uint32_t first_afn,
                                                const ExtractOptions& options) const;
  // Whether reading it and the cached audit after it costs less than about two new extracts would.
  bool IsWorthReplaying(const FrameFileReader& extract) const;

  // Held while an extract is taken, so that clones that begin together share one.
  StatusOr<File> Lock(const Cancelled& cancelled) const;
  // The caller holds the lock.
  StatusOr<FrameFileReader> Take(Source& upstream, const ExtractOptions& options) const;

  // Sends it while it is being taken, without letting a slow sink keep the database's snapshot or the lock.
  Status TakeAndSend(File lock, Source& upstream, const ExtractOptions& options, ExtractSink& sink) const;

  static Status Send(FrameFileReader& extract, const ExtractOptions& options, ExtractSink& sink);

 private:
  TrailFolder folder_;
};

LayoutList LayoutsOf(const pb::FileHeader& header);

// From where `file` stands to the next trailer. `await` is called before each frame is read.
Status SendExtractFrames(FrameFileReader& file, const pb::FileHeader& extract, const ExtractOptions& options,
                         ExtractSink& sink, absl::FunctionRef<Status()> await);

}  // namespace dbe

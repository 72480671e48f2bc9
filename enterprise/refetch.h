// Fetching again what a trail has lost, or audit files that lie before its end.
#pragma once

#include "cache/trail_folder.h"
#include "rpc/source.h"

namespace dbe {

struct Fetched {
  uint64_t updates = 0;
  uint64_t bytes = 0;
};

// Where that audit file begins in `source`.
StatusOr<Position> BeginOfFile(Source& source, const Identity& identity, uint32_t afn, const Cancelled& cancelled);

// Puts the audit of `source`, from the file `first_afn` to the first quiet point at or after `until`, into `folder` in
// place of what is there. Files are gathered aside and moved in newest first, so that no hole opens at any moment.
// With `original`, the header of a host's file, that one file gets the host's very bytes.
StatusOr<Fetched> Refetch(const TrailFolder& folder, Source& source, const Identity& identity, uint32_t first_afn,
                          Location until, const Cancelled& cancelled, const pb::FileHeader* original = nullptr);

// Replaces a damaged catalog, keeping its readers if they can be read. Layouts that are no longer current come back
// with the files that use them, once a reader misses them.
Status RebuildCatalog(const TrailFolder& folder, Source& source, const Identity& identity);

}  // namespace dbe

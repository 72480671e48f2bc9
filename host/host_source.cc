#include "host/host_source.h"

#include "host/extractor.h"

namespace dbe {

StatusOr<Position> HostSource::Barrier(const Cancelled& cancelled) {
  DBE_ASSIGN(const Position end, loop_.Barrier(cancelled));
  return Offered(end);
}

Status HostSource::Extract(const ExtractOptions& options, ExtractSink& sink) {
  DBE_ASSIGN(const Extraction extraction, loop_.OpenExtraction(options));
  return SendExtraction(extraction, options.cancelled, sink);
}

StatusOr<pb::SequencePositions> HostSource::Sequences(const Cancelled& /*cancelled*/) {
  DBE_ASSIGN(const LayoutList layouts, Layouts(Freshness::kLatest));
  return loop_.engine().Sequences(layouts);
}

}  // namespace dbe

// Follows a slot, and watches the catalog for what the log does not tell: new tables, rewrites, new defaults.
//
// A table that needs it is reloaded from a snapshot. Capture pauses while the snapshot is made, reads the log exactly
// up to it, and writes the table's rows into the audit there. The pause is bounded: if transactions that are writing
// hold the snapshot up, capture goes on and tries again when they have ended. Other tables wait while rows are copied.
#pragma once

#include "host/postgres/postgres_snapshot.h"

namespace dbe {

// `source` must outlive the capture. `text_only` outlives reconnections: it is set when the log holds a type whose
// binary form is unknown.
StatusOr<std::unique_ptr<Capture>> ConnectPostgres(const PostgresSource& source, const CaptureContext& context,
                                                   bool& text_only);

}  // namespace dbe

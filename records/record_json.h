#pragma once

#include "audit/json.h"
#include "records/record_plan.h"

namespace dbe {

// A line for each record of a batch that was decoded for showing: one flat object, with an array for each OCCURS.
void WriteRecords(const RecordPlan& plan, const Batch& batch, JsonLines& out);

}  // namespace dbe

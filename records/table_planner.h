#pragma once

#include "records/record_plan.h"

namespace dbe {

// Fills in the plan's conditions, types and tables from its record. Their names start with `name`.
Status PlanTables(const std::string& name, const RecordOptions& options, RecordPlan& plan);

}  // namespace dbe

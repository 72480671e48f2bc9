// Where a filter's lookups meet the layouts of a stream. What they find is kept by whoever uses this.
#pragma once

#include <absl/functional/function_ref.h>

#include "filter/filter.h"

namespace dbe {

// A filter's lookups are numbered in the order of its SELECTs.
struct LookupRoles {
  struct Supply {
    size_t lookup = 0;
    uint32_t column = 0;
    TermPtr condition;  // Null if every row counts.
  };

  // As the table that is filtered: the first of its lookups, and the column that each tests.
  size_t first_lookup = 0;
  std::vector<uint32_t> probes;
  // As a table that is looked in.
  std::vector<Supply> supplies;

  static StatusOr<LookupRoles> Of(const Filter& filter, const LayoutPtr& layout, const LayoutList& current);
};

// Equal values give equal texts. Empty for a null, which is found nowhere.
std::string LookupKey(const Images& images, uint32_t column, uint32_t row);
// For each row, its key if it counts for that lookup, and otherwise an empty one.
std::vector<std::string> SuppliedKeys(LookupRoles::Supply& supply, const Images& images);
// Adds the results of its lookups as further columns, for FilterRun.
void AddLookupResults(const LookupRoles& roles, absl::FunctionRef<bool(size_t lookup, const std::string& key)> contains,
                      Images& images);

}  // namespace dbe

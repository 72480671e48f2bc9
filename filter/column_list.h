// The column list of a SELECT: the layout that it gives, with its names and key.
#pragma once

#include <absl/functional/function_ref.h>

#include "filter/binder.h"

namespace dbe {

using FindColumn = absl::FunctionRef<StatusOr<uint32_t>(const Expression&)>;
using BindValue = absl::FunctionRef<StatusOr<TermPtr>(const Expression&)>;

// Sets `bound.projection` and `bound.computed`.
Status BindColumnList(const Select& select, const Layout& layout, FindColumn find, BindValue value, BoundSelect& bound);

}  // namespace dbe

#pragma once

#include <string>

#include "audit/layout.h"

namespace dbe {

// Appends a text that is the same for equal values of `type`, whichever engine holds them and as whatever kind of cell:
// 1.50 and 1.5, true and 1, or a time and its text. The cell must hold a value.
void AppendCanonicalText(const Cell& cell, pb::ColumnType type, std::string& out);

}  // namespace dbe

// Cells as plain bytes, for rows and keys that are kept in SQLite on this machine.
#pragma once

#include <string>

#include "audit/column.h"

namespace dbe {

// Numbers that are not negative sort by value, so rows that come in key order are sorted at little cost.
void AppendCell(const Cell& cell, std::string& out);

// Takes from the front of `in`.
Cell TakeCell(std::string_view& in);

}  // namespace dbe

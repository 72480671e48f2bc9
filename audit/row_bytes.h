// Cells as plain bytes, for rows and keys that are kept in SQLite on this machine.
#pragma once

#include <string>

#include "audit/column.h"

namespace dbe {

void AppendBigEndian(uint64_t word, size_t bytes, std::string& out);
// Numbers that are not negative sort by value, so rows that come in key order are sorted at little cost.
void AppendCell(const Cell& cell, std::string& out);

// Each takes from the front of `in`, which the function above wrote.
uint64_t TakeBigEndian(size_t bytes, std::string_view& in);
Cell TakeCell(std::string_view& in);

}  // namespace dbe

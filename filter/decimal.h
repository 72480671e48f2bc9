// PostgreSQL's NUMERIC on cells tagged kInteger, kDecimal or kLongDecimal.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "audit/column.h"

namespace dbe {

// NaN equals itself and is greater than all else.
std::strong_ordering CompareDecimals(const Cell& a, const Cell& b);

// Adds `a symbol b` to `out`, for one of + - * / %. Division by zero and overflow add a null.
void AddDecimalResult(char symbol, const Cell& a, const Cell& b, Column& out);

// With `scale` decimals, halves going away from zero, for DecimalCell. NaN and the infinities stay.
std::string RoundedDecimal(const Cell& cell, int scale);

// Rewrites a number as SQL spells it, such as .5 or 1e3, for DecimalCell. Empty if it is not one.
std::optional<std::string> PlainDecimal(std::string_view text);

}  // namespace dbe

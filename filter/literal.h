#pragma once

#include <optional>
#include <string>

#include "filter/terms.h"

namespace dbe {

// The type that PostgreSQL gives a number written so.
pb::ColumnType TypeOfNumber(const std::string& text);

// Adds the value that `text` spells as `type` to `out`. False if it spells none.
bool AddLiteral(std::string_view text, pb::ColumnType type, Column& out);

}  // namespace dbe

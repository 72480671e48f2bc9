#pragma once

#include <optional>
#include <string>

#include "filter/terms.h"

namespace dbe {

// The type that PostgreSQL gives a number written so.
pb::ColumnType TypeOfNumber(const std::string& text);

// By the name that PostgreSQL's grammar gives it.
std::optional<pb::ColumnType> CastTarget(std::string_view name);
// For a computed column.
std::string DeclaredType(pb::ColumnType type, std::string_view engine);

// Adds the value that `text` spells as `type` to `out`. False if it spells none.
bool AddLiteral(std::string_view text, pb::ColumnType type, Column& out);

}  // namespace dbe

// PostgreSQL's values to cells. The binary form costs the server a quarter less, but each type has its own, so it
// is used when every column's type is one of those known here, and the text form otherwise.
#pragma once

#include <string_view>

#include "audit/column.h"
#include "audit/layout.h"

namespace dbe {

// `oid` is that of a type that is not a domain.
pb::ColumnType PostgresType(uint32_t oid, bool is_enum);
bool HasKnownBinaryForm(const pb::Column& column);
bool HasKnownBinaryForms(const Layout& layout);

// False if the value is malformed.
bool AddTextValue(const pb::Column& column, std::string_view text, Column& out);
bool AddBinaryValue(const pb::Column& column, std::string_view bytes, Column& out);

}  // namespace dbe

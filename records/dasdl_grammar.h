#pragma once

#include "records/layout_text.h"

namespace dbe {

// Fills `code`, which the tree views. Statements that say nothing of records are left out.
StatusOr<Syntax> ParseDasdlSyntax(std::string_view text, LayoutText& code);

}  // namespace dbe

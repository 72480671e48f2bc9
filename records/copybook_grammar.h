#pragma once

#include <optional>

#include "records/layout_text.h"

namespace dbe {

// Finds the source form by trying each. The tree has an "entry" for each level number, and views `code`.
StatusOr<Syntax> ParseCopybookSyntax(const std::string& file, std::string_view text, std::optional<LayoutText>& code);

}  // namespace dbe

// Changes to a TOML text that leave the rest of it as it was typed, comments included.
#pragma once

#include <string>
#include <vector>

#include "platform/status.h"

namespace dbe {

struct TextEdit {
  std::vector<std::string> path;  // Matched in any letter case.
  std::string json;               // The new value. `null` removes it, and `{}` makes a table.
};

// Refuses rather than give a text that means anything else than was asked.
StatusOr<std::string> EditToml(std::string text, const std::vector<TextEdit>& edits);

// One top-level table of a valid text, as JSON. Of the `secrets`, only env: and file: values are shown.
StatusOr<std::string> TomlTableAsJson(const std::string& text, const std::string& name,
                                      const std::vector<std::string>& secrets);

}  // namespace dbe

#pragma once

#include <map>
#include <set>
#include <string>

#include "platform/status.h"

namespace dbe {

// Puts a literal in the place of each :name outside quotes and comments, and adds the name, in lower case, to `used`.
StatusOr<std::string> FillParameters(const std::string& text, const std::map<std::string, std::string>& literals,
                                     std::set<std::string>& used);

}  // namespace dbe

#pragma once

#include <string>
#include <string_view>

namespace dbe {

// HMAC-SHA-256, in hex.
std::string KeyedHash(std::string_view key, std::string_view text);
// In constant time.
bool SameKey(std::string_view a, std::string_view b);

}  // namespace dbe

#pragma once

#include <string>
#include <string_view>

namespace dbe {

inline std::string Enclose(std::string_view text, char quote) {
  std::string quoted(1, quote);
  for (const char c : text) quoted.append(c == quote ? 2 : 1, c);
  return quoted + quote;
}

// Both hold for SQLite, and for PostgreSQL with standard_conforming_strings, which our sessions set.
inline std::string QuoteName(std::string_view name) { return Enclose(name, '"'); }
inline std::string QuoteText(std::string_view text) { return Enclose(text, '\''); }

}  // namespace dbe

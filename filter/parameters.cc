#include "filter/parameters.h"

#include <re2/re2.h>

#include "platform/text.h"

namespace dbe {

StatusOr<std::string> FillParameters(const std::string& text, const std::map<std::string, std::string>& literals,
                                     std::set<std::string>& used) {
  static const RE2 kToken(
      R"re((?s)(:([A-Za-z_]\w*)|\b[Ee]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|::|\w+|.))re",
      RE2::Latin1);
  if (!text.contains(':')) return text;
  std::string filled;
  re2::StringPiece rest(text);
  for (std::string token, name; RE2::Consume(&rest, kToken, &token, &name);) {
    const auto literal = literals.find(Lower(name));
    if (!name.empty() && literal == literals.end())
      return Invalid("a source has no value for :{0}; give it parameters = {{ {0} = ... }}", name);
    if (!name.empty()) used.insert(literal->first);
    filled += name.empty() ? token : "(" + literal->second + ")";
  }
  return filled;
}

}  // namespace dbe

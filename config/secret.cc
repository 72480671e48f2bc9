#include "config/secret.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <boost/filesystem/operations.hpp>

#include "platform/system.h"
#include "platform/text.h"

namespace dbe {

StatusOr<std::string> Secret::Reveal() const {
  std::string value;
  if (given_.starts_with("env:")) {
    value = Environment(given_.substr(4)).value_or("");
  } else if (given_.starts_with("file:")) {
    const StatusOr<std::string> contents = ReadFile(boost::filesystem::absolute(given_.substr(5), directory_));
    if (!contents.ok()) return Invalid("{}", Message(contents.status()));
    value = *contents;
  } else {
    return given_;
  }
  value = Trimmed(value);
  if (value.empty()) return Invalid("the secret {} is empty or not set", given_);
  return value;
}

StatusOr<std::string> Secret::RevealKey() const {
  DBE_ASSIGN(const std::string key, Reveal());
  if (!std::ranges::all_of(key, absl::ascii_isprint)) return Invalid("a key must be one line of printable ASCII");
  return Trimmed(key);
}

}  // namespace dbe

#include "config/secret.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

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

StatusOr<std::vector<std::string>> Secret::RevealKeys() const {
  DBE_ASSIGN(const std::string text, Reveal());
  std::vector<std::string> keys = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  for (std::string& key : keys) {
    key = Trimmed(key);
    if (!std::ranges::all_of(key, absl::ascii_isprint))
      return Invalid("a key must be printable ASCII{}",
                     given_.starts_with("file:") ? fmt::format("; save {} as UTF-8", given_.substr(5)) : "");
    // Such a line is a comment or the frame of a PEM file, which anyone could guess.
    if (keys.size() > 1 && (key.starts_with('#') || key.starts_with("-----")))
      return Invalid("a file of keys must hold one key a line and nothing else");
  }
  return keys;
}

StatusOr<std::string> Secret::RevealKey() const {
  DBE_ASSIGN(const std::vector<std::string> keys, RevealKeys());
  return keys.empty() ? "" : keys.front();
}

}  // namespace dbe

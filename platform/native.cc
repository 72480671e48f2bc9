#include "platform/native.h"

#include <absl/strings/str_split.h>

#include <algorithm>

namespace dbe {

StatusOr<std::vector<std::string>> native::NamesIn(const std::string& path) {
  std::vector<std::string> names = absl::StrSplit(path, '/');
  if (path.contains('\0') ||
      std::ranges::any_of(names, [](const std::string& name) { return name.empty() || name == "." || name == ".."; })) {
    return Invalid("\"{}\" is not a path within the folder", path);
  }
  return names;
}

Status native::NotFollowed(std::string_view action, const std::string& path) {
  return Refused("cannot {} {}: a link or a file is in the way, and links are not followed", action, path);
}

}  // namespace dbe

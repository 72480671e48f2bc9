#pragma once

#include <string>
#include <vector>

namespace dbe {

struct WebFile {
  std::string name;
  std::string text;
};

// Those of web/, which the build puts into the program.
std::vector<WebFile> WebFiles();

}  // namespace dbe

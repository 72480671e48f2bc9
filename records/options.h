// How to read one kind of record file, as typed in the configuration or on the command line. docs/record-files.md
// describes each; empty means the default.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

struct RecordOptions {
  Path layout;
  std::string encoding;
  std::string record_format;
  std::optional<uint64_t> record_length;
  std::string floats;
  std::string dialect;
  std::string depending;
  bool decimal_comma = false;
  std::string dataset;
  std::string logical_database;

  std::vector<std::string> key;
  std::vector<std::string> children;
  std::map<std::string, std::string> when;
  std::map<std::string, std::string> types;
  std::string skip;
};

}  // namespace dbe

#pragma once

#include <string>

namespace dbe {

struct SampleChoices {
  std::string source;
  std::string database;  // Empty leaves out the host.
  std::string upstream;  // Empty leaves out the director and its sources.
  std::string key;       // For a host and a director on two machines.
  bool tls = false;
  bool upstream_ca = false;
};

// A working configuration, with the settings that are most often changed as comments.
std::string SampleConfig(const SampleChoices& choices);

}  // namespace dbe

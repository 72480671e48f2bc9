#pragma once

#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

// A value given as itself, as env:NAME or as file:PATH. It is looked up at each use, so a program needs only the
// secrets that it uses, and a key's file can be changed while servers run.
class Secret {
 public:
  Secret() = default;
  // A relative PATH starts at `directory`.
  Secret(std::string given, Path directory) : given_(std::move(given)), directory_(std::move(directory)) {}

  bool empty() const { return given_.empty(); }
  // Errors never show the value.
  StatusOr<std::string> Reveal() const;
  // One key a line, each fit to travel as gRPC metadata. A server takes any of them, so that an old and a new one can
  // overlap.
  StatusOr<std::vector<std::string>> RevealKeys() const;
  // The one to present: the first.
  StatusOr<std::string> RevealKey() const;

 private:
  std::string given_;
  Path directory_;
};

}  // namespace dbe

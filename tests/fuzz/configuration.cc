// The input is a configuration file.
#include "config/config.h"
#include "tests/fuzz/fuzz.h"

void dbe::Fuzz(const std::string& input) {
  if (input.contains("file:")) return;  // It would be read.
  const Status status = ParseConfig(input, "/nowhere/dbenterprise.toml").status();
  DBE_CHECK(status.ok() || absl::IsInvalidArgument(status), "{}", status.ToString());
}

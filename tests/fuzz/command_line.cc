// The input is words between blanks, for the parser that all programs share and for each value that they parse
// themselves.
#include <absl/strings/str_split.h>

#include "cli/program.h"
#include "client/commands.h"
#include "config/units.h"
#include "enterprise/cache_range.h"
#include "tests/fuzz/fuzz.h"

void dbe::Fuzz(const std::string& input) {
  Program program("fuzz", "", {});
  FollowFlags follow;
  std::vector<std::string> others;
  program.Add("cache", "", [&] { return CacheWords::Parse(others).status(); })
      .Required("SOURCE", follow.source, "")
      .OtherWords(others, "")
      .Flag("--once", follow.once, "");
  program.Add("tail", "", [&] { return follow.Check().status(); })
      .Required("SOURCE", follow.source, "")
      .Option("--until", follow.until, "")
      .Option("--updates", follow.updates, "")
      .Option("--table", others, "")
      .Flag("--long", follow.long_transactions, "");
  std::vector<std::string> words = absl::StrSplit("fuzz " + input, ' ');
  std::vector<char*> arguments;
  for (std::string& word : words) {
    arguments.push_back(word.data());
    std::ignore = std::tuple(Location::Parse(word), Endpoint::Parse(word), Network::Parse(word), ParseDuration(word),
                             ParseSize(word), ParseTimeOfDay(word));
  }
  const int status = program.Run(static_cast<int>(arguments.size()), arguments.data());
  DBE_CHECK(status == 0 || status == 2, "exit status {}", status);
}

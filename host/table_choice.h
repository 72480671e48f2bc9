#pragma once

#include <memory>
#include <string>
#include <vector>

#include "host/journal.h"

namespace re2 {
class RE2;
}

namespace dbe {

// Which tables a source captures: its `tables` setting, in any letter case, with * for any text.
class TableChoice {
 public:
  explicit TableChoice(const std::vector<std::string>& patterns);

  bool Includes(const Layout& table) const;
  // Refuses a name without * that is none of `tables`: more likely a slip than a table to come.
  Status CheckNames(const std::vector<Table>& tables) const;

 private:
  struct Pattern {
    std::string text;
    std::shared_ptr<const re2::RE2> regex;

    bool Matches(const Layout& table) const;
  };

  std::vector<Pattern> patterns_;
};

}  // namespace dbe

#include "host/table_choice.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>

namespace dbe {

TableChoice::TableChoice(const std::vector<std::string>& patterns) {
  for (const std::string& text : patterns) {
    patterns_.push_back(
        {text, std::make_shared<RE2>("(?is)" + absl::StrReplaceAll(RE2::QuoteMeta(text), {{"\\*", ".*"}}))});
  }
}

bool TableChoice::Pattern::Matches(const Layout& table) const {
  return RE2::FullMatch(table.dataset(), *regex) ||
         (table.schema() == "public" && RE2::FullMatch("public." + table.dataset(), *regex));
}

bool TableChoice::Includes(const Layout& table) const {
  if (absl::StartsWithIgnoreCase(table.table(), std::string(kOwnTablePrefix))) return false;
  return patterns_.empty() ||
         std::ranges::any_of(patterns_, [&](const Pattern& pattern) { return pattern.Matches(table); });
}

Status TableChoice::CheckNames(const std::vector<Table>& tables) const {
  for (const Pattern& pattern : patterns_) {
    if (!pattern.text.contains('*') &&
        std::ranges::none_of(tables, [&](const Table& table) { return pattern.Matches(table.layout); })) {
      return Invalid(
          "`tables` names {0}, but the database has no such table to capture; correct it, or write {0}* for one yet to "
          "come",
          pattern.text);
    }
  }
  return Ok();
}

}  // namespace dbe

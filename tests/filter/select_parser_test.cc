#include "filter/filter.h"
#include "tests/support/frames.h"

namespace dbe {
namespace {

Status Check(const std::string& text) {
  DBE_ASSIGN(const Select select, ParseSelect(text));
  return Bind(select, *NumbersLayout()).status();
}

std::string Fingerprint(const std::string& text) { return Filter({.selects = {*ParseSelect(text)}}).fingerprint(); }

TEST(SelectParser, RefusesAnythingElseWithItsPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"SELECT n FROM numbers WHERE abs(n) > 1", "this function is not supported in a filter, at character 29"},
      {"SELECT n FROM numbers WHERE n IN (SELECT 1)", "FROM"},
      {"SELECT n FROM numbers WHERE n ^ 2 > 1", "the operator ^ is not supported in a filter, at character 31"},
      {"SELECT n FROM numbers WHERE 'é' ILIKE 'e'", "not supported in a filter, at character 33"},
      {"SELECT n FROM numbers WHERE CASE WHEN true THEN true END", "not supported in a filter, at character 29"},
      {"SELECT n FROM numbers WHERE n", "expected a condition, not bigint, at character 29"},
      {"SELECT n FROM numbers WHERE 'é' = = 1", "syntax error at or near \"=\", at character 35"},
      {"SELECT n FROM numbers ORDER BY n", "cannot have ORDER BY, at character 23"},
      {"SELECT n FROM numbers LIMIT 1", "cannot have LIMIT, at character 23"},
      {"SELECT DISTINCT n FROM numbers", "cannot have DISTINCT, at character 8"},
      {"SELECT n FROM numbers JOIN other USING (n)", "cannot have a JOIN, at character 23"},
      {"SELECT n, n FROM numbers", "listed twice, at character 11"},
      {"SELECT other.n FROM numbers", "expected a column of the table after FROM"},
      {"SELECT n FROM numbers; DROP TABLE numbers", "each SELECT as its own list item"},
      {"DELETE FROM numbers", "expected SELECT"},
      {"SELECT n FROM numbers WHERE " + std::string(50'000, '(') + "true", "more than 2000 operators"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(Check(text), FailsWith(StatusCode::kInvalidArgument, message)) << text.substr(0, 80);
}

TEST(SelectParser, TakesLongListsAndDeepConditionsWithinItsLimits) {
  std::string list = "0";
  for (int i = 1; i < 50'000; ++i) list += "," + std::to_string(i);
  EXPECT_THAT(Check("SELECT x.N FROM Numbers x WHERE n IN (" + list + ");"), IsOk());
  std::string sum = "n";
  for (int i = 0; i < 1900; ++i) sum += "+1";
  EXPECT_THAT(Check("SELECT * FROM numbers WHERE " + sum + " > 0"), IsOk());
}

TEST(SelectParser, FingerprintChangesWithMeaningOnly) {
  const std::string plain = Fingerprint("SELECT n FROM numbers WHERE s = 'a'");
  EXPECT_EQ(Fingerprint("select N\r\n  from NUMBERS -- note\n where s='a';"), plain);
  EXPECT_NE(Fingerprint("SELECT n FROM numbers WHERE s = 'A'"), plain);
  EXPECT_NE(Fingerprint("SELECT \"n\" FROM numbers WHERE s = 'a'"), plain);
}

}  // namespace
}  // namespace dbe

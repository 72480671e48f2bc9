#include "config/config.h"

#include "tests/support/frames.h"

namespace dbe {
namespace {

constexpr char kBase[] = "[source.shop]\nupstream = \"127.0.0.1:5000\"\n";

StatusOr<Config> Parse(const std::string& text) { return ParseConfig(text, "/etc/my café/dbenterprise.toml"); }

TEST(Config, ReadsAFileAsEditorsSaveIt) {
  const StatusOr<Config> config = Parse(
      "\xEF\xBB\xBF[source.Shop]\r\nupstream = \"db:1\"\r\n[source.Shop.cache]\r\nkeep = \"1d 12h\"\r\nread = "
      "\"ONLY\"\r\n"
      "max_size = \"1.5 GiB\"\r\n[source.west]\r\nbase = \"SHOP\"\r\n[source.west.cache]\r\ndirectory = \"é\"");
  ASSERT_THAT(config.status(), IsOk());
  const CacheConfig west = config->sources.at("west").cache.value_or(CacheConfig());
  EXPECT_EQ(west.folder, "/etc/my café/é/west");
  EXPECT_EQ(west.read, CacheConfig::Read::kOnly);
  EXPECT_EQ(west.retention.keep, absl::Hours(36));
  EXPECT_EQ(west.retention.max_bytes, 3U << 29);
}

TEST(Config, ErrorsNameTheKeyTheRuleAndTheLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"upsteam_ca = \"x\"", "line 3: source.shop.upsteam_ca: unknown key"},
      {"[source.shop.cache]\nkeep = \"7 weeks\"", "line 4: source.shop.cache.keep: \"7 weeks\" is not a time"},
      {"[source.shop.cache]\nread = \"sometimes\"", "expected one of \"if-available\", \"only\", \"never\""},
      {"[source.shop.cache]\nbefore_images = \"false\"", "expected true or false"},
      {"[source.shop.checkpoint]\nupdates = { default = 5, min = 10 }", "not between min and max"},
      {"[source.SHOP]\nupstream = \"a:1\"", "also here in other letter case"},
      {"[source.\"../x\"]\nupstream = \"a:1\"", "a source name is"},
      {"[source.west]\nbase = \"shpo\"", "must name a source that has `upstream`"},
      {"[source.west]\nbase = \"shop\"\nselect = []", "must not be empty"},
      {"[source.west]\nbase = \"shop\"\n[source.west.cache]", "add [source.shop.cache]"},
      {"[director]\nlisten = \"0.0.0.0:8099\"", "set `tls`, or trusted_network = true"},
      {"allow = [\"10.0.0.0/33\"]", "not an address or a network"},
      {std::string("\xFF\xFE[\0", 4), "must be saved as UTF-8"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(Parse(kBase + text).status(), FailsWith(StatusCode::kInvalidArgument, message)) << text;
}

TEST(Config, ErrorsShowNoSecret) {
  for (const char* text :
       {"kee = \"postgresql://app:hunter2@db/shop\"", "upsteam_key = \"hunter2\"", "key = \"hunter2"}) {
    const Status status = Parse(kBase + std::string(text)).status();
    EXPECT_FALSE(status.ok());
    EXPECT_THAT(Message(status), testing::Not(testing::HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace dbe

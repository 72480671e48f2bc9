#include "config/sample.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace dbe {
namespace {

constexpr char kPreface[] =
    R"(# dbenterprise. Relative paths start at this file's folder; a secret may be env:NAME or file:PATH.
# A commented line shows the default, or an example where it says so. `dbenterprise check` tests a change.

data_directory = "data"
)";

constexpr char kHost[] = R"(
# The host server reads the database's log, once.
[host]
listen = "127.0.0.1:5000"
# tls = {{ certificate = "host.pem", key = "host.key" }}   # e.g.; to listen beyond loopback, set this
# trusted_network = false                                # or set this to true

[host.source.{0}]
database = {1}
{2}
# tables = ["orders", "sales.*"]   # e.g.; otherwise all, later ones too
# keep = "24h"
)";

constexpr char kEnterprise[] = R"(
# The director owns the port that clients connect to.
[director]
listen = "127.0.0.1:8099"

# A base source: the whole database, cached.
[source.{0}]
upstream = {1}
{2}
# upstream_ca = "ca.pem"           # e.g.; when the host has tls
# key = "file:clients.key"         # e.g.; what clients other than the owner must present

[source.{0}.cache]
# keep = "7d"
# max_size = "50GiB"               # e.g.

# A local source: what one audience may see. For example:
# [source.west]
# base = "{0}"
# select = ["SELECT id, region, amount FROM orders WHERE region = 3"]
# key = "file:west.key"
# [source.west.cache]
)";

std::string Quoted(const std::string& text) {
  return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\r", "\\r"}}) + '"';
}

std::string KeyLine(const std::string& name, const std::string& key) {
  return key.empty() ? fmt::format(R"({:<34} # e.g.; when host and director are on two machines)",
                                   "# " + name + R"( = "env:HOST_KEY")")
                     : fmt::format("{} = {}", name, Quoted(key));
}

}  // namespace

std::string SampleConfig(const SampleChoices& choices) {
  std::string text = kPreface;
  if (!choices.database.empty())
    text += fmt::format(kHost, choices.source, Quoted(choices.database), KeyLine("key", choices.key));
  if (!choices.upstream.empty()) {
    text += fmt::format(kEnterprise, choices.source, Quoted(choices.upstream), KeyLine("upstream_key", choices.key));
  }
  return text;
}

}  // namespace dbe

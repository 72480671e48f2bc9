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
{3}

[host.source.{0}]
database = {1}
{2}
# tables = ["orders", "sales.*"]   # e.g.; otherwise all, later ones too
# keep = "24h"
)";

constexpr char kFileSet[] = R"(
# One such table for each layout. Its name is the data set's.
[host.source.{0}.file.records]
pattern = "*.dat"
layout = "records.cpy"
# encoding = "cp037"
# record_format = "fixed"          # or "rdw", "bdw", "lines"
# key = ["cust_id"]                # e.g.; the file is then an unload, compared with the last one
)";

constexpr char kEnterprise[] = R"(
# The director owns the port that clients connect to.
[director]
listen = "127.0.0.1:8099"
# console = "127.0.0.1:8080"       # e.g.; the web console, /metrics and /healthz
{3}

# A base source: the whole database, cached.
[source.{0}]
upstream = {1}
{2}
{4}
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

# A replica that the director keeps in step. For example:
# [client.reports]
# source = "west"
# to = "sqlite:reports.db"
)";

constexpr char kTls[] = R"(tls = { certificate = "tls/server.pem", key = "tls/server.key" }
# To let in only clients with a certificate, such as tls/client.pem, add to it: client_ca = "tls/ca.pem")";
constexpr char kNoTls[] =
    R"(# tls = { certificate = "server.pem", key = "server.key" }   # e.g.; to listen beyond loopback, set this
# trusted_network = false                                    # or set this to true)";
constexpr char kUpstreamCa[] = R"(upstream_ca = "host-ca.pem")";
constexpr char kNoUpstreamCa[] = R"(# upstream_ca = "host-ca.pem"      # e.g.; when a host on another machine has tls)";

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
    text += fmt::format(kHost, choices.source, Quoted(choices.database), KeyLine("key", choices.key),
                        choices.tls ? kTls : kNoTls);
  if (choices.database.starts_with("files:")) text += fmt::format(kFileSet, choices.source);
  if (!choices.upstream.empty()) {
    text += fmt::format(kEnterprise, choices.source, Quoted(choices.upstream), KeyLine("upstream_key", choices.key),
                        choices.tls ? kTls : kNoTls, choices.upstream_ca ? kUpstreamCa : kNoUpstreamCa);
  }
  return text;
}

}  // namespace dbe

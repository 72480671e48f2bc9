// dbenterprise init.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <boost/filesystem/operations.hpp>

#include "cli/output.h"
#include "config/sample.h"
#include "enterprise/certificates.h"
#include "enterprise/commands.h"
#include "platform/service.h"
#include "platform/system.h"
#include "platform/text.h"
#include "sql/postgres.h"

namespace dbe {
namespace {

constexpr char kKeyFile[] = "host.key";

// As it must stand in a configuration in `directory`. A bare file name is taken for an SQLite database.
StatusOr<std::string> DatabaseSetting(const std::string& given, const Path& directory) {
  if (given.empty() || postgres::IsUrl(given) || given.starts_with("env:") || given.starts_with("file:")) return given;
  const Path here = boost::filesystem::current_path();
  const std::string url = Exists(given) ? "sqlite:" + given : given;
  const std::string scheme = url.substr(0, url.find(':') + 1);
  const std::optional<Path> file =
      scheme == "sqlite:" || scheme == "files:" ? PathAfter(scheme, url, here) : std::nullopt;
  if (!file) return Invalid("DATABASE must be postgresql://USER@HOST/DATABASE, sqlite:FILE or files:DIR");
  const Path relative = file->lexically_relative(directory);
  return scheme + (relative.string().starts_with("..") || relative.empty() ? *file : relative).generic_string();
}

std::string NameAfter(const std::string& database) {
  if (database.starts_with("env:") || database.starts_with("file:")) return "";
  const std::string place = postgres::IsUrl(database) ? postgres::DescribeUrl(database) : database;
  std::string name = Lower(Path(place.substr(place.find_last_of(":/") + 1)).stem().string()).substr(0, 32);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  name.erase(std::ranges::unique(name, [](char a, char b) { return a == '_' && b == '_'; }).begin(), name.end());
  return name;
}

}  // namespace

Status WriteConfig(const Path& file, const InitOptions& options) {
  if (Exists(file)) return Refused("{} exists already; edit it, or remove it first", file.string());
  if (options.host_only && !options.upstream.empty())
    return Invalid("--host-only is for the database's machine, and --upstream for the other");
  if (options.database.empty() && options.upstream.empty())
    return Invalid("expected a DATABASE, such as sqlite:shop.db");
  SampleChoices choices;
  if (options.upstream.empty()) {
    DBE_ASSIGN(choices.database, DatabaseSetting(options.database, file.parent_path()));
  } else {
    DBE_TRY(Within("--upstream", Endpoint::Parse(options.upstream).status()));
  }
  choices.source = options.name.empty() ? NameAfter(options.database) : Lower(options.name);
  if (choices.source.empty()) return Invalid("give the source a name with --name");
  DBE_TRY(CheckSourceName(choices.source));
  choices.upstream = options.host_only ? "" : options.upstream.empty() ? "127.0.0.1:5000" : options.upstream;
  const bool two_machines = options.host_only || !options.upstream.empty();
  if (two_machines) choices.key = std::string("file:") + kKeyFile;
  choices.tls = options.tls || !options.tls_names.empty();
  choices.upstream_ca = choices.tls && !options.upstream.empty();
  const std::string text = SampleConfig(choices);
  DBE_TRY(ParseConfig(text, file).status());
  DBE_TRY(MakeDirectories(file.parent_path()));
  if (choices.tls) DBE_TRY(MakeCertificates(file.parent_path() / "tls", options.tls_names));
  if (const Path key = file.parent_path() / kKeyFile; options.host_only && !Exists(key))
    DBE_TRY(ReplaceFile(key, RandomHex(24) + "\n"));
  DBE_TRY(ReplaceFile(file, text));

  PrintLine("Wrote {}. Next:", file.string());
  const std::string& name = choices.source;
  if (choices.database.starts_with("files:"))
    PrintLine("  set `pattern` and `layout` under [host.source.{}.file.records]", name);
  if (options.host_only) {
    PrintLine("  set `listen` under [host] to an address that the other machine reaches{}",
              choices.tls ? "" : ", with `tls` or `trusted_network`");
    if (choices.tls) PrintLine("  copy tls/ca.pem to the other machine, as host-ca.pem beside its configuration");
    PrintLine("  copy {} to the other machine, beside its configuration\n  dbserver prepare {}\n  dbserver run",
              kKeyFile, name);
    return Ok();
  }
  if (choices.upstream_ca) PrintLine("  copy tls/ca.pem from the host's machine to beside this file, as host-ca.pem");
  PrintLine("  {}", two_machines ? fmt::format("copy {} from the host's machine to beside this file", kKeyFile)
                                 : "dbserver prepare " + name);
  PrintLine("  {}\n  dbclient sync {} --to sqlite:replica.db", kDirectorInBackground, name);
  return Ok();
}

}  // namespace dbe

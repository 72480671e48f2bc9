#include "config/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>

#include "config/run_folder.h"
#include "platform/full_path.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

template <typename Source>
StatusOr<const Source*> FindIn(const std::map<std::string, Source>& sources, const std::string& name,
                               std::string_view table, const Path& file) {
  if (const auto found = sources.find(Lower(name)); found != sources.end()) return &found->second;
  const auto append_name = [](std::string* out, const auto& entry) { *out += entry.first; };
  return Invalid("unknown source {}: {} has no [{}.{}] (it has {})", name, file.string(), table, Lower(name),
                 sources.empty() ? "none" : absl::StrJoin(sources, ", ", append_name));
}

}  // namespace

StatusOr<const SourceConfig*> Config::FindSource(const std::string& name) const {
  return FindIn(sources, name, "source", file);
}

StatusOr<const HostSourceConfig*> Config::FindHostSource(const std::string& name) const {
  if (!host) return Invalid("{} has no [host] table; run this where the database is captured", file.string());
  return FindIn(host->sources, name, "host.source", file);
}

const HostSourceConfig* Config::OwnUpstreamOf(const SourceConfig& base) const {
  if (!host || host->listen.endpoint.ForDialing() != base.upstream.endpoint.ForDialing()) return nullptr;
  return FindHostSource(base.upstream.source).value_or(nullptr);
}

std::vector<const SourceConfig*> Config::CachedLocalsOf(const std::string& base) const {
  std::vector<const SourceConfig*> locals;
  for (const auto& [name, source] : sources) {
    if (source.base == base && source.cache) locals.push_back(&source);
  }
  return locals;
}

Path ChooseConfigFile(const std::string& given) {
  Path file = given.empty() ? Environment("DBENTERPRISE_CONFIG").value_or("") : given;
  if (file.empty()) {
    file = "dbenterprise.toml";
    if (!Exists(file) && Exists(InstalledConfigPath())) file = InstalledConfigPath();
  }
  return FullPath(file);
}

StatusOr<Config> LoadConfig(const Path& file) {
  const StatusOr<std::string> text = ReadFile(file, kMaxConfigBytes);
  if (absl::IsNotFound(text.status())) {
    return Invalid("there is no configuration at {}; write one with `dbenterprise init`, or give --config",
                   file.string());
  }
  if (!text.ok()) return Invalid("{}", Message(text.status()));
  return ParseConfig(*text, file);
}

StatusOr<Config> LoadAcceptedConfig(const Path& file) {
  std::string data_directory;
  RE2::PartialMatch(ReadFile(file).value_or(""), R"((?m)^\W*(data_directory\s*=.*)$)", &data_directory);
  DBE_ASSIGN(const Config outline, ParseConfig(data_directory, file));
  const RunFolder run(outline);
  if (!run.IsRunning("director")) return NotFound("no director runs");
  DBE_ASSIGN(const std::string text, ReadFile(run.AcceptedConfig()));
  return ParseConfig(text, file);
}

Status CheckSourceName(const std::string& name) {
  // Names become parts of file names and of PostgreSQL's 63-byte slot names.
  constexpr size_t kMaxLength = 32;
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-'; };
  if (!name.empty() && name.size() <= kMaxLength && name[0] != '-' && std::ranges::all_of(name, allowed)) return Ok();
  return Invalid("a source name is 1 to {} letters, digits, _ or -, and does not start with -", kMaxLength);
}

}  // namespace dbe

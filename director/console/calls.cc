#include "director/console/calls.h"

#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <boost/filesystem/operations.hpp>

#include "audit/record.h"
#include "config/text_edit.h"
#include "director/console/preview.h"
#include "enterprise/cache_range.h"
#include "enterprise/overview.h"
#include "platform/system.h"

namespace dbe {
namespace {

constexpr size_t kLogLines = 200;
constexpr size_t kLogBytesOfEach = 32 << 10;

std::string VersionOf(const std::string& text) { return std::to_string(Hash(text)); }

// Each line starts with its time, and those that do not belong to the one before.
Status WriteLog(const Config& config, JsonLines& out) {
  std::vector<std::string> entries;
  DBE_ASSIGN(const std::vector<std::string> names, ListDirectory(config.log_directory()));
  for (const std::string& name : names) {
    const StatusOr<File> file = File::Open(config.log_directory() / name, File::Mode::kRead);
    if (!file.ok() || Path(name).stem().has_extension()) continue;
    const uint64_t size = file->Size().value_or(0);
    std::string text(std::min<uint64_t>(size, kLogBytesOfEach), '\0');
    text.resize(file->ReadAt(size - text.size(), text.data(), text.size()).value_or(0));
    const size_t first = entries.size();
    for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      absl::CivilSecond stamp;
      if (absl::ParseCivilTime(line.substr(0, line.find('.')), &stamp)) {
        entries.emplace_back(line);
      } else if (entries.size() > first) {
        entries.back() += "\n" + std::string(line);
      }
    }
  }
  std::ranges::sort(entries, std::greater());
  out.Key("lines").Array(std::span(entries).first(std::min(entries.size(), kLogLines)),
                         [&](const std::string& entry) { out.Text(entry); });
  return Ok();
}

// From the file, which a save has just changed even if the director has yet to take that up.
Status WriteSettings(const Config& config, JsonLines& out) {
  DBE_ASSIGN(const Config stored, LoadConfig(config.file));
  DBE_ASSIGN(const std::string sources, TomlTableAsJson(stored.text, "source", {"key", "upstream_key", "mask_key"}));
  out.Key("version").Text(VersionOf(stored.text));
  out.Key("file").Text(config.file.string());
  out.Key("sources").Raw(sources);
  return Ok();
}

}  // namespace

Status ConsoleCalls::StartCaching(const Config& config, const pb::ConsoleRequest& request) {
  DBE_ASSIGN(const SourceConfig* source, config.FindSource(request.source()));
  if (!source->cache || source->is_local()) return Invalid("only a base source with a cache can be cached");
  const std::vector<std::string> range = absl::StrSplit(request.range(), ' ', absl::SkipEmpty());
  DBE_TRY(ParseRange(range).status());
  const RunFolder run(config);
  if (run.IsRunning(RunFolder::CacheRole(source->name))) return Refused("{} is being cached already", source->name);
  if (run.pace() != Pace::kRun) return Refused("caching is paused; resume first");
  caching_.Order(config, source->name, range);
  return Ok();
}

Status ConsoleCalls::Save(const Config& config, const pb::ConsoleRequest& request) {
  const std::lock_guard lock(saving_);
  boost::system::error_code ignored;
  const Path file = boost::filesystem::weakly_canonical(config.file, ignored);
  const auto unchanged = [&]() -> StatusOr<std::string> {
    DBE_ASSIGN(std::string text, ReadFile(file, kMaxConfigBytes));
    if (VersionOf(text) == request.version()) return text;
    return Error(StatusCode::kAborted,
                 "the file was changed meanwhile, so nothing was saved; discard to load it again");
  };
  DBE_ASSIGN(const std::string text, unchanged());
  std::vector<TextEdit> edits;
  for (const pb::ConsoleRequest::Edit& edit : request.edits()) {
    if (edit.path().empty() || edit.path(0) != "source") return Invalid("the console edits only sources");
    edits.push_back({{edit.path().begin(), edit.path().end()}, edit.json()});
  }
  DBE_ASSIGN(const std::string edited, EditToml(text, edits));
  DBE_ASSIGN(const Config checked, keeper_.Check(edited));
  // A browser's pass is not to run programs.
  for (const auto& [name, source] : checked.sources) {
    if (!source.on_notify.empty() &&
        (!config.sources.contains(name) || config.sources.at(name).on_notify != source.on_notify))
      return Invalid("on_notify is set in the file itself");
  }
  // Checking may have waited for an upstream.
  DBE_TRY(unchanged().status());
  DBE_TRY(RewriteFile(file, edited));
  LogInfo("console: saved the configuration");
  return Ok();
}

Status ConsoleCalls::Perform(const std::string& name, const pb::ConsoleRequest& request, JsonLines& out) {
  const std::shared_ptr<const Config> config = keeper_.current();
  const RunFolder run(*config);
  if (name == "log") return WriteLog(*config, out);
  if (name == "settings") return WriteSettings(*config, out);
  if (name == "save") return Save(*config, request);
  if (name == "preview") return WritePreview(*config, request, out);
  if (name == "cache") return StartCaching(*config, request);
  if (name == "pause") return run.SetPace(Pace::kHoldAtQuietPoint);
  if (name == "resume") return run.SetPace(Pace::kRun);
  if (name == "quit") return ReplaceFile(run.QuitOrder(), "", /*durable=*/false);
  if (name != "status") return Invalid("there is no such call");
  DBE_ASSIGN(const Overview overview, Overview::Gather(*config));
  out.Key("machine").Text(HostName());
  out.Key("time").Integer(absl::ToUnixMillis(absl::Now()));
  out.Key("healthy").Boolean(run.AllAreHealthy());
  overview.Members(out);
  return Ok();
}

StatusOr<std::string> ConsoleCalls::Answer(const std::string& name, const pb::ConsoleRequest& request) {
  JsonLines out;
  Status status;
  out.Object([&] { status = Perform(name, request, out); });
  DBE_TRY(status);
  return std::string(out.text());
}

}  // namespace dbe

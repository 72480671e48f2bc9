#include "director/config_keeper.h"

#include <absl/time/clock.h>

#include "config/run_folder.h"
#include "enterprise/source_stacks.h"
#include "host/engine.h"
#include "rpc/tls.h"

namespace dbe {
namespace {

// An editor that writes in place leaves a file that is cut short, and perhaps valid, for a moment.
constexpr absl::Duration kSettlingTime = absl::Milliseconds(50);

constexpr absl::Duration kRetryInterval = absl::Seconds(3);

Status CheckSecrets(const Config& config) {
  DBE_TRY(CheckTls(config.director.listen));
  DBE_TRY(Within("metrics_key", config.director.metrics_key.RevealKey().status()));
  for (const auto& [name, source] : config.sources) {
    DBE_TRY(Within(name, source.access.key.RevealKey().status()));
    DBE_TRY(Within(name, source.upstream.key.RevealKey().status()));
  }
  if (!config.host) return Ok();
  for (const auto& [name, source] : config.host->sources) {
    DBE_TRY(Within(name, source.access.key.RevealKey().status()));
    if (!source.is_mirror) DBE_TRY(MakeEngine(config, source).status());
  }
  return CheckTls(config.host->listen);
}

// A base that cannot be asked now is no reason to refuse a filter.
Status CheckFilter(const SourceStacks& stacks, const std::string& name) {
  const Status status = stacks.offerings().at(name)->source->Describe().status();
  return absl::IsInvalidArgument(status) ? Within(name, status) : Ok();
}

}  // namespace

Status ConfigKeeper::Start() {
  DBE_TRY(CheckSecrets(*current_));
  return ReplaceFile(RunFolder(*current_).AcceptedConfig(), current_->text);
}

void ConfigKeeper::WarnOfUnfitFilters() const {
  SourceStacks stacks;
  if (!stacks.Configure(*current_).ok()) return;
  for (const auto& [name, source] : current_->sources) {
    if (!source.is_local() || (source.cache && source.cache->start == CacheConfig::Start::kDirector)) continue;
    if (const Status status = CheckFilter(stacks, name); !status.ok()) LogWarning("{}", Message(status));
  }
}

StatusOr<Config> ConfigKeeper::Check(const std::string& text) const {
  const std::shared_ptr<const Config> now = current();
  DBE_ASSIGN(Config next, ParseConfig(text, now->file));
  if (next.data_directory != now->data_directory || next.director.settings != now->director.settings) {
    return Refused("a change to data_directory or [director] needs a restart");
  }
  if (next.sources.empty()) return Invalid("it has no [source.NAME]");
  DBE_TRY(CheckSecrets(next));
  SourceStacks stacks;
  DBE_TRY(stacks.Configure(next));
  // A changed host may bring the tables that a filter names.
  const bool same_host = next.host.value_or(HostConfig()).settings == now->host.value_or(HostConfig()).settings;
  for (const auto& [name, source] : next.sources) {
    const auto old = now->sources.find(name);
    if (same_host && source.is_local() && (old == now->sources.end() || old->second.settings != source.settings))
      DBE_TRY(CheckFilter(stacks, name));
  }
  return next;
}

Status ConfigKeeper::Accept(const std::string& text) {
  DBE_ASSIGN(Config next, Check(text));
  DBE_TRY(ReplaceFile(RunFolder(next).AcceptedConfig(), text));
  const std::lock_guard lock(mutex_);
  current_ = std::make_shared<Config>(std::move(next));
  return Ok();
}

bool ConfigKeeper::Reload() {
  const auto read = [&] { return ReadFile(current_->file, kMaxConfigBytes).value_or(seen_text_); };
  const std::string text = read();
  // What was missing, such as a key's file, may have come since.
  if (text == seen_text_ && (fault_.status().ok() || absl::Now() < tried_ + kRetryInterval)) return false;
  tried_ = absl::Now();
  absl::SleepFor(kSettlingTime);
  if (read() != text) return false;
  seen_text_ = text;
  const Status status = Accept(text);
  fault_.Set(Within("keeping the old one", status));
  if (status.ok()) LogInfo("took up the changed configuration");
  return status.ok();
}

std::shared_ptr<const Config> ConfigKeeper::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

}  // namespace dbe

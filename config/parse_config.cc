// ParseConfig: the settings, their defaults and their rules.
#include <algorithm>
#include <boost/filesystem/operations.hpp>
#include <set>
#include <thread>

#include "config/config.h"
#include "config/file_sets.h"
#include "config/table.h"
#include "config/units.h"
#include "filter/parameters.h"
#include "platform/full_path.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr uint32_t kMaxWorkers = 256;

template <typename Target, typename Value>
void SetIfGiven(Target& target, const std::optional<Value>& value) {
  if (value) target = static_cast<Target>(*value);
}

void ReadThreshold(const Table& checkpoint, const std::string& key, CheckpointConfig::Threshold& threshold) {
  const std::optional<Table> table = checkpoint.Child(key);
  if (!table) return;
  SetIfGiven(threshold.min, table->Count("min"));
  SetIfGiven(threshold.max, table->Count("max"));
  const std::optional<uint64_t> given = table->Count("default");
  SetIfGiven(threshold.standard, given);
  if (threshold.min > threshold.max) return checkpoint.Refuse(key, "min is greater than max");
  if (threshold.standard == 0) return;
  threshold.standard = std::clamp(threshold.standard, threshold.min, threshold.max);
  if (given && *given != threshold.standard) checkpoint.Refuse(key, "the default is not between min and max");
}

void ReadSwitch(const Table& checkpoint, const std::string& key, CheckpointConfig::Switch& setting) {
  if (const std::optional<Table> table = checkpoint.Child(key)) {
    SetIfGiven(setting.standard, table->Boolean("default"));
    SetIfGiven(setting.locked, table->Boolean("locked"));
  }
}

void ReadCheckpoint(const Table& source, CheckpointConfig& checkpoint) {
  const std::optional<Table> table = source.Child("checkpoint");
  if (!table) return;
  ReadThreshold(*table, "audit_blocks", checkpoint.audit_blocks);
  ReadThreshold(*table, "updates", checkpoint.updates);
  ReadThreshold(*table, "transactions", checkpoint.transactions);
  ReadThreshold(*table, "seconds", checkpoint.seconds);
  ReadSwitch(*table, "every_quiet_point", checkpoint.every_quiet_point);
  ReadSwitch(*table, "long_transactions", checkpoint.long_transactions);
}

void ReadRetention(const Table& table, const Path& directory, RetentionPolicy& policy) {
  OffloadPolicy& offload = policy.offload;
  SetIfGiven(offload.ring, table.Count("ring"));
  SetIfGiven(offload.folder_bytes, table.Parsed("offload_size", ParseSize));
  if (table.Has("offload")) offload.folders.clear();
  for (const std::string& folder : table.Texts("offload")) offload.folders.push_back(FullPath(folder, directory));
  if ((offload.ring == 0) != offload.folders.empty())
    table.Refuse(table.Has("ring") ? "ring" : "offload",
                 "`ring`, a number of audit files from 1, goes with `offload`, the folders for older ones");
  SetIfGiven(policy.keep, table.Parsed("keep", ParseDuration));
  SetIfGiven(policy.max_bytes, table.Parsed("max_size", ParseSize));
  SetIfGiven(policy.remove_after_reads, table.Count("remove_after_reads"));
  if (policy.remove_after_reads == 0)
    table.Refuse("remove_after_reads", "must be at least 1; leave it out to turn it off");
}

void ReadLimits(const Table& server, LimitsConfig& limits) {
  const std::optional<Table> table = server.Child("limits");
  if (!table) return;
  SetIfGiven(limits.connections, table->Count("connections"));
  SetIfGiven(limits.streams, table->Count("streams"));
  SetIfGiven(limits.unauthenticated, table->Parsed("unauthenticated", ParseDuration));
  if (limits.connections == 0 || limits.streams == 0 || limits.unauthenticated == absl::ZeroDuration())
    server.Refuse("limits", "each must be more than 0");
}

void RefuseIfExposed(const Table& server, const std::string& key, const Endpoint& endpoint) {
  if (!server.Boolean("trusted_network").value_or(false) && !server.Has("tls") && !endpoint.IsLoopback())
    server.Refuse(key,
                  "beyond loopback, keys and rows would travel in the clear; set `tls`, or trusted_network = true");
}

// An empty list would mean "everything", the opposite of what it says.
void RefuseIfEmpty(const Table& table, const std::string& key) {
  if (table.Has(key) && table.Texts(key).empty()) table.Refuse(key, "must not be empty; leave it out to mean all");
}

// `table` has the statements, and `source` the values of their parameters.
Filter::Rules ReadSelects(const Table& table, const Table& source, const Secret& mask_key) {
  RefuseIfEmpty(table, "select");
  std::map<std::string, std::string> values;
  if (const std::optional<Table> parameters = source.Child("parameters")) {
    for (const std::string& name : parameters->Keys()) values[Lower(name)] = parameters->Literal(name);
  }
  std::set<std::string> used;
  Filter::Rules rules = {.selects = table.ParsedList("select", [&](const std::string& text) -> StatusOr<Select> {
    DBE_ASSIGN(const std::string filled, FillParameters(text, values, used));
    return ParseSelect(filled);
  })};
  for (const auto& [name, value] : values) {
    if (!used.contains(name)) source.Refuse("parameters", "no SELECT has :" + name);
  }
  for (Select& select : rules.selects) {
    if (!select.hashes) continue;
    if (mask_key.empty()) table.Refuse("select", Message(select.mask_key.status()));
    // A client that shares this file need not have the secret; a server without it fails on this source.
    select.SetMaskKey(mask_key.Reveal());
  }
  const std::optional<size_t> others = table.Choice("others", {"none", "all"});
  rules.pass_others = others ? *others == 1 : !table.Has("select");
  if (!rules.pass_others && !table.Has("select")) table.Refuse("others", "without `select`, this leaves nothing");
  return rules;
}

class ConfigReader {
 public:
  explicit ConfigReader(Config& config) : config_(config) {}

  void Read(const Table& root) {
    config_.data_directory = PathAt(root, "data_directory").value_or(Resolve("data"));
    if (const std::optional<Table> host = root.Child("host")) ReadHost(*host);
    ReadDirector(root.Child("director"));
    filters_ = NamedTables(root, "filter");
    for (const auto& [name, table] : filters_) {
      if (table.Texts("select").empty()) table.Refuse("select", "missing");
      table.Text("others");
    }
    const auto sources = NamedTables(root);
    // Base sources first, since local ones take defaults from them.
    for (const auto& [name, table] : sources) {
      if (!table.Has("base")) ReadBase(name, table);
    }
    for (const auto& [name, table] : sources) {
      if (table.Has("base")) ReadLocal(name, table);
    }
    RefuseForgottenFilter(sources);
    for (const auto& [name, table] : NamedTables(root, "client")) ReadClient(table, config_.clients[name]);
  }

 private:
  // A source that was meant to name a filter, and does not, would give everything.
  void RefuseForgottenFilter(const std::map<std::string, Table>& sources) const {
    std::map<std::string, Table> unused = filters_;
    for (const auto& [name, table] : sources) {
      if (table.Has("filter")) unused.erase(Lower(table.Text("filter").value_or("")));
    }
    for (const auto& [name, table] : sources) {
      if (!unused.empty() && table.Has("base") && !table.Has("filter") && !table.Has("select") && !table.Has("others"))
        table.Refuse(
            "base",
            fmt::format(
                R"(this source has no filter, and none uses [filter.{0}]; add filter = "{0}", or others = "all")",
                unused.begin()->first));
    }
  }

  Path Resolve(const std::string& path) const { return FullPath(path, config_.directory()); }

  std::optional<Path> PathAt(const Table& table, const std::string& key) const {
    const std::optional<std::string> text = table.Text(key);
    return text ? std::optional(Resolve(*text)) : std::nullopt;
  }

  Secret SecretAt(const Table& table, const std::string& key) const {
    return {table.Text(key).value_or(""), config_.directory()};
  }

  static std::map<std::string, Table> NamedTables(const Table& parent, const std::string& key = "source") {
    std::map<std::string, Table> tables;
    const std::optional<Table> sources = parent.Child(key);
    for (const std::string& name : sources ? sources->Keys() : std::vector<std::string>()) {
      const std::optional<Table> table = sources->Child(name);
      if (table && sources->Accept(name, CheckSourceName(name)) && !tables.emplace(Lower(name), *table).second) {
        sources->Refuse(name, "this name is also here in other letter case; write it one way");
      }
    }
    return tables;
  }

  std::optional<TlsConfig> TlsAt(const Table& table, const std::string& key) const {
    const std::optional<Table> tls = table.Child(key);
    if (!tls) return std::nullopt;
    const TlsConfig files = {PathAt(*tls, "certificate").value_or(""), PathAt(*tls, "key").value_or("")};
    if (files.certificate.empty() || files.key.empty()) table.Refuse(key, "needs `certificate` and `key`");
    return files;
  }

  void ReadListen(const Table& table, ListenConfig& listen) const {
    SetIfGiven(listen.endpoint, table.Parsed("listen", Endpoint::Parse));
    listen.tls = TlsAt(table, "tls");
    if (const std::optional<Table> tls = table.Child("tls")) listen.client_ca = PathAt(*tls, "client_ca");
    ReadLimits(table, listen.limits);
    RefuseIfExposed(table, "listen", listen.endpoint);
  }

  AccessConfig ReadAccess(const Table& table) const {
    RefuseIfEmpty(table, "allow");
    return {SecretAt(table, "key"), table.ParsedList("allow", Network::Parse)};
  }

  std::vector<std::string> ReadCommand(const Table& table, const std::string& key) const {
    std::vector<std::string> command = table.Texts(key);
    if (!command.empty() && Path(command[0]).has_parent_path()) command[0] = Resolve(command[0]).string();
    return command;
  }

  void ReadHost(const Table& table) {
    HostConfig& host = config_.host.emplace();
    host.settings = table.Canonical();
    host.listen.endpoint = {"127.0.0.1", 5000};
    ReadListen(table, host.listen);
    SetIfGiven(host.stuck_after, table.Parsed("stuck_after", ParseDuration));
    if (host.stuck_after < absl::Seconds(2)) table.Refuse("stuck_after", "must be at least 2 seconds");
    for (const auto& [name, source] : NamedTables(table)) ReadHostSource(name, source, host.sources[name]);
    if (host.sources.empty()) table.Refuse("source", "[host] needs at least one [host.source.NAME]");
  }

  void ReadShares(const Table& table, HostSourceConfig& source) const {
    for (const auto& [name, share] : NamedTables(table, "share")) {
      if (!share.Has("directory")) share.Refuse("directory", "missing");
      source.shares[name] = {PathAt(share, "directory").value_or(""), share.Boolean("writable").value_or(false)};
      // It would give away the owner token, and with it every source.
      for (const Path& own : {config_.file, config_.data_directory}) {
        const Path within =
            boost::filesystem::weakly_canonical(own, ignored_)
                .lexically_relative(boost::filesystem::weakly_canonical(source.shares[name].folder, ignored_)
                                        .remove_trailing_separator());
        if (!within.empty() && *within.begin() != "..")
          share.Refuse("directory", "a share must not hold the configuration or the data directory");
      }
    }
  }

  void ReadHostSource(const std::string& name, const Table& table, HostSourceConfig& source) const {
    source.name = name;
    source.folder = config_.data_directory / "audit" / name;
    source.database = SecretAt(table, "database");
    if (source.database.empty())
      table.Refuse("database", R"(missing; give "postgresql://...", "sqlite:FILE", "files:DIR" or "audit:DIR")");
    RefuseIfEmpty(table, "tables");
    source.tables = table.Texts("tables");
    source.file_sets = ReadFileSets(table, config_.directory());
    source.filter = std::make_shared<Filter>(ReadSelects(table, table, SecretAt(table, "mask_key")));
    if (source.filter->has_lookups()) table.Refuse("select", "a lookup needs a cached local source");
    source.access = ReadAccess(table);
    ReadCheckpoint(table, source.checkpoint);
    if (const std::optional<Path> mirror =
            PathAfter("audit:", table.Text("database").value_or(""), config_.directory())) {
      source.is_mirror = true;
      source.folder = *mirror;
      source.retention.keep = absl::InfiniteDuration();
    }
    ReadShares(table, source);
    ReadRetention(table, config_.directory(), source.retention);
    SetIfGiven(source.read_active_audit, table.Boolean("read_active_audit"));
    SetIfGiven(source.audit_file_bytes, table.Parsed("audit_file_size", ParseSize));
    source.close_every = table.Parsed("audit_close_every", ParseDuration);
    if (source.close_every == absl::ZeroDuration()) table.Refuse("audit_close_every", "must be more than 0");
    source.close_at = table.ParsedList("audit_close_at", ParseTimeOfDay);
    source.notify = table.ParsedList("notify", Endpoint::Parse);
    source.notify_ca = PathAt(table, "notify_ca");
    source.notify_tls = TlsAt(table, "notify_tls");
    SetIfGiven(source.held_log_alarm_bytes, table.Parsed("held_log_alarm", ParseSize));
    source.on_close = ReadCommand(table, "on_close");
  }

  void ReadDirector(const std::optional<Table>& table) const {
    DirectorConfig& director = config_.director;
    director.listen.endpoint = {"127.0.0.1", 8099};
    director.workers = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
    if (!table) return;
    director.settings = table->Canonical();
    ReadListen(*table, director.listen);
    director.console = table->Parsed("console", Endpoint::Parse);
    if (director.console) RefuseIfExposed(*table, "console", *director.console);
    if (director.console == director.listen.endpoint) table->Refuse("console", "it needs a port of its own");
    director.metrics_key = SecretAt(*table, "metrics_key");
    const uint64_t workers = table->Count("workers").value_or(director.workers);
    if (workers < 1 || workers > kMaxWorkers)
      table->Refuse("workers", fmt::format("must be from 1 to {}", kMaxWorkers));
    director.workers = static_cast<uint32_t>(workers);
    if (config_.host && config_.host->listen.endpoint == director.listen.endpoint)
      table->Refuse("listen", "the host listens here too");
  }

  // The settings that base and local caches share. `cache` holds the defaults.
  void ReadCache(const Table& table, const std::string& name, CacheConfig& cache) const {
    cache.folder = PathAt(table, "directory").value_or(cache.folder.parent_path()) / name;
    if (cache.folder == config_.data_directory / "audit" / name)
      table.Refuse("directory", "the host's audit files are kept there");
    SetIfGiven(cache.read, table.Choice("read", {"if-available", "only", "never"}));
    ReadRetention(table, config_.directory(), cache.retention);
  }

  void ReadBase(const std::string& name, const Table& table) {
    SourceConfig& source = config_.sources[name];
    source.name = name;
    source.settings = table.Canonical();
    if (!table.Has("upstream"))
      table.Refuse("upstream", "missing; a source needs `upstream`, or `base` if it is a local source");
    SetIfGiven(source.upstream.endpoint, table.Parsed("upstream", Endpoint::Parse));
    source.upstream.source = Lower(table.Text("upstream_source").value_or(name));
    if (source.upstream.source == name &&
        source.upstream.endpoint.ForDialing() == config_.director.listen.endpoint.ForDialing()) {
      table.Refuse("upstream", "this is the director's own address; give the host's");
    }
    source.upstream.key = SecretAt(table, "upstream_key");
    source.upstream.ca = PathAt(table, "upstream_ca");
    source.upstream.tls = TlsAt(table, "upstream_tls");
    SetIfGiven(source.upstream.direct_disk, table.Boolean("direct_disk"));
    source.upstream.audit_folder = PathAt(table, "upstream_audit");
    source.on_notify = ReadCommand(table, "on_notify");
    source.access = ReadAccess(table);
    ReadCheckpoint(table, source.checkpoint);
    if (const std::optional<Table> settings = table.Child("cache")) {
      CacheConfig& cache = source.cache.emplace(CacheConfig{.folder = config_.data_directory / "cache" / name});
      ReadCache(*settings, name, cache);
      SetIfGiven(cache.start, settings->Choice("start", {"director", "notify", "manual"}));
      SetIfGiven(cache.wait, settings->Parsed("wait", ParseDuration));
      SetIfGiven(cache.before_images, settings->Boolean("before_images"));
    }
    source.filter =
        std::make_shared<Filter>(Filter::Rules{.keep_before_images = !source.cache || source.cache->before_images});
  }

  void ReadLocal(const std::string& name, const Table& table) {
    const auto found = config_.sources.find(Lower(table.Text("base").value_or("")));
    const bool has_base = found != config_.sources.end() && !found->second.is_local();
    if (!has_base) table.Refuse("base", "must name a source that has `upstream`");
    const SourceConfig base = has_base ? found->second : SourceConfig{.name = "?"};
    SourceConfig& source = config_.sources[name];
    source = {
        .name = name, .base = base.name, .checkpoint = base.checkpoint, .settings = base.settings + table.Canonical()};
    source.access = ReadAccess(table);
    ReadCheckpoint(table, source.checkpoint);
    if (const std::optional<Table> settings = table.Child("cache")) {
      if (!base.cache)
        table.Refuse("cache",
                     fmt::format("a local source is cached along with its base; add [source.{}.cache]", base.name));
      ReadCache(*settings, name, source.cache.emplace(base.cache.value_or(CacheConfig())));
    }
    const auto shared = filters_.find(Lower(table.Text("filter").value_or("")));
    if (table.Has("filter") && shared == filters_.end()) table.Refuse("filter", "there is no such [filter.NAME]");
    const Table& statements = shared == filters_.end() ? table : shared->second;
    if (shared != filters_.end()) source.settings += statements.Canonical();
    Filter::Rules rules = ReadSelects(statements, table, SecretAt(table, "mask_key"));
    rules.keep_before_images = !base.cache || base.cache->before_images;
    const bool has_condition =
        std::ranges::any_of(rules.selects, [](const Select& select) { return select.where.has_value(); });
    if (has_condition && !rules.keep_before_images && !source.cache && base.cache->read != CacheConfig::Read::kNever) {
      table.Refuse("select",
                   fmt::format("a WHERE needs before-images, which the cache of {0} drops; add [source.{1}.cache], "
                               "or set before_images = true in [source.{0}.cache]",
                               base.name, name));
    }
    source.filter = std::make_shared<Filter>(std::move(rules));
    const auto is_read = [](const std::optional<CacheConfig>& cache) {
      return cache && cache->read != CacheConfig::Read::kNever && cache->before_images;
    };
    if (source.filter->has_lookups() && !(is_read(source.cache) && is_read(base.cache))) {
      table.Refuse("select", fmt::format("a source with a lookup is served from its cache; add [source.{}.cache], and "
                                         "have that and its base's read, with before-images",
                                         name));
    }
  }

  void ReadClient(const Table& table, ClientConfig& client) const {
    client.source = Lower(table.Text("source").value_or(""));
    if (!config_.sources.contains(client.source))
      table.Refuse("source",
                   fmt::format("this client needs [source.{}]", client.source.empty() ? "NAME" : client.source));
    client.to = SecretAt(table, "to");
    if (client.to.empty()) table.Refuse("to", R"(missing; give a target, such as "sqlite:replica.db")");
    SetIfGiven(client.take_over, table.Boolean("take_over"));
    SetIfGiven(client.audit_columns, table.Boolean("audit_columns"));
    SetIfGiven(client.history, table.Boolean("history"));
    SetIfGiven(client.two_way, table.Boolean("two_way"));
    SetIfGiven(client.conflicts, table.Text("conflicts"));
    SetIfGiven(client.keep_revisions, table.Text("keep_revisions"));
    client.ignore_origin = table.Texts("ignore_origin");
    for (const char* key : {"conflicts", "keep_revisions", "ignore_origin"}) {
      if (table.Has(key) && !client.two_way) table.Refuse(key, "needs two_way = true");
    }
    client.settings = table.Canonical();
  }

  Config& config_;
  std::map<std::string, Table> filters_;
  mutable boost::system::error_code ignored_;
};

}  // namespace

StatusOr<Config> ParseConfig(const std::string& text, const Path& file) {
  DBE_ASSIGN(const Table root, Table::Parse(text, file));
  Config config = {.file = file, .text = text};
  ConfigReader(config).Read(root);
  DBE_TRY(root.Finish());
  return config;
}

}  // namespace dbe

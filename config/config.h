// The configuration file, checked. docs/configuration.md describes each setting. Paths here are absolute, and
// source names are in lower case.
#pragma once

#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/retention.h"
#include "config/secret.h"
#include "filter/filter.h"
#include "platform/socket.h"
#include "records/options.h"

namespace dbe {

struct TlsConfig {
  Path certificate;
  Path key;
};

// Each holds for one serving process.
struct LimitsConfig {
  uint64_t connections = 10'000;
  uint64_t streams = 10'000;  // Calls under way, for each source.
  absl::Duration unauthenticated = absl::Seconds(30);
};

struct ListenConfig {
  Endpoint endpoint;
  std::optional<TlsConfig> tls;
  std::optional<Path> client_ca;
  LimitsConfig limits;
};

// Who, besides the owner, may read a source.
struct AccessConfig {
  Secret key;
  std::vector<Network> allow;  // Empty allows every address.
};

struct CheckpointConfig {
  struct Threshold {
    uint64_t standard = 0;
    uint64_t min = 0;
    uint64_t max = UINT64_MAX;
  };
  struct Switch {
    bool standard = false;
    bool locked = false;
  };

  Threshold audit_blocks = {100};
  Threshold updates = {100'000};
  Threshold transactions = {0};
  Threshold seconds = {5};
  Switch every_quiet_point;
  Switch long_transactions;
};

// The record files that one layout describes.
struct FileSetConfig {
  enum class Track { kAppend, kReplace, kBatch };

  std::string name;
  std::string pattern;
  RecordOptions records;
  std::optional<Track> track;
  std::optional<absl::Duration> settle;
  std::string done_suffix;
  uint64_t max_shrink_percent = 50;
  std::string decoding;  // Differs when a setting does that changes what records become.
};

struct ShareConfig {
  Path folder;
  bool writable = false;
};

struct HostSourceConfig {
  std::string name;
  Path folder;
  bool is_mirror = false;  // Another process writes `folder`.
  std::map<std::string, ShareConfig> shares;
  Secret database;
  std::vector<std::string> tables;  // Patterns; empty means all.
  std::vector<FileSetConfig> file_sets;
  FilterPtr filter;
  AccessConfig access;
  CheckpointConfig checkpoint;
  RetentionPolicy retention = {absl::Hours(24)};
  bool read_active_audit = true;
  uint64_t audit_file_bytes = 128 << 20;
  std::optional<absl::Duration> close_every;
  std::vector<absl::Duration> close_at;  // Since local midnight.
  std::vector<Endpoint> notify;
  std::optional<Path> notify_ca;
  std::optional<TlsConfig> notify_tls;
  uint64_t held_log_alarm_bytes = uint64_t{10} << 30;
  std::vector<std::string> on_close;
};

struct HostConfig {
  ListenConfig listen;
  std::map<std::string, HostSourceConfig> sources;
  absl::Duration stuck_after = absl::Seconds(60);
  std::string settings;  // Differs when any setting does.
};

struct CacheConfig {
  enum class Read { kIfAvailable, kOnly, kNever };
  enum class Start { kDirector, kNotify, kManual };

  Path folder;
  Read read = Read::kIfAvailable;
  Start start = Start::kDirector;
  absl::Duration wait;
  bool before_images = true;
  RetentionPolicy retention = {absl::Hours(7 * 24)};
};

struct UpstreamConfig {
  Endpoint endpoint;
  std::string source;
  Secret key;
  std::optional<Path> ca;
  std::optional<TlsConfig> tls;
  bool direct_disk = true;
  std::optional<Path> audit_folder;  // Where this machine sees the host's, if not under the same path.
};

struct SourceConfig {
  std::string name;
  std::string base;         // Empty for a base source.
  UpstreamConfig upstream;  // Of a base source.
  std::vector<std::string> on_notify;
  FilterPtr filter;  // Passes every row for a base source.
  AccessConfig access;
  CheckpointConfig checkpoint;
  std::optional<CacheConfig> cache;
  std::string settings;  // Differs when any of its settings does, or of its base's.

  bool is_local() const { return !base.empty(); }
};

struct DirectorConfig {
  ListenConfig listen;
  uint32_t workers = 0;
  std::optional<Endpoint> console;
  Secret metrics_key;
  std::string settings;
};

// A sync that the director keeps running.
struct ClientConfig {
  std::string source;
  Secret to;
  bool take_over = false;
  bool audit_columns = false;
  bool history = false;
  bool two_way = false;
  std::string conflicts;
  std::string keep_revisions;
  std::vector<std::string> ignore_origin;
  std::string settings;
};

struct Config {
  Path file;
  std::string text;
  Path data_directory;
  std::optional<HostConfig> host;
  DirectorConfig director;
  std::map<std::string, SourceConfig> sources;
  std::map<std::string, ClientConfig> clients;

  Path directory() const { return file.parent_path(); }
  Path log_directory() const { return data_directory / "logs"; }

  // In any letter case. The error lists what there is.
  StatusOr<const SourceConfig*> FindSource(const std::string& name) const;
  StatusOr<const HostSourceConfig*> FindHostSource(const std::string& name) const;
  // The host source that a base source's upstream is, if this configuration has it.
  const HostSourceConfig* OwnUpstreamOf(const SourceConfig& base) const;
  std::vector<const SourceConfig*> CachedLocalsOf(const std::string& base) const;
};

inline constexpr uint64_t kMaxConfigBytes = 4 << 20;

// `given`, else $DBENTERPRISE_CONFIG, else ./dbenterprise.toml, else the installed file if there is one.
Path ChooseConfigFile(const std::string& given);

// Both fail with kInvalidArgument, showing the line.
StatusOr<Config> LoadConfig(const Path& file);
StatusOr<Config> ParseConfig(const std::string& text, const Path& file);

// The copy that a director accepted, for a file that no longer parses.
StatusOr<Config> LoadAcceptedConfig(const Path& file);

Status CheckSourceName(const std::string& name);

}  // namespace dbe

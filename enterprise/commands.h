// dbenterprise's commands.
#pragma once

#include <string>
#include <vector>

#include "config/config.h"

namespace dbe {

struct InitOptions {
  std::string database;
  std::string name;
  bool host_only = false;
  std::string upstream;
  bool tls = false;
  std::vector<std::string> tls_names;
};

struct CacheOptions {
  std::string source;
  std::vector<std::string> words;
  bool extract = false;
};

struct MirrorOptions {
  std::string source;
  std::string to;
  std::vector<std::string> words;
  bool once = false;
  bool verify = false;
  bool extract = false;
};

struct ExportOptions {
  std::string source;
  std::string to;
  std::vector<std::string> words;
  bool extract = false;
};

struct CopyOptions {
  std::string from;
  std::string to;
  bool text = false;
  RecordOptions records;  // Of the host's form.
};

Status RunMirror(const Config& config, const MirrorOptions& options);
Status RunExport(const Config& config, const ExportOptions& options);
Status RunCopy(const Config& config, const CopyOptions& options);
Status WriteConfig(const Path& file, const InitOptions& options);
Status CheckSetup(const Config& config);
Status RunCacheCommand(const Config& config, const CacheOptions& options);
Status ForgetReader(const Config& config, const std::string& source, const std::string& reader);
Status ShowStatus(const Config& config, bool json);
// With `suspects_only`, it looks only at what readers have marked.
Status Scrub(const Config& config, const std::string& source, bool suspects_only);
Status DumpFile(const Path& file);
Status Pause(const Config& config, bool now);
Status Resume(const Config& config);
Status PrintConsoleLink(const Config& config);
Status Quit(const Config& config, bool now);

// For the director's children. Both run until a signal stops them.
Status KeepCaching(const Config& config, const std::string& source);
Status RunWorker(const Config& config, const std::string& role);

}  // namespace dbe

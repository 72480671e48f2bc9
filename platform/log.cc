#include "platform/log.h"

#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <cstdlib>

namespace dbe {
namespace {

constexpr size_t kLogFileBytes = 10 << 20;
constexpr size_t kOlderLogFiles = 4;

std::atomic<uint64_t> warnings = 0;

spdlog::logger& Logger() {
  // Never destroyed: library threads may log while the process exits.
  static auto* const logger = [] {
    // This sink asks the system for the stream, and so finds that of a service, for which the C library has none.
    auto* created =
        new spdlog::logger("", std::make_shared<spdlog::sinks::stderr_color_sink_mt>(spdlog::color_mode::never));
    created->set_pattern("%v");
    created->flush_on(spdlog::level::info);
    return created;
  }();
  return *logger;
}

}  // namespace

Status StartLogFile(const Path& directory, const std::string& role, bool stamp_terminal) {
  DBE_TRY(MakeDirectories(directory));
  const std::string pattern = "%Y-%m-%dT%H:%M:%S.%e%z %l " + role + ": %v";
  try {
    auto file = std::make_shared<spdlog::sinks::rotating_file_sink_mt>(NameForLibrary(directory / (role + ".log")),
                                                                       kLogFileBytes, kOlderLogFiles);
    file->set_pattern(pattern);
    if (stamp_terminal) Logger().set_pattern(pattern);
    Logger().sinks().push_back(std::move(file));
  } catch (const spdlog::spdlog_ex& error) {
    return Refused("{}", error.what());
  }
  return Ok();
}

void Log(LogLevel level, const std::string& message) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  if (level != LogLevel::kInfo) ++warnings;
  Logger().log(kLevels[static_cast<int>(level)], message);
}

uint64_t WarningCount() { return warnings; }

void FailCheck(const char* file, int line, const char* condition, const std::string& values) {
  Log(LogLevel::kError, fmt::format("internal error at {}:{}: expected {}; {}", file, line, condition, values));
  std::abort();
}

void Fault::Set(const Status& status) {
  const std::lock_guard lock(mutex_);
  if (status == status_) return;
  status_ = status;
  if (status.ok()) {
    LogInfo("{}: working again", subject_);
  } else {
    LogWarning("{}: {}", subject_, Message(status));
  }
}

Status Fault::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace dbe

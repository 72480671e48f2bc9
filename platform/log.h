#pragma once

#include <mutex>
#include <string>

#include "platform/file.h"
#include "platform/status.h"

namespace dbe {

enum class LogLevel { kInfo, kWarning, kError };

// Logging goes to standard error as bare messages. After this call it also goes to the rotating file
// `directory/role.log`, stamped with the time and `role`. One process at a time may use a role.
Status StartLogFile(const Path& directory, const std::string& role, bool stamp_terminal = true);

void Log(LogLevel level, const std::string& message);
// Of warnings and errors, in this process.
uint64_t WarningCount();

template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

// The outcome of work that is retried. It logs changes only, so a lasting fault is one line. Thread-safe.
class Fault {
 public:
  explicit Fault(std::string subject) : subject_(std::move(subject)) {}

  void Set(const Status& status);
  Status status() const;
  const std::string& subject() const { return subject_; }

 private:
  const std::string subject_;
  mutable std::mutex mutex_;
  Status status_;  // Guarded by mutex_.
};

}  // namespace dbe

#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace dbe {

using absl::Status;
using absl::StatusCode;
using absl::StatusOr;

// The codes decide what callers do: kUnavailable is retried, and kInvalidArgument makes a program exit with 2.
template <typename... Args>
Status Error(StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return Status(code, fmt::format(format, std::forward<Args>(args)...));
}

#define DBE_ERROR_FUNCTION(Name, code)                              \
  template <typename... Args>                                       \
  Status Name(fmt::format_string<Args...> format, Args&&... args) { \
    return Error(code, format, std::forward<Args>(args)...);        \
  }
DBE_ERROR_FUNCTION(Invalid, StatusCode::kInvalidArgument)
DBE_ERROR_FUNCTION(Refused, StatusCode::kFailedPrecondition)
DBE_ERROR_FUNCTION(Unavailable, StatusCode::kUnavailable)
DBE_ERROR_FUNCTION(NotFound, StatusCode::kNotFound)
DBE_ERROR_FUNCTION(OutOfRange, StatusCode::kOutOfRange)
DBE_ERROR_FUNCTION(DataLoss, StatusCode::kDataLoss)
#undef DBE_ERROR_FUNCTION

inline Status Ok() { return absl::OkStatus(); }

inline std::string Message(const Status& status) { return std::string(status.message()); }

// Puts "context: " before an error's message.
inline Status Within(std::string_view context, const Status& status) {
  return status.ok() ? status : Error(status.code(), "{}: {}", context, Message(status));
}

[[noreturn]] void FailCheck(const char* file, int line, const char* condition, const std::string& values);

}  // namespace dbe

#define DBE_TRY(expression)                                             \
  do {                                                                  \
    if (::absl::Status tried = (expression); !tried.ok()) return tried; \
  } while (false)

#define DBE_JOIN_NOW(a, b) a##b
#define DBE_JOIN(a, b) DBE_JOIN_NOW(a, b)
#define DBE_ASSIGN_THROUGH(result, target, ...) \
  auto result = (__VA_ARGS__);                  \
  if (!result.ok()) return result.status();     \
  target = *std::move(result)
// Unwraps a StatusOr into `target`, or returns its error.
#define DBE_ASSIGN(target, ...) DBE_ASSIGN_THROUGH(DBE_JOIN(assigned_, __LINE__), target, __VA_ARGS__)

// For our own invariants, in release builds too. The other arguments format the values involved.
#define DBE_CHECK(condition, ...)                                                                   \
  do {                                                                                              \
    if (!(condition)) ::dbe::FailCheck(__FILE__, __LINE__, #condition, ::fmt::format(__VA_ARGS__)); \
  } while (false)

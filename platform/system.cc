#include "platform/system.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>

namespace dbe {

bool SleepUnlessStopped(const std::stop_token& stop, absl::Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoMicroseconds(duration), [] { return false; });
  return !stop.stop_requested();
}

std::string RandomHex(size_t bytes) {
  std::string hex;
  while (hex.size() < 2 * bytes) hex += fmt::format("{:016x}", RandomWord());
  return hex.substr(0, 2 * bytes);
}

std::optional<std::string> Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

}  // namespace dbe

#pragma once

#include <memory>
#include <mutex>

#include "config/config.h"
#include "platform/log.h"

namespace dbe {

// Holds the last valid configuration, and publishes it to the director's children.
class ConfigKeeper {
 public:
  explicit ConfigKeeper(Config config)
      : current_(std::make_shared<Config>(std::move(config))), seen_text_(current_->text) {}

  // Checks what parsing cannot, and publishes.
  Status Start();
  // Logs each filter that does not fit its base and that no cacher will report.
  void WarnOfUnfitFilters() const;
  // True if the file has changed and the change is accepted.
  bool Reload();

  // Any thread may call these. Check says whether a new text would be accepted.
  StatusOr<Config> Check(const std::string& text) const;
  std::shared_ptr<const Config> current() const;
  Status fault() const { return fault_.status(); }

 private:
  Status Accept(const std::string& text);

  mutable std::mutex mutex_;
  std::shared_ptr<const Config> current_;  // Written under mutex_, by the main thread alone.
  std::string seen_text_;
  absl::Time tried_;
  Fault fault_{"configuration"};
};

}  // namespace dbe

// Results go to standard output; progress goes to standard error.
#pragma once

#include <absl/time/time.h>

#include <string>
#include <string_view>
#include <vector>

#include "platform/status.h"

namespace dbe {

// Fails if the output is closed or full. Nothing is left in a buffer.
Status WriteOutput(std::string_view text);

template <typename... Args>
void PrintLine(fmt::format_string<Args...> format, Args&&... args) {
  WriteOutput(fmt::format(format, std::forward<Args>(args)...) + "\n").IgnoreError();
}

// Control characters escaped, so that a name cannot steer the terminal.
std::string Printable(std::string_view text);

void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

// One line on a terminal, redrawn a few times a second and erased at the end. Elsewhere it shows nothing.
class Progress {
 public:
  explicit Progress(bool wanted = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Erase(); }

  bool due() const;
  // With a bar if `fraction` is not negative.
  void Show(std::string_view text, double fraction = -1);
  void Erase();

 private:
  const bool enabled_;
  bool shown_ = false;
  absl::Time last_shown_;
};

}  // namespace dbe

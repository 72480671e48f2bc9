#include "cli/output.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "platform/system.h"

namespace dbe {

Status WriteOutput(std::string_view text) {
  const bool written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  return written ? Ok() : Refused("cannot write to standard output: {}", std::generic_category().message(errno));
}

std::string Printable(std::string_view text) {
  std::string shown;
  for (const char c : text) shown += absl::ascii_iscntrl(c) ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  return shown;
}

void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Printable(row[i]).size());
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", Printable(row[i]), widths[i]);
    absl::StripTrailingAsciiWhitespace(&line);
    PrintLine("{}", line);
  }
}

Progress::Progress(bool wanted) : enabled_(wanted && ErrorStreamIsTerminal()) {}

bool Progress::due() const { return enabled_ && absl::Now() - last_shown_ >= absl::Milliseconds(100); }

void Progress::Show(std::string_view text, double fraction) {
  if (!enabled_) return;
  constexpr int kBarWidth = 20;
  const std::string bar =
      fraction < 0 ? ""
                   : fmt::format("[{:{}}] ", std::string(static_cast<size_t>(std::min(fraction, 1.0) * kBarWidth), '#'),
                                 kBarWidth);
  // Wrapping is turned off meanwhile, since a wrapped line could not be redrawn.
  std::fputs(fmt::format("\r\033[?7l{}{}\033[K\033[?7h", bar, Printable(text)).c_str(), stderr);
  shown_ = true;
  last_shown_ = absl::Now();
}

void Progress::Erase() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace dbe

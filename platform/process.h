#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/file.h"

namespace dbe {

// A child process. It is killed when this object is destroyed, and when the thread that started it ends.
class Process {
 public:
  // Runs `command` with no shell in `directory`. A program named without a slash is looked up on the PATH.
  // `input`, if given, becomes its standard input.
  static StatusOr<Process> Start(const std::vector<std::string>& command, const Path& directory,
                                 const Descriptor* input = nullptr);
  Process(Process&&) noexcept;
  Process& operator=(Process&&) noexcept;
  ~Process();

  // Empty while it runs. Death by a signal gives 128 plus its number.
  std::optional<int> ExitStatus();
  void RequestStop();
  int id() const;

 private:
  struct Child;
  explicit Process(std::unique_ptr<Child> child);

  std::unique_ptr<Child> child_;
};

}  // namespace dbe

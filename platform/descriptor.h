#pragma once

#include <string_view>
#include <utility>

#include "platform/status.h"

namespace dbe {

// Owns an open file, socket or other handle of the operating system.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

// "cannot <action> <subject>: <reason>" for an error number. A missing file is kNotFound, a full disk
// kResourceExhausted.
Status SystemError(int number, std::string_view action, std::string_view subject);

}  // namespace dbe

#pragma once

#include <string_view>
#include <utility>

#include "platform/status.h"

namespace dbe {

// Owns an open file, socket or other handle of the operating system. Those of 64-bit Windows fit an int too.
class Descriptor {
 public:
  enum class Kind { kOther, kSocket };  // Windows closes them differently.

  Descriptor() = default;
  explicit Descriptor(int number, Kind kind = Kind::kOther) : number_(number), kind_(kind) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()), kind_(other.kind_) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
  Kind kind_ = Kind::kOther;
};

// "cannot <action> <subject>: <reason>" for the system's error number. A missing file is kNotFound, a full disk
// kResourceExhausted.
Status SystemError(int number, std::string_view action, std::string_view subject);

}  // namespace dbe

#pragma once

#include <array>
#include <boost/endian/conversion.hpp>
#include <string>
#include <string_view>

namespace dbe {

// Each value takes as many bytes as its type has.
template <typename... Integers>
void AppendBigEndian(std::string& out, Integers... values) {
  std::array<unsigned char, (sizeof(Integers) + ...)> bytes = {};
  unsigned char* next = bytes.data();
  ((boost::endian::endian_store<Integers, sizeof values, boost::endian::order::big>(next, values),
    next += sizeof values),
   ...);
  out.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

// From the front of `bytes`, which must be long enough.
template <typename Integer>
Integer ReadBigEndian(std::string_view bytes) {
  return boost::endian::endian_load<Integer, sizeof(Integer), boost::endian::order::big>(
      reinterpret_cast<const unsigned char*>(bytes.data()));
}

template <typename Integer>
Integer TakeBigEndian(std::string_view& bytes) {
  const auto value = ReadBigEndian<Integer>(bytes);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace dbe

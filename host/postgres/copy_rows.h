// The rows of a COPY TO STDOUT, which the server sends one a message.
#pragma once

#include <optional>
#include <string_view>

#include "audit/batch.h"
#include "host/postgres/wire.h"

namespace dbe {

class BinaryCopyRows {
 public:
  // Stands at the row's first field; empty for the trailer.
  std::optional<WireReader> Row(std::string_view message) {
    WireReader in(message);
    if (!std::exchange(past_header_, true)) {
      in.Bytes(kSignatureAndFlagsBytes);
      in.Bytes(in.Read<uint32_t>());
    }
    return in.Read<int16_t>() < 0 ? std::nullopt : std::optional(in);
  }

 private:
  static constexpr size_t kSignatureAndFlagsBytes = 15;

  bool past_header_ = false;
};

// Both add a cell to each column, and return false if the row is malformed.
bool AddBinaryCopyRow(WireReader row, Images& images);
bool AddTextCopyRow(std::string_view line, Images& images);

}  // namespace dbe

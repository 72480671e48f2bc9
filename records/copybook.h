// COBOL copybooks.
#pragma once

#include <string_view>

#include "platform/status.h"
#include "records/item.h"

namespace dbe {

// What a copybook leaves to the compiler and the machine.
struct CobolPlatform {
  enum class Dialect { kIbm, kGnuCobol, kMicroFocus };
  Dialect dialect = Dialect::kIbm;
  bool little_endian = false;  // Of native binary items and IEEE floats.
  bool ibm_floats = true;
  bool decimal_comma = false;
};

// Several 01 levels redefine one another. Fails with kInvalidArgument, naming the line and column.
StatusOr<RecordDescription> ReadCopybook(const std::string& file, std::string_view text, const CobolPlatform& platform);

}  // namespace dbe

// What the libFuzzer programs share. Each is one file here, with its first inputs in seeds/NAME.txt, one a line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "audit/json.h"

namespace dbe {

void Fuzz(const std::string& input);

// A table with a column of each type, named a, b, c and so on.
inline Layout EveryType() {
  Layout layout = NewLayout("postgresql", "public", "t");
  layout.set_id(1);
  layout.add_key(0);
  for (int type = 0; type < pb::ColumnType_ARRAYSIZE; ++type) {
    pb::Column& column = *layout.add_columns();
    column.set_name(std::string(1, static_cast<char>('a' + type)));
    column.set_type(static_cast<pb::ColumnType>(type));
  }
  return layout;
}

// Reads every cell.
inline std::string Printed(const Batch& batch) {
  JsonLines out;
  for (const Update& update : batch.updates) {
    out.Object([&] { out.UpdateMembers(batch, update); });
    out.EndLine();
  }
  return std::string(out.text());
}

}  // namespace dbe

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dbe::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}

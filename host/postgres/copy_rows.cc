#include "host/postgres/copy_rows.h"

#include "host/postgres/values.h"
#include "sql/copy_text.h"

namespace dbe {
bool AddBinaryCopyRow(WireReader row, Images& images) {
  for (int i = 0; i < images.layout->columns_size(); ++i) {
    const auto size = row.Read<int32_t>();
    if (size < 0) {
      images.columns[i].Add(Cell());
    } else if (!AddBinaryValue(images.layout->columns(i), row.Bytes(size), images.columns[i])) {
      return false;
    }
  }
  return row.sound();
}

bool AddTextCopyRow(std::string_view line, Images& images) {
  std::string storage;
  for (int i = 0; i < images.layout->columns_size(); ++i) {
    const size_t end = line.find(i + 1 < images.layout->columns_size() ? '\t' : '\n');
    if (end == std::string_view::npos) return false;
    const std::string_view field = line.substr(0, end);
    line.remove_prefix(end + 1);
    if (field == "\\N") {
      images.columns[i].Add(Cell());
    } else if (!AddTextValue(images.layout->columns(i), postgres::UnescapeCopyField(field, storage),
                             images.columns[i])) {
      return false;
    }
  }
  return true;
}

}  // namespace dbe

#include "host/postgres/copy_rows.h"

#include "host/postgres/values.h"

namespace dbe {
namespace {

// The server writes only these escapes, and a backslash before itself.
std::string_view Unescaped(std::string_view field, std::string& storage) {
  if (field.find('\\') == std::string_view::npos) return field;
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kMeanings = "\b\f\n\r\t\v";
  storage.clear();
  for (size_t i = 0; i < field.size(); ++i) {
    const bool escaped = field[i] == '\\' && i + 1 < field.size();
    const size_t letter = escaped ? kLetters.find(field[++i]) : std::string_view::npos;
    storage += letter == std::string_view::npos ? field[i] : kMeanings[letter];
  }
  return storage;
}

}  // namespace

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
    } else if (!AddTextValue(images.layout->columns(i), Unescaped(field, storage), images.columns[i])) {
      return false;
    }
  }
  return true;
}

}  // namespace dbe

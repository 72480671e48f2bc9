#include "sql/copy_text.h"

#include <algorithm>

namespace dbe::postgres {
namespace {

constexpr std::string_view kLetters = "bfnrtv\\";
constexpr std::string_view kMeanings = "\b\f\n\r\t\v\\";

}  // namespace

void AppendCopyField(std::string_view text, std::string& out) {
  if (std::ranges::count_if(text, [](char c) { return static_cast<unsigned char>(c) <= '\r' || c == '\\'; }) == 0) {
    out += text;
    return;
  }
  for (const char c : text) {
    const size_t meaning = kMeanings.find(c);
    if (meaning != std::string_view::npos) out += '\\';
    out += meaning == std::string_view::npos ? c : kLetters[meaning];
  }
}

std::string_view UnescapeCopyField(std::string_view field, std::string& storage) {
  if (!field.contains('\\')) return field;
  storage.clear();
  for (size_t i = 0; i < field.size(); ++i) {
    const bool escaped = field[i] == '\\' && i + 1 < field.size();
    const size_t letter = escaped ? kLetters.find(field[++i]) : std::string_view::npos;
    storage += letter == std::string_view::npos ? field[i] : kMeanings[letter];
  }
  return storage;
}

}  // namespace dbe::postgres

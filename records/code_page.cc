#include "records/code_page.h"

#include <re2/re2.h>
#include <unicode/ucnv.h>

#include <algorithm>
#include <bit>

#include "audit/value_text.h"

namespace dbe {
namespace {

// It fails rather than substitutes.
icu::LocalUConverterPointer StrictConverter(const std::string& name) {
  UErrorCode error = U_ZERO_ERROR;
  icu::LocalUConverterPointer converter(ucnv_open(name.c_str(), &error));
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &error);
  return converter;
}

bool Convert(UConverter* from, std::string_view bytes, std::string& out) {
  const size_t start = out.size();
  out.resize(start + 3 * bytes.size() + 1);
  UErrorCode error = U_ZERO_ERROR;
  const int32_t size = ucnv_toAlgorithmic(UCNV_UTF8, from, &out[start], static_cast<int32_t>(out.size() - start),
                                          bytes.data(), static_cast<int32_t>(bytes.size()), &error);
  out.resize(start + (U_SUCCESS(error) ? size : 0));
  return U_SUCCESS(error);
}

}  // namespace

StatusOr<CodePage> CodePage::Open(const std::string& name) {
  int number = 37;
  const bool numbered = name.empty() || RE2::FullMatch(name, R"((?i)ebcdic)") ||
                        RE2::FullMatch(name, R"((?i)(?:cp|ibm|ccsid)?[-_ ]?(\d{2,5}))", &number);
  const icu::LocalUConverterPointer converter = StrictConverter(numbered ? fmt::format("cp{}", number) : name);
  CodePage page;
  page.is_utf8_ = converter.isValid() && ucnv_getType(converter.getAlias()) == UCNV_UTF8;
  if (!converter.isValid() || (ucnv_getMaxCharSize(converter.getAlias()) != 1 && !page.is_utf8_)) {
    return Invalid(
        "unknown encoding \"{}\"; there are cp037, cp273, cp500, cp1047, cp1140 to cp1148, ascii, utf-8, and other "
        "sets of one byte a character",
        name);
  }
  for (int byte = 0; byte < 256; ++byte) {
    std::string& text = page.utf8_[byte];
    Convert(converter.getAlias(), std::string(1, static_cast<char>(byte)), text);
    page.ascii_[byte] = text.size() == 1 ? text[0] : '\xff';
    if (text.size() == 1) page.ascii_bytes_[text[0]] = static_cast<char>(byte);
    if (text.size() > 1) page.bytes_[text] = static_cast<char>(byte);
    if (text == " ") page.blank_ = static_cast<uint8_t>(byte);
  }
  return page;
}

bool CodePage::AppendUtf8(std::string_view bytes, std::string& out) const {
  const size_t start = out.size();
  out += bytes;
  if (ToAscii(std::span(out).subspan(start))) return true;
  out.resize(start);
  if (is_utf8_) {
    out += bytes;
    return IsUtf8(bytes);
  }
  return std::ranges::all_of(bytes, [&](uint8_t byte) {
    out += utf8_[byte];
    return !utf8_[byte].empty();
  });
}

bool CodePage::AppendEncoded(std::string_view utf8, std::string& out) const {
  if (is_utf8_) return AppendUtf8(utf8, out);
  while (!utf8.empty()) {
    const size_t size = std::max(std::countl_one(static_cast<uint8_t>(utf8[0])), 1);
    const auto found = size == 1 ? bytes_.end() : bytes_.find(utf8.substr(0, size));
    const std::optional<char> byte = found != bytes_.end()   ? found->second
                                     : (utf8[0] & 0x80) == 0 ? ascii_bytes_[utf8[0]]
                                                             : std::nullopt;
    if (!byte) return false;
    out += *byte;
    utf8.remove_prefix(size);
  }
  return true;
}

bool AppendUtf16AsUtf8(std::string_view big_endian, std::string& out) {
  thread_local const icu::LocalUConverterPointer converter = StrictConverter("UTF-16BE");
  return Convert(converter.getAlias(), big_endian, out);
}

}  // namespace dbe

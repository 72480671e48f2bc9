#include "records/layout_text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "platform/text.h"

namespace dbe {

std::vector<std::string> LayoutText::Lines(std::string_view text) {
  constexpr size_t kTabStop = 8;
  const std::string plain = absl::StrReplaceAll(absl::StripPrefix(Absl(text), "\xEF\xBB\xBF"),
                                                {{"\r\n", "\n"}, {"\r", "\n"}, {"\x1a", ""}, {"\xC2\xA0", " "}});
  std::vector<std::string> lines(1);
  for (const char c : plain) {
    if (c == '\n') {
      lines.emplace_back();
    } else {
      lines.back().append(c == '\t' ? kTabStop - lines.back().size() % kTabStop : 1, c == '\t' ? ' ' : c);
    }
  }
  return lines;
}

void LayoutText::Add(std::string_view code, size_t line, size_t column) {
  pieces_.push_back({code_.size(), line, column});
  code_ += code;
}

void LayoutText::TrimEnd() {
  absl::StripTrailingAsciiWhitespace(&code_);
  while (!pieces_.empty() && pieces_.back().offset >= code_.size()) pieces_.pop_back();
}

LayoutText::Piece LayoutText::PieceAt(size_t offset) const {
  const auto after = std::ranges::upper_bound(pieces_, offset, {}, &Piece::offset);
  return after == pieces_.begin() ? Piece() : *std::prev(after);
}

std::string LayoutText::PlaceAt(size_t offset) const {
  const Piece piece = PieceAt(offset);
  return fmt::format("{}, line {}, column {}", file_, piece.line + 1, piece.column + offset - piece.offset + 1);
}

Status LayoutText::Unexpected(size_t offset) const {
  const std::string word = code_.substr(offset, std::min<size_t>(code_.find_first_of(" \n", offset) - offset, 40));
  return ErrorAt(offset, word.empty() ? "it ends too soon" : fmt::format("did not expect \"{}\"", absl::CEscape(word)));
}

const Syntax* Syntax::Find(std::string_view wanted) const {
  const auto found = std::ranges::find(children, wanted, &Syntax::kind);
  return found == children.end() ? nullptr : &*found;
}

int Syntax::Number() const {
  constexpr int kTooLarge = 100'000'000;
  return std::min(ParseNumber<int>(text).value_or(kTooLarge), kTooLarge);
}

std::string ColumnName(std::string_view item) {
  return absl::StrReplaceAll(Lower(item), {{"-", "_"}, {":", ""}, {"(", ""}, {")", ""}});
}

}  // namespace dbe

// A layout file's code without its margins and comments, which remembers where each character came from, and the
// tree that a grammar makes of it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "platform/status.h"

namespace dbe {

class LayoutText {
 public:
  explicit LayoutText(std::string file) : file_(std::move(file)) {}

  // Without line ends, a byte order mark or an end-of-file mark, and with tabs expanded.
  static std::vector<std::string> Lines(std::string_view text);

  // Both count from 0.
  void Add(std::string_view code, size_t line, size_t column);
  void TrimEnd();

  const std::string& code() const { return code_; }
  size_t LineAt(size_t offset) const { return PieceAt(offset).line; }
  std::string PlaceAt(size_t offset) const;
  Status ErrorAt(size_t offset, std::string_view problem) const { return Invalid("{}: {}", PlaceAt(offset), problem); }
  Status Unexpected(size_t offset) const;

 private:
  struct Piece {
    size_t offset = 0;
    size_t line = 0;
    size_t column = 0;
  };
  Piece PieceAt(size_t offset) const;

  std::string file_;
  std::string code_;
  std::vector<Piece> pieces_;
};

struct Syntax {
  std::string_view kind;
  std::string_view text;  // A view of the code.
  size_t offset = 0;
  std::vector<Syntax> children;

  // The first child of that kind, or null.
  const Syntax* Find(std::string_view wanted) const;
  // For digits. A number too large for any use gives one that is.
  int Number() const;
};

// Lower case, with _ for -.
std::string ColumnName(std::string_view item);

}  // namespace dbe

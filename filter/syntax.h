// A SELECT statement as written, before it meets a layout.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/status.h"

namespace dbe {

struct Name {
  std::string text;
  bool quoted = false;

  // A quoted name matches exactly, another in any letter case.
  bool Matches(const std::string& actual) const;
};

struct Expression {
  enum class Kind {
    kColumn,   // name
    kNumber,   // text
    kString,   // text
    kBoolean,  // text: "true" or "false"
    kNull,
    kOperator,  // text, with one or two operands
    kAnd,
    kOr,
    kNot,
    kIsNull,
    kIn,      // The first operand against the others.
    kLike,    // A value and a pattern; text is the escape character.
    kOrElse,  // The first operand that is not null.
    kCast,    // text: the type as PostgreSQL names it inside; further operands are its modifiers.
    kCall,    // text: the function.
    kLookup,  // text: its number among the SELECT's lookups.
  };

  Kind kind = Kind::kNull;
  int offset = 0;  // In the statement's text.
  std::string text;
  Name name;
  std::vector<Expression> operands;
};

struct SelectItem {
  Expression expression;
  std::string alias;
};

struct Select;

// column IN (SELECT column FROM table WHERE ...).
struct Lookup {
  Expression probe;
  Expression value;
  std::shared_ptr<const Select> inner;  // With * for its columns.
};

struct Select {
  std::string text;
  std::string normal_form;  // The same for statements that differ only in spacing, comments or unquoted letter case.
  std::optional<Name> schema;
  Name table;
  int table_offset = 0;
  std::vector<SelectItem> columns;  // Empty for *.
  std::optional<Expression> where;
  std::vector<Lookup> lookups;
  bool hashes = false;
  StatusOr<std::string> mask_key = Invalid("hash() needs `mask_key` to be set for this source");

  // Another key makes it another filter.
  void SetMaskKey(StatusOr<std::string> key);

  // kInvalidArgument with the line of `text` that holds `offset`, and a mark under the place.
  Status ErrorAt(int offset, std::string_view problem) const;
};

// Accepts `SELECT columns FROM table [WHERE ...]` as docs/filters.md describes it.
StatusOr<Select> ParseSelect(const std::string& text);

}  // namespace dbe

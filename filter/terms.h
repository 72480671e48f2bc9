// Typed expressions that compute a whole column at a time. The binder picks them; here types already fit.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audit/batch.h"

namespace dbe {

class Term {
 public:
  explicit Term(pb::ColumnType type) : type_(type) {}
  virtual ~Term() = default;

  // A cell for each image: null, or a value of type(). Valid until the next call or until `images` changes.
  virtual const Column& Evaluate(const Images& images) = 0;
  pb::ColumnType type() const { return type_; }

 private:
  pb::ColumnType type_;
};

using TermPtr = std::unique_ptr<Term>;

constexpr bool IsIntegerType(pb::ColumnType type) {
  return type >= pb::COLUMN_TYPE_INT16 && type <= pb::COLUMN_TYPE_INT64;
}
constexpr bool IsFloatType(pb::ColumnType type) {
  return type == pb::COLUMN_TYPE_FLOAT32 || type == pb::COLUMN_TYPE_FLOAT64;
}
// In this range, each type converts to all after it.
constexpr bool IsNumberType(pb::ColumnType type) {
  return type >= pb::COLUMN_TYPE_INT16 && type <= pb::COLUMN_TYPE_FLOAT64;
}
bool FitsInteger(pb::ColumnType type, int64_t value);

enum class Comparison { kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual };

// A cell that is not of `type` reads as null. With COLUMN_TYPE_ANY, every cell reads as it is.
TermPtr ColumnTerm(uint32_t column, pb::ColumnType type);
TermPtr ConstantTerm(const Cell& value, pb::ColumnType type);
// To a wider number type, from a date to a timestamp, or from padded text to text.
TermPtr WidenTerm(TermPtr operand, pb::ColumnType type);

struct CastType {
  pb::ColumnType type = pb::COLUMN_TYPE_TEXT;
  std::optional<int> size;  // A decimal's precision, or the most characters of a text.
  int scale = 0;
};
// A value that does not convert gives null.
TermPtr CastTerm(TermPtr operand, CastType to);
// Both take text.
TermPtr HashTerm(TermPtr operand, std::string key);
TermPtr LastTerm(TermPtr operand, size_t characters);

// The operands have one type.
TermPtr CompareTerm(Comparison comparison, TermPtr left, TermPtr right);
// `symbol` is one of + - * / % & | #, or < and > for the shifts. The result has the type of `left`.
TermPtr ArithmeticTerm(char symbol, TermPtr left, TermPtr right);
// For types whose equal values are equal cells: not decimals, floats or padded text.
TermPtr InSetTerm(TermPtr operand, const Column& members);
StatusOr<TermPtr> LikeTerm(TermPtr operand, std::string_view pattern, std::string_view escape);

TermPtr IsNullTerm(TermPtr operand);
TermPtr NotTerm(TermPtr operand);
TermPtr AndTerm(std::vector<TermPtr> operands);
TermPtr OrTerm(std::vector<TermPtr> operands);
// For truth values: `second` where `first` is null.
TermPtr OrElseTerm(TermPtr first, TermPtr second);

}  // namespace dbe

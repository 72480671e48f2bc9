// Terms that read, convert and compute values.
#include <algorithm>
#include <cmath>

#include "audit/value_text.h"
#include "filter/decimal.h"
#include "filter/kernel.h"
#include "platform/text.h"

namespace dbe {
namespace {

bool IsDecimal(Tag tag) { return tag == Tag::kInteger || tag == Tag::kLongDecimal || IsShortDecimal(tag); }

// SQLite holds truth values as integers and decimals as floats.
void AddAsType(const Cell& cell, pb::ColumnType type, Column& out) {
  if (type == pb::COLUMN_TYPE_DECIMAL && IsFloat(cell.tag)) {
    out.Add(DecimalCell(PlainDecimal(ToText(cell)).value_or("NaN")));
  } else if (type == pb::COLUMN_TYPE_BOOLEAN && cell.tag == Tag::kInteger && (cell.word == 0 || cell.word == 1)) {
    out.AddWord(Tag::kBoolean, cell.word);
  } else {
    out.Add(cell.tag == TagOf(type) || (type == pb::COLUMN_TYPE_DECIMAL && IsDecimal(cell.tag)) ? cell : Cell());
  }
}

template <typename Float>
MaybeWord ToFloat(const Cell& cell) {
  std::optional<Float> value;
  if (IsFloat(cell.tag)) {
    value = static_cast<Float>(cell.real());
  } else if (cell.tag == Tag::kInteger) {
    value = static_cast<Float>(cell.word);
  } else {
    value = ParseNumber<Float>(ToText(cell));
  }
  return value ? MaybeWord(std::bit_cast<int64_t>(static_cast<double>(*value))) : MaybeWord();
}

int64_t DateToTimestamp(int64_t days) {
  if (days == kInfinity || days == kMinusInfinity) return days;
  int64_t micros = 0;
  // A date beyond all timestamps still sorts before infinity.
  return __builtin_mul_overflow(days, kMicrosPerDay, &micros) ? kInfinity - 1 : micros;
}

TermPtr TrimBlanks(TermPtr operand) {
  return MakeTerm(pb::COLUMN_TYPE_TEXT,
                  [operand = std::move(operand)](const Images& images, Column& result) -> const Column& {
                    result = operand->Evaluate(images);
                    for (size_t row = 0; row < result.size(); ++row) {
                      const std::string_view text = result.BytesAt(row);
                      result.words[row] -= static_cast<int64_t>(text.size() - (text.find_last_not_of(' ') + 1));
                    }
                    return result;
                  });
}

[[gnu::always_inline]] inline MaybeWord IntegerResult(char symbol, pb::ColumnType type, int64_t a, int64_t b) {
  int64_t result = 0;
  const bool wide = type == pb::COLUMN_TYPE_INT64;
  switch (symbol) {
    case '+':
      return __builtin_add_overflow(a, b, &result) ? MaybeWord() : result;
    case '-':
      return __builtin_sub_overflow(a, b, &result) ? MaybeWord() : result;
    case '*':
      return __builtin_mul_overflow(a, b, &result) ? MaybeWord() : result;
    case '/':
      return b == 0 || (a == INT64_MIN && b == -1) ? MaybeWord() : a / b;
    case '%':
      return b == 0 ? MaybeWord() : b == -1 ? 0 : a % b;
    case '>':
      return a >> (b & (wide ? 63 : 31));
    default:  // A left shift drops bits rather than overflow.
      result = static_cast<int64_t>(static_cast<uint64_t>(a) << (b & (wide ? 63 : 31)));
      return wide                            ? result
             : type == pb::COLUMN_TYPE_INT32 ? static_cast<int32_t>(result)
                                             : static_cast<int16_t>(result);
  }
}

template <typename Float>
MaybeWord FloatResult(char symbol, const Cell& left, const Cell& right) {
  const auto a = static_cast<Float>(left.real());
  const auto b = static_cast<Float>(right.real());
  if (symbol == '/' && b == 0 && !std::isnan(a)) return {};
  const Float result = symbol == '+' ? a + b : symbol == '-' ? a - b : symbol == '*' ? a * b : a / b;
  const bool overflow = std::isinf(result) && !std::isinf(a) && !std::isinf(b);
  const bool underflow = result == 0 && a != 0 && ((symbol == '*' && b != 0) || (symbol == '/' && !std::isinf(b)));
  return overflow || underflow ? MaybeWord() : std::bit_cast<int64_t>(static_cast<double>(result));
}

TermPtr DecimalArithmetic(char symbol, TermPtr left, TermPtr right) {
  return MakeTerm(pb::COLUMN_TYPE_DECIMAL,
                  [symbol, left = std::move(left), right = std::move(right)](const Images& images,
                                                                             Column& result) -> const Column& {
                    const Column& a = left->Evaluate(images);
                    const Column& b = right->Evaluate(images);
                    result.Clear();
                    for (size_t row = 0; row < images.rows; ++row) {
                      if (a.tags[row] == Tag::kNull || b.tags[row] == Tag::kNull) {
                        result.Add(Cell());
                      } else {
                        AddDecimalResult(symbol, a.At(row), b.At(row), result);
                      }
                    }
                    return result;
                  });
}

}  // namespace

bool FitsInteger(pb::ColumnType type, int64_t value) {
  return type == pb::COLUMN_TYPE_INT16   ? std::in_range<int16_t>(value)
         : type == pb::COLUMN_TYPE_INT32 ? std::in_range<int32_t>(value)
                                         : true;
}

TermPtr ColumnTerm(uint32_t column, pb::ColumnType type) {
  return MakeTerm(type, [column, type](const Images& images, Column& result) -> const Column& {
    const Column& stored = images.columns[column];
    const Tag expected = TagOf(type);
    const bool decimal = type == pb::COLUMN_TYPE_DECIMAL;
    size_t strays = 0;
    for (const Tag tag : stored.tags)
      strays += tag != Tag::kNull && (decimal ? !IsDecimal(tag) : tag != expected) ? 1 : 0;
    if (strays == 0 || type == pb::COLUMN_TYPE_ANY) return stored;
    result.Clear();
    for (size_t row = 0; row < stored.size(); ++row) AddAsType(stored.At(row), type, result);
    return result;
  });
}

TermPtr ConstantTerm(const Cell& value, pb::ColumnType type) {
  Column one;
  one.Add(value);
  return MakeTerm(type, [one = std::move(one)](const Images& images, Column& result) -> const Column& {
    if (result.size() == 0) result.bytes = one.bytes;
    result.tags.resize(images.rows, one.tags[0]);
    result.words.resize(images.rows, one.words[0]);
    return result;
  });
}

TermPtr WidenTerm(TermPtr operand, pb::ColumnType type) {
  const pb::ColumnType from = operand->type();
  if (from == type) return operand;
  if (from == pb::COLUMN_TYPE_PADDED_TEXT) return TrimBlanks(std::move(operand));
  if (from == pb::COLUMN_TYPE_DATE) {
    return UnaryTerm(type, std::move(operand),
                     [](const Column& in, size_t row) { return DateToTimestamp(in.words[row]); });
  }
  if (IsFloatType(type)) {
    const auto convert = type == pb::COLUMN_TYPE_FLOAT32 ? &ToFloat<float> : &ToFloat<double>;
    return UnaryTerm(type, std::move(operand), [convert](const Column& in, size_t row) { return convert(in.At(row)); });
  }
  return MakeTerm(type, [operand = std::move(operand)](const Images& images, Column&) -> const Column& {
    return operand->Evaluate(images);
  });
}

TermPtr ArithmeticTerm(char symbol, TermPtr left, TermPtr right) {
  const pb::ColumnType type = left->type();
  if (type == pb::COLUMN_TYPE_DECIMAL) return DecimalArithmetic(symbol, std::move(left), std::move(right));
  if (symbol == '&') return WordwiseTerm(type, std::move(left), std::move(right), std::bit_and());
  if (symbol == '|') return WordwiseTerm(type, std::move(left), std::move(right), std::bit_or());
  if (symbol == '#') return WordwiseTerm(type, std::move(left), std::move(right), std::bit_xor());
  if (IsFloatType(type)) {
    const auto compute = type == pb::COLUMN_TYPE_FLOAT32 ? &FloatResult<float> : &FloatResult<double>;
    return BinaryTerm(type, std::move(left), std::move(right), [=](const Column& a, const Column& b, size_t row) {
      return compute(symbol, a.At(row), b.At(row));
    });
  }
  return BinaryTerm(type, std::move(left), std::move(right), [=](const Column& a, const Column& b, size_t row) {
    const MaybeWord result = IntegerResult(symbol, type, a.words[row], b.words[row]);
    return FitsInteger(type, result.word) ? result : MaybeWord();
  });
}

}  // namespace dbe

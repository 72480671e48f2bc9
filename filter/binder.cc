// Gives expressions their types as PostgreSQL does. Quoted constants and NULL have none of their own and take the
// other operand's, and so do SQLite columns of no fixed type.
#include "filter/binder.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "filter/column_list.h"
#include "filter/literal.h"
#include "platform/text.h"

namespace dbe {
namespace {

using Kind = Expression::Kind;
using Type = pb::ColumnType;

constexpr Type kUntyped = pb::COLUMN_TYPE_ANY;
constexpr std::array<std::string_view, 6> kComparisonSymbols = {"=", "<>", "<", "<=", ">", ">="};

bool IsInstant(Type type) {
  return type == pb::COLUMN_TYPE_DATE || type == pb::COLUMN_TYPE_TIMESTAMP || type == pb::COLUMN_TYPE_TIMESTAMP_TZ;
}

bool IsText(Type type) { return type == pb::COLUMN_TYPE_TEXT || type == pb::COLUMN_TYPE_PADDED_TEXT; }

std::string SqlName(Type type) {
  constexpr std::array kNumbers = {"smallint", "integer", "bigint", "numeric", "real", "double precision"};
  if (IsNumberType(type)) return kNumbers.at(type - pb::COLUMN_TYPE_INT16);
  return type == pb::COLUMN_TYPE_OTHER ? "a type that travels as text" : TypeName(type);
}

bool IsLiteral(const Expression& expression) {
  return expression.kind >= Kind::kNumber && expression.kind <= Kind::kNull;
}

// An expression with its term, which is null while it waits for a type.
struct Operand {
  const Expression* expression = nullptr;
  TermPtr term;

  Type type() const { return term ? term->type() : kUntyped; }
  bool untyped_column() const { return !term && expression->kind == Kind::kColumn; }
};

class Binder {
 public:
  Binder(const Select& select, const Layout& layout) : select_(select), layout_(layout) {
    for (const pb::Column& column : layout.columns()) names_.push_back(column.name());
  }

  StatusOr<BoundSelect> Run() {
    BoundSelect bound;
    DBE_TRY(BindColumnList(
        select_, layout_, [&](const Expression& column) { return Find(column); },
        [&](const Expression& expression) { return Value(expression); }, bound));
    bound.computed_from = std::exchange(read_, {});
    if (select_.where) {
      DBE_ASSIGN(bound.condition, Truth(*select_.where));
    }
    for (const Lookup& lookup : select_.lookups) {
      DBE_ASSIGN(bound.probes.emplace_back(), Find(lookup.probe));
      read_.push_back(bound.probes.back());
    }
    std::ranges::sort(read_);
    bound.condition_columns.assign(read_.begin(), std::ranges::unique(read_).begin());
    return bound;
  }

  StatusOr<uint32_t> Find(const Expression& column) const {
    if (const std::optional<size_t> found = Choose(column.name, names_)) return static_cast<uint32_t>(*found);
    const bool several =
        std::ranges::any_of(names_, [&](const std::string& name) { return column.name.Matches(name); });
    return select_.ErrorAt(
        column.offset,
        several ? fmt::format("several columns match {}; put the exact name in double quotes", column.name.text)
                : fmt::format("{} has no column {} (it has {})", layout_.dataset(), column.name.text,
                              absl::StrJoin(names_, ", ")));
  }

 private:
  // In its own type, or as text if it has none.
  StatusOr<TermPtr> Value(const Expression& expression) {
    DBE_ASSIGN(Operand operand, Prepare(expression));
    return As(operand, operand.term ? operand.type() : pb::COLUMN_TYPE_TEXT);
  }

  StatusOr<TermPtr> CastTo(const Expression& expression, CastType to) {
    DBE_ASSIGN(Operand operand, Prepare(expression));
    // A stored cell converts from whatever it is.
    if (expression.kind == Kind::kColumn && operand.type() != pb::COLUMN_TYPE_PADDED_TEXT)
      return CastTerm(ColumnTerm(*Find(expression), kUntyped), to);
    DBE_ASSIGN(TermPtr term, As(operand, !operand.term            ? to.type
                                         : IsText(operand.type()) ? pb::COLUMN_TYPE_TEXT
                                                                  : operand.type()));
    return CastTerm(std::move(term), to);
  }

  StatusOr<std::vector<int>> Counts(const Expression& expression) const {
    std::vector<int> counts;
    for (const Expression& operand : std::span(expression.operands).subspan(1)) {
      const std::optional<uint16_t> count =
          operand.kind == Kind::kNumber ? ParseNumber<uint16_t>(operand.text) : std::nullopt;
      if (!count) return select_.ErrorAt(operand.offset, "expected a whole number from 0 to 65535");
      counts.push_back(*count);
    }
    return counts;
  }

  StatusOr<TermPtr> Cast(const Expression& expression) {
    DBE_ASSIGN(const std::vector<int> sizes, Counts(expression));
    const std::optional<Type> type = CastTarget(expression.text);
    if (!type || sizes.size() > (type == pb::COLUMN_TYPE_DECIMAL ? 2 : expression.text == "varchar" ? 1 : 0)) {
      return select_.ErrorAt(expression.offset, "a cast to this type is not supported in a filter");
    }
    return CastTo(expression.operands[0],
                  {*type, sizes.empty() ? std::nullopt : std::optional(sizes[0]), sizes.size() > 1 ? sizes[1] : 0});
  }

  StatusOr<TermPtr> Call(const Expression& expression) {
    const bool hash = expression.text == "hash";
    if (expression.operands.size() != (hash ? 1 : 2)) {
      return select_.ErrorAt(expression.offset, hash ? "expected hash(column); its key is the setting `mask_key`"
                                                     : "expected last(column, characters)");
    }
    DBE_ASSIGN(const std::vector<int> counts, Counts(expression));
    DBE_ASSIGN(TermPtr text, CastTo(expression.operands[0], {}));
    if (!hash) return LastTerm(std::move(text), counts[0]);
    if (!select_.mask_key.ok()) return select_.ErrorAt(expression.offset, Message(select_.mask_key.status()));
    return HashTerm(std::move(text), *select_.mask_key);
  }

  Status AddConstant(const Expression& literal, Type type, Column& out) const {
    if (literal.kind == Kind::kNull) {
      out.Add(Cell());
    } else if (!AddLiteral(literal.text, type, out)) {
      return select_.ErrorAt(literal.offset, fmt::format("this is not a valid {}", SqlName(type)));
    }
    return Ok();
  }

  StatusOr<TermPtr> Constant(const Expression& literal, Type type) const {
    Column value;
    DBE_TRY(AddConstant(literal, type, value));
    return ConstantTerm(value.At(0), type);
  }

  // The operand as `type`, to which its own type must convert.
  StatusOr<TermPtr> As(Operand& operand, Type type) const {
    if (operand.untyped_column()) return ColumnTerm(*Find(*operand.expression), type);
    if (!operand.term || (operand.expression->kind == Kind::kNumber && IsFloatType(type))) {
      return Constant(*operand.expression, type);
    }
    return WidenTerm(std::move(operand.term), type);
  }

  StatusOr<TermPtr> Truth(const Expression& expression) {
    DBE_ASSIGN(Operand operand, Prepare(expression));
    if (operand.term && operand.type() != pb::COLUMN_TYPE_BOOLEAN) {
      return select_.ErrorAt(expression.offset, fmt::format("expected a condition, not {}", SqlName(operand.type())));
    }
    return As(operand, pb::COLUMN_TYPE_BOOLEAN);
  }

  StatusOr<Operand> Prepare(const Expression& expression) {
    Operand operand = {&expression, nullptr};
    if (expression.kind == Kind::kColumn) {
      DBE_ASSIGN(const uint32_t column, Find(expression));
      read_.push_back(column);
      const Type type = layout_.columns(static_cast<int>(column)).type();
      if (type != kUntyped) operand.term = ColumnTerm(column, type);
    } else if (expression.kind != Kind::kString && expression.kind != Kind::kNull) {
      DBE_ASSIGN(operand.term, Compute(expression));
    }
    return operand;
  }

  // The type in which two operands meet; empty if they cannot.
  static std::optional<Type> CommonType(const Operand& left, const Operand& right) {
    const Type a = left.type();
    const Type b = right.type();
    if (a == kUntyped || b == kUntyped) {
      const Type known = a == kUntyped ? b : a;
      if (IsNumberType(known) && (left.untyped_column() || right.untyped_column())) {
        return IsFloatType(known) ? pb::COLUMN_TYPE_FLOAT64 : pb::COLUMN_TYPE_DECIMAL;
      }
      return known == kUntyped ? pb::COLUMN_TYPE_TEXT : known;
    }
    if (a == b) return a;
    if (IsNumberType(a) && IsNumberType(b))
      return IsFloatType(std::max(a, b)) ? pb::COLUMN_TYPE_FLOAT64 : std::max(a, b);
    if (IsInstant(a) && IsInstant(b)) return std::max(a, b);
    return IsText(a) && IsText(b) ? std::optional(pb::COLUMN_TYPE_TEXT) : std::nullopt;
  }

  Status Mismatch(const Expression& at, std::string_view symbol, const Operand& left, const Operand& right) const {
    const auto name = [](const Operand& operand) { return operand.term ? SqlName(operand.type()) : "text"; };
    return select_.ErrorAt(at.offset, fmt::format("{} does not apply to {} and {}", symbol, name(left), name(right)));
  }

  StatusOr<TermPtr> CompareAs(Type type, Comparison comparison, Operand& left, Operand& right) const {
    DBE_ASSIGN(TermPtr a, As(left, type));
    DBE_ASSIGN(TermPtr b, As(right, type));
    const Type plain = type == pb::COLUMN_TYPE_PADDED_TEXT ? pb::COLUMN_TYPE_TEXT : type;
    return CompareTerm(comparison, WidenTerm(std::move(a), plain), WidenTerm(std::move(b), plain));
  }

  // Beside CHAR, PostgreSQL compares VARCHAR as CHAR.
  void PadIfVarchar(Operand& operand, const Operand& other) const {
    if (other.type() != pb::COLUMN_TYPE_PADDED_TEXT || operand.expression->kind != Kind::kColumn) return;
    const uint32_t column = *Find(*operand.expression);
    if (layout_.columns(static_cast<int>(column)).declared_type().starts_with("character varying")) {
      operand.term = ColumnTerm(column, pb::COLUMN_TYPE_PADDED_TEXT);
    }
  }

  StatusOr<TermPtr> Compare(const Expression& at, Comparison comparison, Operand left, Operand right) const {
    if (left.untyped_column() && right.untyped_column()) {
      DBE_ASSIGN(TermPtr as_numbers, CompareAs(pb::COLUMN_TYPE_DECIMAL, comparison, left, right));
      DBE_ASSIGN(TermPtr as_text, CompareAs(pb::COLUMN_TYPE_TEXT, comparison, left, right));
      return OrElseTerm(std::move(as_numbers), std::move(as_text));
    }
    PadIfVarchar(left, right);
    PadIfVarchar(right, left);
    const std::optional<Type> type = CommonType(left, right);
    if (!type || type == pb::COLUMN_TYPE_OTHER ||
        (type == pb::COLUMN_TYPE_ENUM && comparison > Comparison::kNotEqual)) {
      return Mismatch(at, kComparisonSymbols.at(static_cast<size_t>(comparison)), left, right);
    }
    return CompareAs(*type, comparison, left, right);
  }

  StatusOr<TermPtr> Arithmetic(const Expression& at, Operand left, Operand right) const {
    const std::string& symbol = at.text;
    const bool shift = symbol == "<<" || symbol == ">>";
    const bool bits = shift || symbol == "&" || symbol == "|" || symbol == "#";
    if (!bits && (symbol.size() != 1 || symbol.find_first_of("+-*/%") != 0)) {
      return select_.ErrorAt(at.offset, fmt::format("the operator {} is not supported in a filter", symbol));
    }
    for (Operand* operand : {&left, &right}) {
      if (!operand->untyped_column()) continue;
      DBE_ASSIGN(operand->term, As(*operand, bits ? pb::COLUMN_TYPE_INT64 : pb::COLUMN_TYPE_DECIMAL));
    }
    const std::optional<Type> type = CommonType(left, right);
    if (!type || !IsNumberType(*type) || (bits && !IsIntegerType(*type)) || (symbol == "%" && IsFloatType(*type))) {
      return Mismatch(at, symbol, left, right);
    }
    DBE_ASSIGN(TermPtr a, As(left, shift && left.term ? left.type() : *type));
    DBE_ASSIGN(TermPtr b, As(right, *type));
    return ArithmeticTerm(symbol[0], std::move(a), std::move(b));
  }

  StatusOr<TermPtr> Prefix(const Expression& at, Operand operand) const {
    if (operand.untyped_column()) {
      DBE_ASSIGN(operand.term, As(operand, at.text == "~" ? pb::COLUMN_TYPE_INT64 : pb::COLUMN_TYPE_DECIMAL));
    }
    const Type type = operand.type();
    if (!(at.text == "~" ? IsIntegerType(type) : (at.text == "-" || at.text == "+") && IsNumberType(type))) {
      return select_.ErrorAt(at.offset, fmt::format("{} does not apply to {}", at.text, SqlName(type)));
    }
    if (at.text == "+") return std::move(operand.term);
    Column minus_one;
    AddLiteral("-1", type, minus_one);
    return ArithmeticTerm(at.text == "~" ? '#' : '*', std::move(operand.term), ConstantTerm(minus_one.At(0), type));
  }

  StatusOr<TermPtr> Operator(const Expression& expression) {
    DBE_ASSIGN(Operand left, Prepare(expression.operands[0]));
    if (expression.operands.size() == 1) return Prefix(expression, std::move(left));
    DBE_ASSIGN(Operand right, Prepare(expression.operands[1]));
    const auto* symbol = std::ranges::find(kComparisonSymbols, expression.text);
    if (symbol == kComparisonSymbols.end()) return Arithmetic(expression, std::move(left), std::move(right));
    return Compare(expression, static_cast<Comparison>(symbol - kComparisonSymbols.begin()), std::move(left),
                   std::move(right));
  }

  // The type that all constants of an IN list take, if they can take one. For a REAL operand that is REAL, although
  // each comparison alone would be made in double precision.
  static std::optional<Type> ListType(Type type, const std::vector<const Expression*>& constants) {
    if (constants.size() < 2 || type == kUntyped || type == pb::COLUMN_TYPE_OTHER) return std::nullopt;
    for (const Expression* constant : constants) {
      if (constant->kind == Kind::kBoolean || (constant->kind == Kind::kNumber && !IsNumberType(type)))
        return std::nullopt;
      if (constant->kind == Kind::kNumber) type = std::max(type, TypeOfNumber(constant->text));
    }
    return type;
  }

  StatusOr<TermPtr> In(const Expression& expression) {
    const Expression& tested = expression.operands[0];
    std::vector<const Expression*> constants;
    for (const Expression& item : std::span(expression.operands).subspan(1)) {
      if (IsLiteral(item)) constants.push_back(&item);
    }
    DBE_ASSIGN(Operand first, Prepare(tested));
    const std::optional<Type> type = ListType(first.type(), constants);
    const bool by_set =
        type && !IsFloatType(*type) && type != pb::COLUMN_TYPE_DECIMAL && type != pb::COLUMN_TYPE_PADDED_TEXT;
    std::vector<TermPtr> alternatives;
    if (by_set) {
      Column members;
      for (const Expression* constant : constants) DBE_TRY(AddConstant(*constant, *type, members));
      alternatives.push_back(InSetTerm(std::move(first.term), members));
    }
    for (const Expression& item : std::span(expression.operands).subspan(1)) {
      if (by_set && IsLiteral(item)) continue;
      if (++repeats_ > kMaxRepeats) return select_.ErrorAt(expression.offset, "the condition is too large");
      DBE_ASSIGN(Operand left, Prepare(tested));
      DBE_ASSIGN(Operand right, Prepare(item));
      DBE_ASSIGN(alternatives.emplace_back(),
                 type && IsLiteral(item) ? CompareAs(*type, Comparison::kEqual, left, right)
                                         : Compare(item, Comparison::kEqual, std::move(left), std::move(right)));
    }
    return OrTerm(std::move(alternatives));
  }

  StatusOr<TermPtr> Like(const Expression& expression) {
    DBE_ASSIGN(Operand operand, Prepare(expression.operands[0]));
    const Expression& pattern = expression.operands[1];
    if (operand.term && !IsText(operand.type())) {
      return select_.ErrorAt(expression.offset, fmt::format("LIKE does not apply to {}", SqlName(operand.type())));
    }
    if (pattern.kind == Kind::kNull) return Constant(pattern, pb::COLUMN_TYPE_BOOLEAN);
    if (pattern.kind != Kind::kString) return select_.ErrorAt(pattern.offset, "LIKE takes a pattern in quotes");
    DBE_ASSIGN(TermPtr text, As(operand, operand.term ? operand.type() : pb::COLUMN_TYPE_TEXT));
    StatusOr<TermPtr> like = LikeTerm(std::move(text), pattern.text, expression.text);
    if (!like.ok()) return select_.ErrorAt(pattern.offset, Message(like.status()));
    return like;
  }

  StatusOr<TermPtr> IsNull(const Expression& tested) {
    DBE_ASSIGN(TermPtr term, Value(tested));
    // A cell of the wrong type is still not null.
    return IsNullTerm(tested.kind == Kind::kColumn ? ColumnTerm(*Find(tested), kUntyped) : std::move(term));
  }

  StatusOr<TermPtr> Logic(const Expression& expression) {
    std::vector<TermPtr> operands;
    for (const Expression& operand : expression.operands) {
      DBE_ASSIGN(operands.emplace_back(), Truth(operand));
    }
    if (expression.kind == Kind::kNot) return NotTerm(std::move(operands[0]));
    if (expression.kind == Kind::kOrElse) return OrElseTerm(std::move(operands[0]), std::move(operands[1]));
    return expression.kind == Kind::kAnd ? AndTerm(std::move(operands)) : OrTerm(std::move(operands));
  }

  StatusOr<TermPtr> Compute(const Expression& expression) {
    switch (expression.kind) {
      case Kind::kNumber:
        return Constant(expression, TypeOfNumber(expression.text));
      case Kind::kBoolean:
        return Constant(expression, pb::COLUMN_TYPE_BOOLEAN);
      case Kind::kOperator:
        return Operator(expression);
      case Kind::kIn:
        return In(expression);
      case Kind::kLike:
        return Like(expression);
      case Kind::kCast:
        return Cast(expression);
      case Kind::kCall:
        return Call(expression);
      case Kind::kLookup:
        return ColumnTerm(layout_.columns_size() + std::stoi(expression.text), pb::COLUMN_TYPE_BOOLEAN);
      case Kind::kIsNull:
        return IsNull(expression.operands[0]);
      default:
        return Logic(expression);
    }
  }

  // IN binds its operand again for each item that is not looked up in a set.
  static constexpr size_t kMaxRepeats = 2000;

  const Select& select_;
  const Layout& layout_;
  std::vector<std::string> names_;
  std::vector<uint32_t> read_;
  size_t repeats_ = 0;
};

}  // namespace

StatusOr<BoundSelect> Bind(const Select& select, const Layout& layout) { return Binder(select, layout).Run(); }

StatusOr<uint32_t> ColumnIndex(const Select& select, const Layout& layout, const Expression& column) {
  return Binder(select, layout).Find(column);
}

std::optional<size_t> Choose(const Name& name, const std::vector<std::string>& candidates) {
  std::vector<size_t> matches;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (!name.quoted && candidates[i] == Lower(name.text)) return i;
    if (name.Matches(candidates[i])) matches.push_back(i);
  }
  return matches.size() == 1 ? std::optional(matches[0]) : std::nullopt;
}

}  // namespace dbe

// Terms that give true, false or null.
#include <absl/container/flat_hash_set.h>
#include <re2/re2.h>

#include <array>
#include <cmath>

#include "filter/decimal.h"
#include "filter/kernel.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr pb::ColumnType kTruth = pb::COLUMN_TYPE_BOOLEAN;

// NaN equals itself and is greater than all else.
std::strong_ordering CompareFloats(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) <=> std::isnan(b);
  return (a > b) <=> (a < b);
}

template <typename Order>
TermPtr Ordered(Comparison comparison, TermPtr left, TermPtr right, Order order) {
  // For each Comparison, whether it holds for less, equal and greater, lowest bit first.
  constexpr std::array kOutcomes = {0b010, 0b101, 0b001, 0b011, 0b100, 0b110};
  const int outcomes = kOutcomes.at(static_cast<size_t>(comparison));
  return BinaryTerm(kTruth, std::move(left), std::move(right), [=](const Column& a, const Column& b, size_t row) {
    const std::strong_ordering found = order(a, b, row);
    return (outcomes >> (int{std::is_gteq(found)} + int{std::is_gt(found)})) & 1;
  });
}

// Any operand equal to `decisive` settles a row; otherwise any null makes it null.
TermPtr Connective(int64_t decisive, std::vector<TermPtr> operands) {
  return MakeTerm(
      kTruth, [decisive, operands = std::move(operands)](const Images& images, Column& result) -> const Column& {
        result.tags.assign(images.rows, Tag::kBoolean);
        result.words.assign(images.rows, 1 - decisive);
        for (const TermPtr& operand : operands) {
          const Column& in = operand->Evaluate(images);
          const std::span in_tags(in.tags);
          const std::span in_words(in.words);
          const std::span tags(result.tags);
          const std::span words(result.words);
          const int64_t decided = decisive;  // Locals, since a store to a tag could change anything else.
          for (size_t row = 0; row < tags.size(); ++row) {
            const bool settled = (words[row] == decided) | ((in_tags[row] != Tag::kNull) & (in_words[row] == decided));
            words[row] = decided ^ int64_t{!settled};
            tags[row] = std::max(static_cast<Tag>(int{settled} * static_cast<int>(Tag::kBoolean)),
                                 std::min(tags[row], in_tags[row]));
          }
        }
        return result;
      });
}

template <typename Member, typename Read>
TermPtr InSet(TermPtr operand, const Column& members, Read read) {
  absl::flat_hash_set<Member> set;
  MaybeWord otherwise = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    if (members.tags[i] == Tag::kNull) {
      otherwise = {};
    } else {
      set.emplace(read(members, i));
    }
  }
  return UnaryTerm(kTruth, std::move(operand), [set = std::move(set), otherwise, read](const Column& in, size_t row) {
    return set.contains(read(in, row)) ? MaybeWord(1) : otherwise;
  });
}

}  // namespace

TermPtr CompareTerm(Comparison comparison, TermPtr left, TermPtr right) {
  const pb::ColumnType type = left->type();
  const auto by = [&](auto order) { return Ordered(comparison, std::move(left), std::move(right), order); };
  if (type == pb::COLUMN_TYPE_DECIMAL) {
    return by([](const Column& a, const Column& b, size_t row) {
      if (a.tags[row] == b.tags[row] && !HasBytes(a.tags[row])) return a.words[row] <=> b.words[row];
      return CompareDecimals(a.At(row), b.At(row));
    });
  }
  if (IsFloatType(type)) {
    return by(
        [](const Column& a, const Column& b, size_t row) { return CompareFloats(a.At(row).real(), b.At(row).real()); });
  }
  if (HasBytes(TagOf(type))) {
    return by(
        [](const Column& a, const Column& b, size_t row) { return a.BytesAt(row).compare(b.BytesAt(row)) <=> 0; });
  }
  const auto wordwise = [&](auto test) { return WordwiseTerm(kTruth, std::move(left), std::move(right), test); };
  switch (comparison) {
    case Comparison::kEqual:
      return wordwise(std::equal_to());
    case Comparison::kNotEqual:
      return wordwise(std::not_equal_to());
    case Comparison::kLess:
      return wordwise(std::less());
    case Comparison::kLessOrEqual:
      return wordwise(std::less_equal());
    case Comparison::kGreater:
      return wordwise(std::greater());
    default:
      return wordwise(std::greater_equal());
  }
}

TermPtr InSetTerm(TermPtr operand, const Column& members) {
  if (HasBytes(TagOf(operand->type()))) {
    return InSet<std::string>(std::move(operand), members,
                              [](const Column& in, size_t row) { return Absl(in.BytesAt(row)); });
  }
  return InSet<int64_t>(std::move(operand), members, [](const Column& in, size_t row) { return in.words[row]; });
}

StatusOr<TermPtr> LikeTerm(TermPtr operand, std::string_view pattern, std::string_view escape) {
  std::string regex = "(?s)";
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool escaped = pattern.substr(i, 1) == escape;
    if (escaped && ++i == pattern.size()) return Invalid("a LIKE pattern must not end with its escape character");
    const char c = pattern[i];
    regex += escaped || (c != '%' && c != '_') ? RE2::QuoteMeta({&c, 1}) : c == '%' ? "\\C*" : ".";
  }
  auto compiled = std::make_unique<RE2>(regex, RE2::Quiet);
  if (!compiled->ok()) return Invalid("the LIKE pattern is too large");
  return UnaryTerm(kTruth, std::move(operand), [compiled = std::move(compiled)](const Column& in, size_t row) {
    return int64_t{RE2::FullMatch(in.BytesAt(row), *compiled)};
  });
}

TermPtr IsNullTerm(TermPtr operand) {
  return MakeTerm(kTruth, [operand = std::move(operand)](const Images& images, Column& result) -> const Column& {
    const Column& in = operand->Evaluate(images);
    return FillWords(Tag::kBoolean, images.rows, result,
                     [&](size_t row) { return int64_t{in.tags[row] == Tag::kNull}; });
  });
}

TermPtr NotTerm(TermPtr operand) {
  return UnaryTerm(kTruth, std::move(operand), [](const Column& in, size_t row) { return 1 - in.words[row]; });
}

TermPtr AndTerm(std::vector<TermPtr> operands) { return Connective(0, std::move(operands)); }

TermPtr OrTerm(std::vector<TermPtr> operands) { return Connective(1, std::move(operands)); }

TermPtr OrElseTerm(TermPtr first, TermPtr second) {
  return MakeTerm(
      kTruth,
      [first = std::move(first), second = std::move(second)](const Images& images, Column& result) -> const Column& {
        const Column& a = first->Evaluate(images);
        const Column& b = second->Evaluate(images);
        return FillWords(Tag::kBoolean, images.rows, result, [&](size_t row) -> MaybeWord {
          const Column& chosen = a.tags[row] == Tag::kNull ? b : a;
          if (chosen.tags[row] == Tag::kNull) return {};
          return chosen.words[row];
        });
      });
}

}  // namespace dbe

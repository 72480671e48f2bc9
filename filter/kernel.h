// The loops that terms are made from.
#pragma once

#include <algorithm>

#include "filter/terms.h"

namespace dbe {

// A word, or null. GCC copies a std::optional through memory, which makes these loops several times slower.
struct MaybeWord {
  MaybeWord() = default;
  MaybeWord(int64_t value) : word(value), known(true) {}

  int64_t word = 0;
  bool known = false;
};

// A term from `compute(images, result)`, which fills `result` or returns another column to use instead.
template <typename Compute>
TermPtr MakeTerm(pb::ColumnType type, Compute compute) {
  class Computed final : public Term {
   public:
    Computed(pb::ColumnType type, Compute compute) : Term(type), compute_(std::move(compute)) {}
    const Column& Evaluate(const Images& images) override { return compute_(images, result_); }

   private:
    Compute compute_;
    Column result_;
  };
  return std::make_unique<Computed>(type, std::move(compute));
}

// Sets each row's word to `word_at(row)`, which may be null.
template <typename WordAt>
const Column& FillWords(Tag tag, size_t rows, Column& result, WordAt word_at) {
  result.tags.resize(rows);
  result.words.resize(rows);
  Tag* __restrict tags = result.tags.data();
  int64_t* __restrict words = result.words.data();
  for (size_t row = 0; row < rows; ++row) {
    const MaybeWord value = word_at(row);
    tags[row] = value.known ? tag : Tag::kNull;
    words[row] = value.word;
  }
  return result;
}

// `word_of(column, row)` is called for values only: null gives null.
template <typename WordOf>
TermPtr UnaryTerm(pb::ColumnType type, TermPtr operand, WordOf word_of) {
  return MakeTerm(type,
                  [tag = TagOf(type), operand = std::move(operand), word_of = std::move(word_of)](
                      const Images& images, Column& result) -> const Column& {
                    const Column& in = operand->Evaluate(images);
                    return FillWords(tag, images.rows, result, [&](size_t row) -> MaybeWord {
                      if (in.tags[row] == Tag::kNull) return {};
                      return word_of(in, row);
                    });
                  });
}

// `fill(left, right, rows, result)` gives the result from both operands' columns.
template <typename Fill>
TermPtr PairTerm(pb::ColumnType type, TermPtr left, TermPtr right, Fill fill) {
  return MakeTerm(
      type,
      [left = std::move(left), right = std::move(right), fill](const Images& images, Column& result) -> const Column& {
        const Column& a = left->Evaluate(images);
        const Column& b = right->Evaluate(images);
        fill(a, b, images.rows, result);
        return result;
      });
}

// Like UnaryTerm, with `word_of(left, right, row)`.
template <typename WordOf>
TermPtr BinaryTerm(pb::ColumnType type, TermPtr left, TermPtr right, WordOf word_of) {
  const auto fill = [tag = TagOf(type), word_of](const Column& a, const Column& b, size_t rows, Column& result) {
    FillWords(tag, rows, result, [&](size_t row) -> MaybeWord {
      if (a.tags[row] == Tag::kNull || b.tags[row] == Tag::kNull) return {};
      return word_of(a, b, row);
    });
  };
  return PairTerm(type, std::move(left), std::move(right), fill);
}

// For an operation on words that always has a result. With no branch, the compiler does several rows at a time.
template <typename Operation>
TermPtr WordwiseTerm(pb::ColumnType type, TermPtr left, TermPtr right, Operation operation) {
  const auto fill = [tag = TagOf(type), operation](const Column& a, const Column& b, size_t rows, Column& result) {
    result.tags.resize(rows);
    result.words.resize(rows);
    std::transform(a.tags.data(), a.tags.data() + rows, b.tags.begin(), result.tags.begin(),
                   [tag](Tag x, Tag y) { return std::min(x, y) == Tag::kNull ? Tag::kNull : tag; });
    std::transform(a.words.data(), a.words.data() + rows, b.words.begin(), result.words.begin(), operation);
    std::ranges::transform(result.words, result.tags, result.words.begin(),
                           [](int64_t word, Tag of) { return of == Tag::kNull ? 0 : word; });
  };
  return PairTerm(type, std::move(left), std::move(right), fill);
}

}  // namespace dbe

// What the two PEGTL grammars share. Only their own files include it.
#pragma once

#include <algorithm>
#include <tao/pegtl.hpp>
#include <vector>

#include "records/layout_text.h"

namespace dbe::grammar {

namespace peg = tao::pegtl;

template <size_t size>
struct Literal {
  constexpr Literal(const char (&given)[size]) { std::copy_n(given, size, text); }
  char text[size] = {};
};

template <Literal literal, size_t... index>
peg::istring<literal.text[index]...> AnyCaseOf(std::index_sequence<index...>);
template <Literal literal>
using AnyCase = decltype(AnyCaseOf<literal>(std::make_index_sequence<sizeof(literal.text) - 1>()));

struct Marked {};
// Becomes a node of the tree.
template <Literal name, typename... Rules>
struct Node : peg::seq<Rules...>, Marked {
  static constexpr std::string_view kKind = name.text;
};

struct State {
  const char* begin;
  size_t furthest = 0;  // The start of the last token that was looked at.
  std::vector<Syntax> open = std::vector<Syntax>(1);
  int depth = 0;
};

// What separates tokens derives from it, which tells an error where it is.
struct Separator {};

template <typename Rule>
struct TreeBuilder : peg::normal<Rule> {
  template <peg::apply_mode apply, peg::rewind_mode rewind, template <typename...> class Action,
            template <typename...> class Control, typename Input>
  static bool match(Input& input, State& state) {
    constexpr bool kMarked = std::is_base_of_v<Marked, Rule>;
    constexpr int kMaxRuleDepth = 600;
    const char* const start = input.current();
    const size_t siblings = state.open.back().children.size();
    if constexpr (kMarked) state.open.push_back({Rule::kKind, {}, static_cast<size_t>(start - state.begin), {}});
    const bool matched = ++state.depth <= kMaxRuleDepth &&
                         peg::normal<Rule>::template match<apply, rewind, Action, Control>(input, state);
    --state.depth;
    if constexpr (kMarked) {
      Syntax node = std::move(state.open.back());
      state.open.pop_back();
      node.text = {start, input.current()};
      state.open.back().children.push_back(std::move(node));
    }
    if (!matched) state.open.back().children.resize(siblings);
    if constexpr (std::is_base_of_v<Separator, Rule>)
      state.furthest = std::max<size_t>(state.furthest, input.current() - state.begin);
    return matched;
  }
};

// Sets `furthest` to where it failed.
template <typename Grammar>
StatusOr<Syntax> Parse(const LayoutText& text, size_t& furthest) {
  peg::memory_input<peg::tracking_mode::lazy> input(text.code(), "");
  State state = {text.code().data()};
  const bool parsed = peg::parse<peg::seq<Grammar, peg::eof>, peg::nothing, TreeBuilder>(input, state);
  furthest = state.furthest;
  if (!parsed) return text.Unexpected(furthest);
  return std::move(state.open.front());
}

}  // namespace dbe::grammar

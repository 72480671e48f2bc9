#include "records/copybook_grammar.h"

#include <re2/re2.h>

#include "records/grammar.h"

namespace dbe {
namespace {
namespace cobol {

namespace peg = tao::pegtl;
using grammar::Literal, grammar::Node;
using peg::at, peg::not_at, peg::one, peg::opt, peg::plus, peg::seq, peg::sor, peg::star;

struct EndOfWord : sor<peg::space, peg::eof> {};
struct Gap : star<sor<peg::space, seq<one<',', ';'>, at<EndOfWord>>>>, grammar::Separator {};
struct Letter : sor<peg::alnum, one<'-', '_', ':', '#', '@', '$'>, peg::utf8::range<0xC0, 0x10FFFF>> {};
template <Literal... words>
struct Bare : sor<seq<grammar::AnyCase<words>, not_at<Letter>>...> {};
template <Literal... words>
struct Word : seq<Bare<words...>, Gap> {};
template <Literal... words>
struct Noise : opt<Word<words...>> {};
template <Literal kind, typename... Rules>
struct Token : seq<Node<kind, Rules...>, Gap> {};

struct Period : seq<plus<one<'.'>>, at<EndOfWord>, Gap> {};
struct Digits : seq<plus<peg::digit>, not_at<Letter>> {};
struct UsageWord
    : sor<seq<sor<grammar::AnyCase<"COMPUTATIONAL">, grammar::AnyCase<"COMP">>,
              opt<one<'-'>, one<'0', '1', '2', '3', '4', '5', '6', 'X', 'x', 'N', 'n'>>, not_at<Letter>>,
          Bare<"BINARY", "DISPLAY", "PACKED-DECIMAL", "NATIONAL", "INDEX", "POINTER", "BINARY-CHAR", "BINARY-SHORT",
               "BINARY-LONG", "BINARY-INT", "BINARY-DOUBLE", "BINARY-LONG-LONG", "SIGNED-SHORT", "SIGNED-INT",
               "SIGNED-LONG", "UNSIGNED-SHORT", "UNSIGNED-INT", "UNSIGNED-LONG", "FLOAT-SHORT", "FLOAT-LONG">> {};
struct Reserved
    : sor<UsageWord, Bare<"PIC", "PICTURE", "USAGE", "VALUE", "VALUES", "OCCURS", "REDEFINES", "RENAMES", "LEADING",
                          "TRAILING", "SYNC", "SYNCHRONIZED", "SYNCHRONISED", "JUST", "JUSTIFIED", "BLANK", "ASCENDING",
                          "DESCENDING", "INDEXED", "DEPENDING", "GROUP-USAGE">> {};
struct Name
    : Token<"name", not_at<Reserved>, not_at<Digits>, plus<sor<Letter, seq<one<'('>, plus<peg::alpha>, one<')'>>>>> {};
struct Qualified : seq<Name, star<Word<"OF", "IN">, Name>> {};

template <char quote>
struct Quoted : seq<one<quote>, star<sor<peg::two<quote>, peg::not_one<quote, '\n'>>>, one<quote>> {};
struct Unspaced : plus<not_at<one<'.', ',', ';'>, EndOfWord>, peg::not_one<' ', '\n', '\'', '"'>> {};
struct Value : seq<Noise<"ALL">, sor<seq<opt<Unspaced>, plus<sor<Quoted<'\''>, Quoted<'"'>>>>, Unspaced>, Gap,
                   opt<one<'&'>, Gap, Value>> {};

struct Picture : seq<Word<"PIC", "PICTURE">, Noise<"IS">,
                     Token<"picture", Unspaced, star<plus<one<' '>>, at<one<'('>>, Unspaced>>> {};
struct Usage : seq<Noise<"USAGE", "GROUP-USAGE">, Noise<"IS">, Token<"usage", UsageWord>,
                   opt<sor<Word<"SIGNED">, Node<"unsigned", Word<"UNSIGNED">>>>> {};
struct Sign : seq<Noise<"SIGN">, Noise<"IS">,
                  sor<Node<"leading", Word<"LEADING">>, Node<"trailing", Word<"TRAILING">>, at<Bare<"SEPARATE">>>,
                  opt<Node<"separate", Word<"SEPARATE">>, Noise<"CHARACTER">>> {};
struct Count : sor<Token<"count", Digits>, Token<"constant", not_at<Reserved>, plus<Letter>>> {};
struct Occurs : Node<"occurs", Word<"OCCURS">, Count, opt<Word<"TO">, Count>, Noise<"TIMES">> {};
struct Depending : Node<"depending", Word<"DEPENDING">, Noise<"ON">, Qualified> {};
struct Ordering
    : Node<"ordering",
           sor<seq<Word<"ASCENDING", "DESCENDING">, Noise<"KEY">, Noise<"IS">>, seq<Word<"INDEXED">, Noise<"BY">>>,
           plus<Qualified>> {};
struct Clause
    : sor<Picture, Usage, Sign, Occurs, Depending, Ordering, Node<"redefines", Word<"REDEFINES">, Name>,
          Node<"sync", Word<"SYNC", "SYNCHRONIZED", "SYNCHRONISED">, Noise<"LEFT", "RIGHT">>,
          Node<"blank", Word<"BLANK">, Noise<"WHEN">, Word<"ZERO", "ZEROS", "ZEROES">>,
          seq<Word<"JUST", "JUSTIFIED">, Noise<"RIGHT">>, seq<Noise<"IS">, Word<"EXTERNAL", "GLOBAL", "VOLATILE">>,
          seq<Word<"VALUE", "VALUES">, Noise<"IS", "ARE">, Node<"value", Value>>> {};

struct Entry : Node<"entry", Token<"level", peg::rep_min_max<1, 2, peg::digit>, not_at<Letter>>, opt<Name>,
                    star<Clause>, opt<Period>> {};
// These take no storage. A level and a name is the next entry after a forgotten period.
struct Condition : seq<Word<"88">, Name, Word<"VALUE", "VALUES">,
                       plus<not_at<peg::rep_min_max<1, 2, peg::digit>, plus<peg::space>,
                                   not_at<Bare<"THRU", "THROUGH", "WHEN", "FALSE">>, peg::alpha>,
                            Value>,
                       opt<Period>> {};
struct Renames : Node<"renames", Word<"66">, Name, Word<"RENAMES">, Qualified, opt<Word<"THRU", "THROUGH">, Qualified>,
                      opt<Period>> {};
struct Heading
    : sor<seq<Word<"DATA", "FILE", "WORKING-STORAGE", "LOCAL-STORAGE", "LINKAGE">, Word<"DIVISION", "SECTION">, Period>,
          seq<Word<"EXEC">, peg::until<Word<"END-EXEC">>, opt<Period>>, seq<Word<"FD", "SD">, plus<Value>, Period>,
          seq<Word<"EJECT", "SKIP1", "SKIP2", "SKIP3">, opt<Period>>> {};
struct Copybook : seq<Gap, star<sor<Condition, Renames, Entry, Heading, Period>>> {};

}  // namespace cobol

enum class Form { kFree, kFixedWithLongLines, kFixed };

void AddLine(std::string line, size_t number, Form form, LayoutText& code) {
  constexpr size_t kIndicator = 6;
  constexpr size_t kMargin = 72;
  static const RE2 kComment(R"(^\s*(?:[*/]|>>|\$(?i:SET)))", RE2::Latin1);
  static const RE2 kBeforeComment(R"re(^((?:[^'"]|'[^']*'|"[^"]*")*?)\*>)re", RE2::Latin1);
  size_t column = 0;
  bool continues = false;
  if (form != Form::kFree) {
    line.resize(form == Form::kFixed ? kMargin : std::max(line.size(), kIndicator + 1), ' ');
    if (std::string_view("*/Dd").contains(line[kIndicator])) return;
    continues = line[kIndicator] == '-';
    column = kIndicator + (continues ? 1 : 0);
    line.erase(0, column);
  }
  if (RE2::PartialMatch(line, kComment)) return;
  if (std::string before; RE2::PartialMatch(line, kBeforeComment, &before)) line = before;
  size_t start = line.find_first_not_of(' ');
  if (start == std::string::npos) return;
  if (continues) {
    code.TrimEnd();
    start += line[start] == '"' || line[start] == '\'' ? 1 : 0;
  }
  code.Add(line.substr(start) + "\n", number, column + start);
}

}  // namespace

StatusOr<Syntax> ParseCopybookSyntax(const std::string& file, std::string_view text, std::optional<LayoutText>& code) {
  const std::vector<std::string> lines = LayoutText::Lines(text);
  Status best;
  size_t best_line = 0;
  // The form that drops the least comes first.
  for (const Form form : {Form::kFree, Form::kFixedWithLongLines, Form::kFixed}) {
    code.emplace(file);
    for (size_t number = 0; number < lines.size(); ++number) AddLine(lines[number], number, form, *code);
    code->TrimEnd();
    size_t furthest = 0;
    StatusOr<Syntax> tree = grammar::Parse<cobol::Copybook>(*code, furthest);
    if (tree.ok() && (best.ok() || !tree->children.empty())) return tree;
    if (tree.ok() || (!best.ok() && code->LineAt(furthest) <= best_line)) continue;
    const bool copies = RE2::PartialMatch(code->code().substr(furthest, 5), R"((?i)^COPY\s)");
    best =
        copies ? code->ErrorAt(furthest, "COPY is not followed; put that copybook's text in its place") : tree.status();
    best_line = code->LineAt(furthest);
  }
  return best;
}

}  // namespace dbe

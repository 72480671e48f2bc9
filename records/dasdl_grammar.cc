#include "records/dasdl_grammar.h"

#include <re2/re2.h>

#include "records/grammar.h"

namespace dbe {
namespace {
namespace dasdl {

namespace peg = tao::pegtl;
using grammar::Literal, grammar::Node;
using peg::at, peg::not_at, peg::one, peg::opt, peg::plus, peg::seq, peg::sor, peg::star;

struct Gap : star<peg::space>, grammar::Separator {};
struct Letter : sor<peg::alnum, one<'-', '_'>> {};
template <Literal... words>
struct Word : seq<sor<seq<grammar::AnyCase<words>, not_at<Letter>>...>, Gap> {};
template <Literal... words>
struct Noise : opt<Word<words...>> {};
template <char... marks>
struct Mark : seq<one<marks...>, Gap> {};
template <Literal kind, typename... Rules>
struct Token : seq<Node<kind, Rules...>, Gap> {};
template <typename... Rules>
struct Bracketed : seq<Mark<'('>, Rules..., Mark<')'>> {};

struct Name : Token<"name", peg::alpha, star<Letter>> {};
struct Number : Token<"number", plus<peg::digit>> {};
struct Quoted : seq<one<'"'>, star<peg::not_one<'"', '\n'>>, one<'"'>> {};
struct Remark : star<Quoted, Gap> {};
// Physical attributes and the like, which do not move any item.
struct Other;
struct OtherWord : seq<sor<Quoted, plus<Letter>, peg::not_one<';', '(', ')', '"'>>, Gap> {};
struct Other : sor<OtherWord, Bracketed<star<sor<Other, Mark<';'>>>>> {};

struct Constant
    : Token<"constant", sor<seq<opt<peg::digit>, Quoted>, seq<opt<one<'+', '-'>>, plus<sor<Letter, one<'.'>>>>>> {};
struct Precision : Bracketed<opt<Node<"signed", Mark<'S', 's'>>>, Number, opt<Mark<','>, Number>> {};
struct Items;
struct Option
    : sor<Mark<','>, seq<Quoted, Gap>, Node<"required", Word<"REQUIRED">, Noise<"ALL">>,
          Node<"null", Word<"NULL">, Noise<"IS">, opt<Mark<'='>>, Constant>,
          Node<"initial", Word<"INITIALVALUE">, Noise<"IS">, opt<Mark<'='>>, Constant>,
          Node<"occurs", Word<"OCCURS">, Number, Noise<"TIMES">>,
          Node<"depending", Word<"DEPENDING">, Noise<"ON">, Name>, Node<"hidden", Word<"HIDDEN">>, Word<"READONLY">,
          seq<Word<"DATAMASK", "DATAENCRYPT", "MASKING", "CCSVERSION">, Mark<'='>, Constant>> {};
struct Type
    : sor<Node<"alpha", Word<"ALPHA">, Precision>, Node<"packed", Word<"NUMBER">, Precision>,
          Node<"real", Word<"REAL">, opt<Precision>>, Node<"boolean", Word<"BOOLEAN">>,
          Node<"field", Word<"FIELD">, opt<sor<Precision, Items>>>, Node<"group", Word<"GROUP">, star<Option>, Items>,
          Node<"population", Word<"POPULATION">, opt<Precision>, star<Other>>,
          Node<"count", Word<"COUNT">, opt<Precision>>,
          Node<"record type", Word<"RECORD">, Word<"TYPE">, opt<Precision>>,
          Node<"aggregate", Word<"AGGREGATE">, star<Other>>,
          Node<"link", sor<seq<Word<"IS">, Word<"IN">>, seq<Word<"REFERENCE">, Word<"TO">>>, Name,
               star<sor<Node<"guarded", Word<"VERIFY", "SELF-CORRECTING">>, Option, Other>>>,
          Node<"filler", Word<"SIZE">, Noise<"IS">, sor<Number, Precision>>> {};
// In a remap or a field of booleans, a name may stand alone.
struct Item : Node<"item", Name, Remark, opt<Node<"original", Mark<'='>, Name>>, opt<Type>, star<Option>> {};

struct Parts : star<opt<Mark<','>>, Node<"part", Number, Mark<':'>, Items>> {};
struct DataSet : Node<"data set", Name, Remark,
                      star<sor<Node<"restart", Word<"RESTART">>,
                               Word<"STANDARD", "COMPACT", "DIRECT", "ORDERED", "UNORDERED", "RANDOM">>>,
                      sor<Word<"DATASET">, seq<Word<"DATA">, Word<"SET">>>, star<Option>, Items, Parts,
                      Node<"attributes", star<Other>>> {};
struct KeyItem : seq<Name, Noise<"ASCENDING", "DESCENDING">> {};
struct Duplicates : sor<seq<Word<"NO">, Word<"DUPLICATES">>, Node<"duplicates", Word<"DUPLICATES">>> {};
struct Set : Node<"set", Name, Remark, sor<seq<Word<"SET">, Word<"OF">>, seq<Word<"ACCESS">, Word<"TO">>>, Name, Remark,
                  opt<Mark<','>>,
                  Node<"key", Word<"KEY">, Noise<"IS">, sor<Bracketed<peg::list<KeyItem, Mark<','>>>, KeyItem>>,
                  star<sor<Duplicates, Other>>> {};
struct Subset : Node<"subset", Name, Remark, Word<"SUBSET">, star<Other>> {};
struct Condition : Node<"select", star<not_at<sor<one<','>, Word<"VERIFY">>>, Other>> {};
struct Remap : Node<"remap", Name, Remark, Word<"REMAPS">, Name, star<sor<Word<"ALL">, Option>>, Items, Parts,
                    star<sor<seq<Word<"SELECT">, Condition>, Other>>> {};
struct Member : Node<"member", Name, opt<Node<"original", Mark<'='>, Name>>, opt<Bracketed<star<Other>>>> {};
struct Database
    : Node<"database", Name, Remark, Word<"DATABASE">, Remark, Bracketed<peg::list<Member, Mark<','>>>, star<Other>> {};
struct Structure : sor<DataSet, Set, Subset, Remap, Database> {};
struct Items : Bracketed<star<sor<Structure, Item>, sor<plus<Mark<';'>>, at<one<')'>>>>> {};

// A structure with a mistake in it must not pass for a statement of options.
struct StructureWord : sor<Word<"DATASET", "REMAPS">, seq<Word<"DATA">, Word<"SET">>, seq<Word<"SET">, Word<"OF">>,
                           seq<Word<"DATABASE">, one<'('>>> {};
struct Statement : sor<Structure, Node<"attributes", plus<not_at<StructureWord>, Other>>> {};
struct Description : seq<Gap, star<Statement, sor<plus<Mark<';'>>, peg::eof>>> {};

}  // namespace dasdl
}  // namespace

StatusOr<Syntax> ParseDasdlSyntax(std::string_view text, LayoutText& code) {
  constexpr size_t kMargin = 72;
  // A line may run past the margin, unless what lies there is a sequence number.
  static const RE2 kSequenceNumber(R"(\s*\d{6,8}[\w. ]*)", RE2::Latin1);
  static const RE2 kBeforeComment(R"re(^((?:[^"%]|"[^"]*")*)%)re", RE2::Latin1);
  const std::vector<std::string> lines = LayoutText::Lines(text);
  for (size_t number = 0; number < lines.size(); ++number) {
    std::string line = lines[number];
    if (line.size() > kMargin && RE2::FullMatch(line.substr(kMargin), kSequenceNumber)) line.resize(kMargin);
    if (std::string listed; RE2::PartialMatch(line, R"(^(\d{6,8}) )", &listed))
      line.replace(0, listed.size(), listed.size(), ' ');
    if (std::string before; RE2::PartialMatch(line, kBeforeComment, &before)) line = before;
    if (const size_t start = line.find_first_not_of(' '); start != std::string::npos && line[start] != '$')
      code.Add(line + "\n", number, 0);
  }
  code.TrimEnd();
  size_t furthest = 0;
  return grammar::Parse<dasdl::Description>(code, furthest);
}

}  // namespace dbe

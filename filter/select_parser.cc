// ParseSelect, on PostgreSQL's own grammar. This is the only file that knows libpg_query.
#include <absl/cleanup/cleanup.h>
#include <pg_query.h>
#include <pg_query/pg_query.pb-c.h>

#include <algorithm>
#include <span>

#include "audit/value_text.h"
#include "filter/syntax.h"
#include "platform/text.h"

namespace dbe {
namespace {

using Kind = Expression::Kind;
using Node = PgQuery__Node;

constexpr size_t kMaxTextBytes = 1 << 20;
// The library recurses as deep as an expression goes, so depth is bounded before it sees the text.
constexpr size_t kMaxOperators = 2000;
constexpr size_t kMaxExpressions = 200'000;

struct Token {
  int offset = 0;
  std::string_view text;
  PgQuery__Token kind = PG_QUERY__TOKEN__NUL;
};

std::span<Node* const> Items(const Node& list) { return {list.list->items, list.list->n_items}; }

Expression Make(Kind kind, int offset, std::vector<Expression> operands = {}, std::string text = "") {
  return {kind, offset, std::move(text), {}, std::move(operands)};
}

// Moves its operands, where a braced list would copy them.
template <typename... Operands>
Expression Join(Kind kind, int offset, std::string text, Operands&&... operands) {
  Expression joined = Make(kind, offset, {}, std::move(text));
  (joined.operands.push_back(std::forward<Operands>(operands)), ...);
  return joined;
}

Expression NegatedIf(bool negated, Expression expression) {
  const int offset = expression.offset;
  return negated ? Join(Kind::kNot, offset, "", std::move(expression)) : expression;
}

class SelectParser {
 public:
  explicit SelectParser(Select& select) : select_(select) {}

  Status Run() {
    if (select_.text.size() > kMaxTextBytes) return Invalid("a SELECT may have at most {} bytes", kMaxTextBytes);
    if (!IsUtf8(select_.text) || select_.text.contains('\0')) return Invalid("a SELECT must be UTF-8 text");
    DBE_TRY(Scan());
    const PgQueryProtobufParseResult parsed = pg_query_parse_protobuf(select_.text.c_str());
    const absl::Cleanup free_parsed = [&] { pg_query_free_protobuf_parse_result(parsed); };
    if (parsed.error != nullptr) return SyntaxError(*parsed.error);
    PgQuery__ParseResult* tree = pg_query__parse_result__unpack(
        nullptr, parsed.parse_tree.len, reinterpret_cast<const uint8_t*>(parsed.parse_tree.data));
    const absl::Cleanup free_tree = [&] { pg_query__parse_result__free_unpacked(tree, nullptr); };
    if (tree->n_stmts > 1)
      return select_.ErrorAt(tree->stmts[1]->stmt_location, "give each SELECT as its own list item");
    if (tree->n_stmts == 0 || tree->stmts[0]->stmt->node_case != PG_QUERY__NODE__NODE_SELECT_STMT) {
      return select_.ErrorAt(0, "expected SELECT columns FROM table [WHERE ...]");
    }
    return Statement(*tree->stmts[0]->stmt->select_stmt);
  }

 private:
  Status SyntaxError(const PgQueryError& error) const {
    int offset = 0;  // The library counts characters, from 1.
    for (int seen = 0; offset < std::ssize(select_.text); ++offset) {
      if ((static_cast<uint8_t>(select_.text[offset]) & 0xC0) != 0x80 && ++seen >= error.cursorpos) break;
    }
    return select_.ErrorAt(offset, error.message);
  }

  Status Scan() {
    const PgQueryScanResult scanned = pg_query_scan(select_.text.c_str());
    const absl::Cleanup free_scanned = [&] { pg_query_free_scan_result(scanned); };
    if (scanned.error != nullptr) return SyntaxError(*scanned.error);
    PgQuery__ScanResult* result =
        pg_query__scan_result__unpack(nullptr, scanned.pbuf.len, reinterpret_cast<const uint8_t*>(scanned.pbuf.data));
    const absl::Cleanup free_result = [&] { pg_query__scan_result__free_unpacked(result, nullptr); };
    size_t operators = 0;
    for (const PgQuery__ScanToken* token : std::span(result->tokens, result->n_tokens)) {
      const std::string_view text = std::string_view(select_.text).substr(token->start, token->end - token->start);
      if (token->token == PG_QUERY__TOKEN__SQL_COMMENT || token->token == PG_QUERY__TOKEN__C_COMMENT || text == ";")
        continue;
      if (token->token == PG_QUERY__TOKEN__UIDENT || token->token == PG_QUERY__TOKEN__USCONST) {
        return select_.ErrorAt(token->start, "U& escapes are not supported");
      }
      tokens_.push_back({token->start, text, token->token});
      const bool exact = text.starts_with('"') || token->token == PG_QUERY__TOKEN__SCONST;
      select_.normal_form += (exact ? std::string(text) : Lower(text)) + " ";
      const bool operand = exact || text == "," || token->token == PG_QUERY__TOKEN__IDENT ||
                           token->token == PG_QUERY__TOKEN__ICONST || token->token == PG_QUERY__TOKEN__FCONST;
      if (!operand && ++operators > kMaxOperators) {
        return select_.ErrorAt(token->start, fmt::format("more than {} operators and keywords", kMaxOperators));
      }
    }
    return Ok();
  }

  // Part `part` of the dotted name at `offset`, from the text: the tree has lost its quotes and cut it to 63 bytes.
  Name NameAt(int offset, size_t part) const {
    const std::string_view text =
        (std::ranges::lower_bound(tokens_, offset, {}, &Token::offset) + 2 * static_cast<ptrdiff_t>(part))->text;
    if (!text.starts_with('"')) return {std::string(text), false};
    std::string name;
    for (size_t i = 1; i + 1 < text.size(); i += text[i] == '"' ? 2 : 1) name += text[i];
    return {name, true};
  }

  Status RefuseClause(PgQuery__Token keyword, std::string_view clause) const {
    const auto token = std::ranges::find(tokens_, keyword, &Token::kind);
    return select_.ErrorAt(token == tokens_.end() ? 0 : token->offset, fmt::format("a filter cannot have {}", clause));
  }

  Status CheckClauses(const PgQuery__SelectStmt& statement) const {
    if (statement.op != PG_QUERY__SET_OPERATION__SETOP_NONE)
      return RefuseClause(PG_QUERY__TOKEN__UNION, "UNION or the like");
    if (statement.with_clause != nullptr) return RefuseClause(PG_QUERY__TOKEN__WITH, "WITH");
    if (statement.n_distinct_clause > 0) return RefuseClause(PG_QUERY__TOKEN__DISTINCT, "DISTINCT");
    if (statement.into_clause != nullptr) return RefuseClause(PG_QUERY__TOKEN__INTO, "INTO");
    if (statement.n_group_clause > 0) return RefuseClause(PG_QUERY__TOKEN__GROUP_P, "GROUP BY");
    if (statement.having_clause != nullptr) return RefuseClause(PG_QUERY__TOKEN__HAVING, "HAVING");
    if (statement.n_window_clause > 0) return RefuseClause(PG_QUERY__TOKEN__WINDOW, "WINDOW");
    if (statement.n_sort_clause > 0) return RefuseClause(PG_QUERY__TOKEN__ORDER, "ORDER BY");
    if (statement.limit_count != nullptr) return RefuseClause(PG_QUERY__TOKEN__LIMIT, "LIMIT");
    if (statement.limit_offset != nullptr) return RefuseClause(PG_QUERY__TOKEN__OFFSET, "OFFSET");
    if (statement.n_locking_clause > 0) return RefuseClause(PG_QUERY__TOKEN__FOR, "a locking clause");
    if (statement.n_from_clause == 1 && statement.from_clause[0]->node_case == PG_QUERY__NODE__NODE_JOIN_EXPR) {
      return RefuseClause(PG_QUERY__TOKEN__JOIN, "a JOIN");
    }
    if (statement.n_from_clause != 1 || statement.from_clause[0]->node_case != PG_QUERY__NODE__NODE_RANGE_VAR) {
      return RefuseClause(PG_QUERY__TOKEN__FROM, "anything but one table after FROM");
    }
    return statement.n_target_list == 0 ? RefuseClause(PG_QUERY__TOKEN__FROM, "an empty column list") : Ok();
  }

  Status Statement(const PgQuery__SelectStmt& statement) {
    DBE_TRY(CheckClauses(statement));
    const PgQuery__RangeVar& table = *statement.from_clause[0]->range_var;
    if (*table.catalogname != '\0' || (table.alias != nullptr && table.alias->n_colnames > 0)) {
      return select_.ErrorAt(table.location, "expected table or schema.table");
    }
    const bool has_schema = *table.schemaname != '\0';
    if (has_schema) select_.schema = NameAt(table.location, 0);
    select_.table = NameAt(table.location, has_schema ? 1 : 0);
    select_.table_offset = table.location;
    qualifier_ = table.alias != nullptr ? table.alias->aliasname : table.relname;
    for (const Node* item : std::span(statement.target_list, statement.n_target_list)) {
      DBE_TRY(Target(*item->res_target, statement.n_target_list == 1));
    }
    if (statement.where_clause != nullptr) {
      DBE_ASSIGN(select_.where, Convert(*statement.where_clause));
      DBE_TRY(CheckLookups(*select_.where, /*allowed=*/true));
    }
    for (const SelectItem& item : select_.columns) DBE_TRY(CheckLookups(item.expression, /*allowed=*/false));
    return Ok();
  }

  Status Target(const PgQuery__ResTarget& target, bool alone) {
    if (alone && target.val->node_case == PG_QUERY__NODE__NODE_COLUMN_REF) {
      const PgQuery__ColumnRef& reference = *target.val->column_ref;
      if (reference.fields[reference.n_fields - 1]->node_case == PG_QUERY__NODE__NODE_A_STAR)
        return CheckQualifier(reference);
    }
    DBE_ASSIGN(Expression expression, Convert(*target.val));
    select_.columns.push_back({std::move(expression), target.name});
    return Ok();
  }

  StatusOr<Expression> Cast(const PgQuery__TypeCast& cast) {
    const PgQuery__TypeName& type = *cast.type_name;
    if (type.n_array_bounds > 0) return Unsupported(type.location, "a cast to an array");
    std::vector<Node*> operands = {cast.arg};
    operands.insert(operands.end(), type.typmods, type.typmods + type.n_typmods);
    return Combine(Kind::kCast, type.location, type.names[type.n_names - 1]->string->sval, operands);
  }

  StatusOr<Expression> Call(const PgQuery__FuncCall& call) {
    const std::string name = call.funcname[call.n_funcname - 1]->string->sval;
    const bool plain = call.n_funcname == 1 && call.over == nullptr && call.agg_filter == nullptr &&
                       call.agg_distinct == 0 && call.n_agg_order == 0;
    if (!plain || (name != "hash" && name != "last" && name != "right"))
      return Unsupported(call.location, "this function");
    select_.hashes |= name == "hash";
    return Combine(Kind::kCall, call.location, name, {call.args, call.n_args});
  }

  Status CheckQualifier(const PgQuery__ColumnRef& reference) const {
    const bool sound = reference.n_fields == 1 ||
                       (reference.n_fields == 2 && Lower(reference.fields[0]->string->sval) == Lower(qualifier_));
    return sound ? Ok() : select_.ErrorAt(reference.location, "expected a column of the table after FROM");
  }

  StatusOr<Expression> Column(const PgQuery__ColumnRef& reference) const {
    if (reference.fields[reference.n_fields - 1]->node_case == PG_QUERY__NODE__NODE_A_STAR) {
      return select_.ErrorAt(reference.location, "* must be the whole column list");
    }
    DBE_TRY(CheckQualifier(reference));
    Expression column = Make(Kind::kColumn, reference.location);
    column.name = NameAt(reference.location, reference.n_fields - 1);
    return column;
  }

  StatusOr<Expression> Constant(const PgQuery__AConst& constant) const {
    const auto literal = [&](Kind kind, std::string text) {
      return Make(kind, constant.location, {}, std::move(text));
    };
    if (constant.isnull != 0) return literal(Kind::kNull, "");
    switch (constant.val_case) {
      case PG_QUERY__A__CONST__VAL_IVAL:
        return literal(Kind::kNumber, std::to_string(constant.ival->ival));
      case PG_QUERY__A__CONST__VAL_FVAL:
        return literal(Kind::kNumber, constant.fval->fval);
      case PG_QUERY__A__CONST__VAL_BOOLVAL:
        return literal(Kind::kBoolean, constant.boolval->boolval != 0 ? "true" : "false");
      case PG_QUERY__A__CONST__VAL_SVAL:
        return literal(Kind::kString, constant.sval->sval);
      default:
        return select_.ErrorAt(constant.location, "bit string constants are not supported; use an integer");
    }
  }

  StatusOr<Expression> Combine(Kind kind, int offset, std::string text, std::span<Node* const> operands) {
    Expression combined = Make(kind, offset, {}, std::move(text));
    for (const Node* operand : operands) {
      if (operand == nullptr) continue;  // A prefix operator has no left side.
      DBE_ASSIGN(combined.operands.emplace_back(), Convert(*operand));
    }
    return combined;
  }

  StatusOr<Expression> Compare(const char* symbol, int offset, Node* left, Node* right) {
    return Combine(Kind::kOperator, offset, symbol, std::array{left, right});
  }

  StatusOr<Expression> Between(const PgQuery__AExpr& node) {
    DBE_ASSIGN(Expression low, Compare(">=", node.location, node.lexpr, Items(*node.rexpr)[0]));
    DBE_ASSIGN(Expression high, Compare("<=", node.location, node.lexpr, Items(*node.rexpr)[1]));
    return NegatedIf(node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN,
                     Join(Kind::kAnd, node.location, "", std::move(low), std::move(high)));
  }

  StatusOr<Expression> Distinct(const PgQuery__AExpr& node) {
    DBE_ASSIGN(Expression equal, Compare("=", node.location, node.lexpr, node.rexpr));
    DBE_ASSIGN(Expression left_null, Combine(Kind::kIsNull, node.location, "", {&node.lexpr, 1}));
    DBE_ASSIGN(Expression right_null, Combine(Kind::kIsNull, node.location, "", {&node.rexpr, 1}));
    Expression both_null = Join(Kind::kAnd, node.location, "", std::move(left_null), std::move(right_null));
    return NegatedIf(node.kind == PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT,
                     Join(Kind::kOrElse, node.location, "", std::move(equal), std::move(both_null)));
  }

  StatusOr<Expression> Like(const PgQuery__AExpr& node, bool negated) {
    Node* pattern = node.rexpr;
    std::string escape = "\\";
    // The grammar turns ESCAPE into a call of pg_catalog.like_escape.
    if (const PgQuery__FuncCall* call =
            pattern->node_case == PG_QUERY__NODE__NODE_FUNC_CALL ? pattern->func_call : nullptr;
        call != nullptr && call->n_funcname == 2 && call->n_args == 2 &&
        std::string_view(call->funcname[1]->string->sval) == "like_escape") {
      pattern = call->args[0];
      DBE_ASSIGN(const Expression given, Convert(*call->args[1]));
      if (given.kind != Kind::kString || given.text.size() > 1) {
        return select_.ErrorAt(given.offset, "ESCAPE takes one ASCII character in quotes, or none");
      }
      escape = given.text;
    }
    DBE_ASSIGN(Expression like, Combine(Kind::kLike, node.location, escape, std::array{node.lexpr, pattern}));
    return NegatedIf(negated, std::move(like));
  }

  StatusOr<Expression> Operation(const PgQuery__AExpr& node) {
    const std::string symbol = node.name[node.n_name - 1]->string->sval;
    switch (node.kind) {
      case PG_QUERY__A__EXPR__KIND__AEXPR_OP:
        return Combine(Kind::kOperator, node.location, symbol, std::array{node.lexpr, node.rexpr});
      case PG_QUERY__A__EXPR__KIND__AEXPR_IN: {
        std::vector<Node*> operands = {node.lexpr};
        std::ranges::copy(Items(*node.rexpr), std::back_inserter(operands));
        DBE_ASSIGN(Expression in, Combine(Kind::kIn, node.location, "", operands));
        return NegatedIf(symbol == "<>", std::move(in));
      }
      case PG_QUERY__A__EXPR__KIND__AEXPR_LIKE:
        return Like(node, symbol == "!~~");
      case PG_QUERY__A__EXPR__KIND__AEXPR_BETWEEN:
      case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_BETWEEN:
        return Between(node);
      case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT:
      case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT:
        return Distinct(node);
      default:
        return Unsupported(node.location, "this operator");
    }
  }

  StatusOr<Expression> TruthTest(const PgQuery__BooleanTest& node) {
    // The types come in pairs: IS x, then IS NOT x, for TRUE, FALSE and UNKNOWN.
    const int test = node.booltesttype - PG_QUERY__BOOL_TEST_TYPE__IS_TRUE;
    DBE_ASSIGN(Expression operand, Combine(test / 2 == 1 ? Kind::kNot : Kind::kAnd, node.location, "", {&node.arg, 1}));
    return NegatedIf(test % 2 == 1, test / 2 == 2 ? Join(Kind::kIsNull, node.location, "", std::move(operand))
                                                  : Join(Kind::kOrElse, node.location, "", std::move(operand),
                                                         Make(Kind::kBoolean, node.location, {}, "false")));
  }

  StatusOr<Expression> Subquery(const PgQuery__SubLink& link) {
    if (link.sub_link_type != PG_QUERY__SUB_LINK_TYPE__ANY_SUBLINK || link.n_oper_name > 0 || is_inner_)
      return Unsupported(link.location, "this kind of subquery");
    Select inner = {.text = select_.text};
    SelectParser parser(inner);
    parser.tokens_ = tokens_;
    parser.is_inner_ = true;
    DBE_TRY(parser.Statement(*link.subselect->select_stmt));
    DBE_ASSIGN(Expression probe, Convert(*link.testexpr));
    if (probe.kind != Kind::kColumn || inner.columns.size() != 1 || inner.columns[0].expression.kind != Kind::kColumn ||
        inner.hashes) {
      return select_.ErrorAt(link.location, "a lookup is column IN (SELECT column FROM table WHERE ...)");
    }
    Expression value = std::move(std::exchange(inner.columns, {}).front().expression);
    select_.lookups.push_back({std::move(probe), std::move(value), std::make_shared<Select>(std::move(inner))});
    return Make(Kind::kLookup, link.location, {}, std::to_string(select_.lookups.size() - 1));
  }

  // Only through AND and OR is an unknown lookup as good as a false one.
  Status CheckLookups(const Expression& expression, bool allowed) const {
    if (expression.kind == Kind::kLookup && !allowed)
      return Unsupported(expression.offset, "a lookup anywhere but in WHERE, joined by AND or OR,");
    for (const Expression& operand : expression.operands)
      DBE_TRY(CheckLookups(operand, allowed && (expression.kind == Kind::kAnd || expression.kind == Kind::kOr)));
    return Ok();
  }

  Status Unsupported(int offset, std::string_view what) const {
    return select_.ErrorAt(offset, fmt::format("{} is not supported in a filter", what));
  }

  // Nearly every kind of node has a field named location.
  static int OffsetOf(const Node& node) {
    const auto* message = reinterpret_cast<const ProtobufCMessage*>(node.a_expr);
    const ProtobufCFieldDescriptor* field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "location");
    return field == nullptr ? 0
                            : *reinterpret_cast<const int32_t*>(reinterpret_cast<const char*>(message) + field->offset);
  }

  StatusOr<Expression> Convert(const Node& node) {
    // BETWEEN and IS DISTINCT FROM repeat an operand, which doubles with each nesting.
    if (++expressions_ > kMaxExpressions) return select_.ErrorAt(OffsetOf(node), "the condition is too large");
    switch (node.node_case) {
      case PG_QUERY__NODE__NODE_COLUMN_REF:
        return Column(*node.column_ref);
      case PG_QUERY__NODE__NODE_A_CONST:
        return Constant(*node.a_const);
      case PG_QUERY__NODE__NODE_A_EXPR:
        return Operation(*node.a_expr);
      case PG_QUERY__NODE__NODE_BOOL_EXPR: {
        const PgQuery__BoolExpr& logic = *node.bool_expr;
        constexpr std::array kKinds = {Kind::kAnd, Kind::kOr, Kind::kNot};
        return Combine(kKinds.at(logic.boolop - PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR), logic.location, "",
                       {logic.args, logic.n_args});
      }
      case PG_QUERY__NODE__NODE_NULL_TEST: {
        DBE_ASSIGN(Expression test, Combine(Kind::kIsNull, node.null_test->location, "", {&node.null_test->arg, 1}));
        return NegatedIf(node.null_test->nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NOT_NULL, std::move(test));
      }
      case PG_QUERY__NODE__NODE_BOOLEAN_TEST:
        return TruthTest(*node.boolean_test);
      case PG_QUERY__NODE__NODE_FUNC_CALL:
        return Call(*node.func_call);
      case PG_QUERY__NODE__NODE_SUB_LINK:
        return Subquery(*node.sub_link);
      case PG_QUERY__NODE__NODE_TYPE_CAST:
        return Cast(*node.type_cast);
      default:
        return Unsupported(OffsetOf(node), "this expression");
    }
  }

  Select& select_;
  std::vector<Token> tokens_;
  std::string qualifier_;
  size_t expressions_ = 0;
  bool is_inner_ = false;
};

}  // namespace

StatusOr<Select> ParseSelect(const std::string& text) {
  Select select;
  select.text = text;
  DBE_TRY(SelectParser(select).Run());
  return select;
}

}  // namespace dbe

#include "filter/column_list.h"

#include <algorithm>

#include "audit/record.h"
#include "filter/literal.h"

namespace dbe {
namespace {

using Kind = Expression::Kind;

constexpr uint32_t kFirstComputedId = 1 << 20;  // Above any engine's own.

class ColumnList {
 public:
  ColumnList(const Select& select, const Layout& layout, FindColumn find, BindValue value)
      : select_(select), layout_(layout), find_(find), value_(value) {}

  Status Project(BoundSelect& bound) {
    Layout narrowed = layout_;
    narrowed.clear_former_names();
    narrowed.set_filter(layout_.filter() + fmt::format("{:016x}", Hash(select_.normal_form)));
    if (select_.columns.empty()) {
      bound.projection = Projection::Whole(Share(std::move(narrowed)));
      return Ok();
    }
    narrowed.clear_columns();
    narrowed.clear_unsent_columns();
    narrowed.clear_key();
    narrowed.clear_deferrable_key();
    for (const SelectItem& item : select_.columns) DBE_TRY(AddItem(item, narrowed, bound));
    for (const uint32_t column : layout_.key()) {
      const auto kept = std::ranges::find_if(select_.columns, [&](const SelectItem& item) {
        const Expression* recoded = Recoded(item.expression);
        return recoded != nullptr && *find_(*recoded) == column;
      });
      if (kept == select_.columns.end()) {
        return select_.ErrorAt(select_.columns.front().expression.offset,
                               fmt::format("the column list must include {}, which is in the key of {}",
                                           layout_.columns(static_cast<int>(column)).name(), layout_.dataset()));
      }
      narrowed.add_key(static_cast<uint32_t>(kept - select_.columns.begin()));
    }
    if (std::ranges::all_of(bound.computed, std::logical_not())) bound.computed.clear();
    bound.projection.layout = Share(std::move(narrowed));
    return Ok();
  }

 private:
  // The column that an expression only recodes, so that different values stay different; null if there is none.
  static const Expression* Recoded(const Expression& expression) {
    if (expression.kind == Kind::kColumn) return &expression;
    const bool recodes =
        expression.operands.size() == 1 && ((expression.kind == Kind::kCall && expression.text == "hash") ||
                                            (expression.kind == Kind::kCast && expression.text == "text"));
    return recodes ? Recoded(expression.operands[0]) : nullptr;
  }

  StatusOr<std::string> NameOf(const SelectItem& item) const {
    if (!item.alias.empty()) return item.alias;
    const Expression* inner = &item.expression;
    while (inner->kind >= Kind::kCast && !inner->operands.empty()) inner = inner->operands.data();
    if (inner->kind != Kind::kColumn) return select_.ErrorAt(item.expression.offset, "give this a name with AS");
    DBE_ASSIGN(const uint32_t column, find_(*inner));
    return layout_.columns(static_cast<int>(column)).name();
  }

  Status AddItem(const SelectItem& item, Layout& narrowed, BoundSelect& bound) {
    DBE_ASSIGN(const std::string name, NameOf(item));
    if (std::ranges::count(narrowed.columns(), name, &pb::Column::name) > 0) {
      return select_.ErrorAt(item.expression.offset, "this column is listed twice");
    }
    pb::Column column;
    TermPtr& term = bound.computed.emplace_back();
    uint32_t& source = bound.projection.columns.emplace_back();
    if (item.expression.kind == Kind::kColumn) {
      DBE_ASSIGN(source, find_(item.expression));
      column = layout_.columns(static_cast<int>(source));
      column.clear_generated_expression();  // It may name columns that are left out.
    } else {
      DBE_ASSIGN(term, value_(item.expression));
      column.set_type(term->type());
      column.set_declared_type(DeclaredType(term->type(), layout_.engine()));
    }
    if (term || std::ranges::count(narrowed.columns(), column.id(), &pb::Column::id) > 0)
      column.set_id(kFirstComputedId + narrowed.columns_size());
    column.set_name(name);
    *narrowed.add_columns() = std::move(column);
    return Ok();
  }

  const Select& select_;
  const Layout& layout_;
  const FindColumn find_;
  const BindValue value_;
};

}  // namespace

Status BindColumnList(const Select& select, const Layout& layout, FindColumn find, BindValue value,
                      BoundSelect& bound) {
  return ColumnList(select, layout, find, value).Project(bound);
}

}  // namespace dbe

#pragma once

#include <vector>

#include "filter/syntax.h"
#include "filter/terms.h"

namespace dbe {

// A SELECT typed against one layout.
struct BoundSelect {
  Projection projection;
  std::vector<TermPtr> computed;            // Empty, or for each column its term or null.
  TermPtr condition;                        // Null when every row passes.
  std::vector<uint32_t> condition_columns;  // Those that it reads.
  std::vector<uint32_t> computed_from;
  // The column that each lookup tests. The condition reads its result from a column that follows the layout's own.
  std::vector<uint32_t> probes;
};

// Fails with kInvalidArgument, naming the place in the text. The message may name any column of `layout`.
StatusOr<BoundSelect> Bind(const Select& select, const Layout& layout);

StatusOr<uint32_t> ColumnIndex(const Select& select, const Layout& layout, const Expression& column);

// Of the `candidates` that `name` matches, the only one, or else the one that PostgreSQL would mean.
// Empty if there is no such one.
std::optional<size_t> Choose(const Name& name, const std::vector<std::string>& candidates);

}  // namespace dbe

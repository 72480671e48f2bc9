// A table that both sites have: the columns that they share, and the key by which their rows are matched.
#pragma once

#include <optional>
#include <span>

#include "audit/batch.h"

namespace dbe {

struct SharedColumn {
  uint32_t source = 0;                        // Into the source's layout.
  uint32_t own = 0;                           // Into the target's.
  pb::ColumnType type = pb::COLUMN_TYPE_ANY;  // As which the two sites' values are compared.
  bool generated_here = false;                // If it comes as null, the target gives it a value.
  bool generated_there = false;
};

struct SharedTable {
  // Fails if their keys do not agree.
  static StatusOr<SharedTable> Match(const LayoutPtr& source, const LayoutPtr& own);

  // The data set and the key's values, as a JSON array. `of_own` says that the row is in the target's columns.
  std::string KeyOf(const Images& images, uint32_t row, bool of_own) const;
  // A JSON object, from a cell for each of `columns`.
  std::string RowText(std::span<const Cell> cells) const;
  const std::string& NameOf(const SharedColumn& column) const {
    return own->columns(static_cast<int>(column.own)).name();
  }

  LayoutPtr source;
  LayoutPtr own;
  std::vector<SharedColumn> columns;
  std::vector<size_t> key;  // Into `columns`. Empty if rows may repeat.
  bool key_is_own = false;  // So the target is known to refuse a second row with it.
};

// The one of `layouts` that is the same table as `layout`: by its very name, or else in any letter case.
LayoutPtr Counterpart(const Layout& layout, const LayoutList& layouts);
bool SameValue(const Cell& a, const Cell& b, pb::ColumnType type);
// A key that no row has. It is stored among the versions once the source has had that data set.
std::string TableMark(const Layout& layout);
// From KeyOf: the key's values alone.
std::string ShownKey(const std::string& key);

}  // namespace dbe

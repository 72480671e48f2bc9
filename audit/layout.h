#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "audit/column.h"
#include "audit/location.h"

namespace dbe {

using Layout = pb::Layout;
using LayoutPtr = std::shared_ptr<const Layout>;
using LayoutList = std::vector<LayoutPtr>;
using LayoutMap = absl::flat_hash_map<uint32_t, LayoutPtr>;  // By id.

// Tables whose names start so are the product's own, and are never offered as data sets.
inline constexpr std::string_view kOwnTablePrefix = "_dbenterprise_";

inline LayoutPtr Share(Layout layout) { return std::make_shared<const Layout>(std::move(layout)); }

// A layout with its names and engine set, and no columns yet.
Layout NewLayout(std::string_view engine, std::string_view schema, std::string_view table);

// For a layout that came from a disk or a network.
Status CheckLayout(const Layout& layout);

bool IsKey(const Layout& layout, uint32_t column);
// Equal but for their ids and former names.
bool SameShape(const Layout& a, const Layout& b);
LayoutMap ById(const LayoutList& layouts);
LayoutList ListOf(const LayoutMap& layouts);
// The tag of that type's values; for decimals, one of several.
inline Tag TagOf(pb::ColumnType type) {
  switch (type) {
    case pb::COLUMN_TYPE_BOOLEAN:
      return Tag::kBoolean;
    case pb::COLUMN_TYPE_INT16:
    case pb::COLUMN_TYPE_INT32:
    case pb::COLUMN_TYPE_INT64:
      return Tag::kInteger;
    case pb::COLUMN_TYPE_DECIMAL:
      return Tag::kDecimal;
    case pb::COLUMN_TYPE_FLOAT32:
      return Tag::kFloat32;
    case pb::COLUMN_TYPE_FLOAT64:
      return Tag::kFloat64;
    case pb::COLUMN_TYPE_BYTES:
      return Tag::kBytes;
    case pb::COLUMN_TYPE_DATE:
      return Tag::kDate;
    case pb::COLUMN_TYPE_TIME:
      return Tag::kTime;
    case pb::COLUMN_TYPE_TIMESTAMP:
      return Tag::kTimestamp;
    case pb::COLUMN_TYPE_TIMESTAMP_TZ:
      return Tag::kTimestampTz;
    default:
      return Tag::kText;
  }
}

// "int64", "padded text".
std::string TypeName(pb::ColumnType type);

}  // namespace dbe

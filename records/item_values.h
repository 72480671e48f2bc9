// The bytes of elementary items, as cells.
#pragma once

#include <span>

#include "audit/column.h"
#include "audit/layout.h"
#include "records/code_page.h"
#include "records/item.h"

namespace dbe {

// A record, as a walk over its items has it at the moment.
struct Slot {
  const uint8_t* bytes = nullptr;
  int size = 0;         // In digits.
  int stored_size = 0;  // Without the blanks that fill up a line.
  int shift = 0;        // Added to an item's offset: for its occurrence, and for shorter OCCURS before it.
  uint32_t record = 0;
  bool present = true;        // The item is in a chosen branch, and within its count.
  bool packs_occurs = false;  // Items follow the last occurrence rather than the room for all.
};

pb::ColumnType TypeOf(const Item& item);

struct ValueRules {
  const CodePage& code_page;
  Tag absent = Tag::kNull;
  bool lenient = false;  // What is no value, or lies past the record's end, is null.
};

// Adds a cell for each slot. Returns the first one that holds no value, or null.
const Slot* DecodeValues(const Item& item, std::span<const Slot> slots, const ValueRules& rules, Column& column);

}  // namespace dbe

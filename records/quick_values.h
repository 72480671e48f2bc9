// The usual values of the usual items, eight bytes at a time and with few branches. Whatever is unusual in any way is
// left to the general reader in item_values.cc, which alone knows the rules for it.
#pragma once

#include <vector>

#include "records/item_values.h"

namespace dbe {

// Adds a cell for each slot, and the index of each that is still to be read to `left`. False, adding nothing, if the
// item has no quick way. It reads up to kRecordSlackBytes on either side of a record.
bool DecodeQuickly(const Item& item, std::span<const Slot> slots, const CodePage& page, Column& column,
                   std::vector<uint32_t>& left);

}  // namespace dbe

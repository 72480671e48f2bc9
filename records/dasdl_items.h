// Where DMSII puts a data set's items.
#pragma once

#include "records/item.h"
#include "records/layout_text.h"

namespace dbe {

// `master_key` comes first, in words of its own, as the root's first children.
StatusOr<RecordDescription> ArrangeDmsRecord(const LayoutText& code, const Syntax& dataset,
                                             const std::vector<Item>& master_key, bool extended);

// One that DMSII keeps for itself, such as a count or a link.
bool IsControlItem(const Syntax& item);

}  // namespace dbe

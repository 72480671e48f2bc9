// COBOL's PICTURE strings.
#pragma once

#include <string_view>

#include "platform/status.h"
#include "records/item.h"

namespace dbe {

// The item that the picture gives under USAGE DISPLAY, with any sign embedded at its end.
StatusOr<Item> ReadPicture(std::string_view picture, bool decimal_comma);

}  // namespace dbe

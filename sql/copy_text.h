// The fields of COPY's text format.
#pragma once

#include <string>
#include <string_view>

namespace dbe::postgres {

inline constexpr std::string_view kCopyNull = "\\N";

void AppendCopyField(std::string_view text, std::string& out);
// For what the server or the function above wrote. The result may be a view of `storage`.
std::string_view UnescapeCopyField(std::string_view field, std::string& storage);

}  // namespace dbe::postgres

#include "audit/location.h"

#include <absl/strings/str_split.h>

#include <vector>

#include "platform/text.h"

namespace dbe {

StatusOr<Location> Location::Parse(std::string_view text) {
  std::vector<std::string> parts = absl::StrSplit(Absl(text), ':');
  if (parts.size() == 3) parts.emplace_back("0");
  if (parts.size() == 4) {
    const auto afn = ParseNumber<uint32_t>(parts[0]);
    const auto absn = ParseNumber<uint64_t>(parts[1]);
    const auto index = ParseNumber<uint32_t>(parts[2]);
    const auto part = ParseNumber<uint32_t>(parts[3]);
    if (afn && absn && index && part && *afn > 0) return Location{*afn, *absn, *index, *part};
  }
  return Invalid("\"{}\" is not a location; one looks like 3:121:5", text);
}

void Location::To(pb::Location* stored) const {
  stored->set_afn(afn);
  stored->set_absn(absn);
  stored->set_index(index);
  stored->set_part(part);
}

std::string Location::ToString() const {
  return part == 0 ? fmt::format("{}:{}:{}", afn, absn, index) : fmt::format("{}:{}:{}:{}", afn, absn, index, part);
}

void Position::To(pb::Position* stored) const {
  stored->set_lineage(identity.lineage);
  stored->set_filter(identity.filter);
  location.To(stored->mutable_location());
}

Status CheckIdentity(const Identity& held, const Identity& current) {
  if (held.lineage != current.lineage) {
    return OutOfRange(
        "the position is from another lineage ({}; the source has {}): capture was set up anew, or this "
        "is another database. Clone again",
        held.lineage, current.lineage);
  }
  if (held.filter != current.filter) {
    return OutOfRange("the source's filter has changed since the position was taken. Clone again");
  }
  return Ok();
}

}  // namespace dbe

#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "dbenterprise/v1/audit.pb.h"
#include "platform/status.h"

namespace dbe {

namespace pb = dbenterprise::v1;

// See Location in audit.proto.
struct Location {
  uint32_t afn = 0;
  uint64_t absn = 0;
  uint32_t index = 0;
  uint32_t part = 0;

  static Location From(const pb::Location& stored) {
    return {stored.afn(), stored.absn(), stored.index(), stored.part()};
  }
  static StatusOr<Location> Parse(std::string_view text);
  // Before every update of that audit file.
  static Location StartOfFile(uint32_t afn) { return {.afn = afn}; }

  void To(pb::Location* stored) const;
  std::string ToString() const;
  // The boundary just after the update at this location. An update's rows either all have a part, or it has one row.
  Location Next() const { return part == 0 ? Location{afn, absn, index + 1} : Location{afn, absn, index, part + 1}; }
  // The first block that lies wholly after this boundary.
  uint64_t NextBlock() const { return index == 0 ? absn : absn + 1; }

  // Whether some update may lie between `limit` and this boundary. None does between two names for a file's start.
  bool IsPast(Location limit) const { return *this > limit && !(afn == limit.afn && index == 0 && limit.absn == 0); }

  auto operator<=>(const Location&) const = default;
};

// Which history, seen through which filter, a location belongs to.
struct Identity {
  std::string lineage;
  std::string filter;

  bool operator==(const Identity&) const = default;
};

struct Position {
  Identity identity;
  Location location;

  static Position From(const pb::Position& stored) {
    return {{stored.lineage(), stored.filter()}, Location::From(stored.location())};
  }
  void To(pb::Position* stored) const;
  bool operator==(const Position&) const = default;
};

// Refuses a position that was taken under `held` when the source now has `current`.
Status CheckIdentity(const Identity& held, const Identity& current);

}  // namespace dbe

template <>
struct fmt::formatter<dbe::Location> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const dbe::Location& location, format_context& context) {
    return fmt::format_to(context.out(), "{}", location.ToString());
  }
};

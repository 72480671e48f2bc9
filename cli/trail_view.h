#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/json.h"
#include "cache/catalog.h"
#include "cache/lag.h"

namespace dbe {

// What commands show of a trail, as it was when read.
struct TrailView {
  std::optional<Tip> tip;
  std::vector<uint32_t> afns;
  std::vector<Location> extracts;
  uint64_t bytes = 0;
  std::vector<NamedReader> readers;
  std::map<std::string, Lag> reader_lags;

  static StatusOr<TrailView> Read(const TrailFolder& folder);

  // "audit files 1 to 3, 2.0 MiB, up to 3:12:4".
  std::string Summary() const;
  void PrintReaders(std::string_view indent) const;
  void Members(JsonLines& out) const;
  // The audit files that are kept for `reader`; empty if none is.
  std::optional<std::pair<uint32_t, uint32_t>> HeldFor(const NamedReader& reader) const;
};

void WriteLag(const Lag& lag, JsonLines& out);

// "audit file 3" or "audit files 3 to 5".
std::string AuditFiles(uint32_t first, uint32_t last);

}  // namespace dbe

// Which audit files a cache command is to fetch.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/trail_folder.h"

namespace dbe {

inline constexpr Location kNoEnd = {.afn = UINT32_MAX};

struct AfnRange {
  uint32_t first = 0;
  uint32_t last = UINT32_MAX;

  bool operator==(const AfnRange&) const = default;
};

// The words after SOURCE: [password [=] PW] [START [[-] END | +]]. Errors never repeat a word, which may be a password.
struct CacheWords {
  std::string password;
  std::optional<AfnRange> range;

  static StatusOr<CacheWords> Parse(const std::vector<std::string>& words);
};

// The same without a password.
StatusOr<std::optional<AfnRange>> ParseRange(const std::vector<std::string>& words);

// LastAFN.txt. Empty if the file is missing or blank.
StatusOr<std::optional<uint32_t>> ReadLastAfn(const TrailFolder& folder);
Status WriteLastAfn(const TrailFolder& folder, uint32_t afn);

struct CacheState {
  uint32_t first_afn = 0;
  uint32_t last_afn = 0;
  uint32_t next_afn = 0;  // Where it goes on: last_afn, or the one after if that is closed.
};

struct FetchPlan {
  std::optional<uint32_t> start;     // Where an empty cache begins.
  std::optional<uint32_t> backfill;  // The first of the files to put before those that the cache has.
};

// `host` is what upstream offers; it is empty, with last below first, before any file is offered.
StatusOr<FetchPlan> PlanFetch(const std::optional<AfnRange>& range, std::optional<uint32_t> last_afn,
                              const std::optional<CacheState>& cache, AfnRange host);

}  // namespace dbe

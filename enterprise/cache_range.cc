#include "enterprise/cache_range.h"

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>

#include "cli/trail_view.h"
#include "platform/text.h"

namespace dbe {
namespace {

Path LastAfnFile(const TrailFolder& folder) { return folder.path() / "LastAFN.txt"; }

// The name in other letter case is the same file to someone who comes from Windows.
Status AdoptOtherSpelling(const Path& file) {
  const std::vector<std::string> names = ListDirectory(file.parent_path()).value_or(std::vector<std::string>());
  const std::string own = file.filename().string();
  const auto other =
      std::ranges::find_if(names, [&](const std::string& name) { return name != own && Lower(name) == Lower(own); });
  if (other == names.end()) return Ok();
  if (std::ranges::count(names, own) == 0) return Rename(file.parent_path() / *other, file);
  return Invalid("{} has both {} and {}; delete the one that is out of date", file.parent_path().string(), own, *other);
}

Status CheckHostHas(uint32_t afn, AfnRange host) {
  if (afn >= host.first && afn <= host.last) return Ok();
  return OutOfRange("the host {} audit file {}; it has {}", afn < host.first ? "no longer has" : "has not reached", afn,
                    host.last < host.first ? "no closed file yet" : AuditFiles(host.first, host.last));
}

}  // namespace

StatusOr<CacheWords> CacheWords::Parse(const std::vector<std::string>& words) {
  CacheWords parsed;
  auto word = words.begin();
  std::string equals;
  if (word != words.end() && RE2::FullMatch(*word, "(?is)password(?:(=)(.*))?", &equals, &parsed.password)) {
    ++word;
    if (equals.empty() && word != words.end() && word->starts_with('=')) parsed.password = (word++)->substr(1);
    if (parsed.password.empty() && word != words.end()) parsed.password = *word++;
    if (parsed.password.empty()) return Invalid("`password` needs the host source's key after it");
  }
  if (word == words.end()) return parsed;
  std::string first, last, plus;
  const bool matched = RE2::FullMatch(absl::StrJoin(word, words.end(), " "),
                                      R"( *(\d+)(?: *(\+)|(?: *- *| +)(\d+))? *)", &first, &plus, &last);
  const std::optional<uint32_t> first_afn = ParseNumber<uint32_t>(first);
  const std::optional<uint32_t> last_afn =
      !plus.empty() ? UINT32_MAX : ParseNumber<uint32_t>(last.empty() ? first : last);
  if (!matched || !first_afn || !last_afn)
    return Invalid("after the source, expected [password [=] PW] [START [[-] END | +]], such as 3, 3-5 or 3+");
  if (*first_afn == 0) return Invalid("audit files are numbered from 1");
  if (*last_afn < *first_afn)
    return Invalid("the range {0}-{1} is reversed; did you mean {1}-{0}?", *first_afn, *last_afn);
  parsed.range = {*first_afn, *last_afn};
  return parsed;
}

StatusOr<std::optional<AfnRange>> ParseRange(const std::vector<std::string>& words) {
  const StatusOr<CacheWords> parsed = CacheWords::Parse(words);
  if (parsed.ok() && parsed->password.empty()) return parsed->range;
  return parsed.ok() || Message(parsed.status()).contains("password")
             ? Invalid("after the source, expected [START [[-] END | +]], such as 3, 3-5 or 3+")
             : parsed.status();
}

StatusOr<std::optional<uint32_t>> ReadLastAfn(const TrailFolder& folder) {
  DBE_TRY(AdoptOtherSpelling(LastAfnFile(folder)));
  const StatusOr<std::string> text = ReadFile(LastAfnFile(folder));
  if (absl::IsNotFound(text.status())) return std::nullopt;
  DBE_TRY(text.status());
  const std::string line = Trimmed(*text);
  const std::optional<uint32_t> afn = ParseNumber<uint32_t>(line);
  if (!afn && !line.empty()) {
    return Invalid("{} must hold one decimal number, saved as ASCII or UTF-8; correct it or delete it",
                   LastAfnFile(folder).string());
  }
  return afn == 0 ? std::nullopt : afn;
}

Status WriteLastAfn(const TrailFolder& folder, uint32_t afn) {
  return ReplaceFile(LastAfnFile(folder), fmt::format("{}\n", afn));
}

StatusOr<FetchPlan> PlanFetch(const std::optional<AfnRange>& range, std::optional<uint32_t> last_afn,
                              const std::optional<CacheState>& cache, AfnRange host) {
  AfnRange wanted = range.value_or(AfnRange{last_afn.value_or(host.first)});
  if (range && wanted.last != UINT32_MAX && wanted.last > host.last)
    DBE_TRY(CheckHostHas(wanted.first > host.last ? wanted.first : wanted.last, host));
  if (!cache) {
    if (range || (last_afn && *last_afn != host.last + 1)) DBE_TRY(CheckHostHas(wanted.first, host));
    return FetchPlan{.start = wanted.first};
  }
  if (range && wanted.first > host.last) DBE_TRY(CheckHostHas(wanted.first, host));
  // LastAFN.txt can ask only for what the host still has.
  if (!range)
    wanted.first = last_afn ? std::max(wanted.first, std::min(host.first, cache->first_afn))
                            : std::min(wanted.first, cache->first_afn);
  if (wanted.first < cache->first_afn) DBE_TRY(CheckHostHas(wanted.first, host));
  if (wanted.first > cache->last_afn + 1 || wanted.last < cache->first_afn - 1) {
    return OutOfRange("{} would leave a hole in what is here, which is {}; the host has {}",
                      range ? "that range" : fmt::format("LastAFN.txt, at {},", wanted.first),
                      AuditFiles(cache->first_afn, cache->last_afn), AuditFiles(host.first, host.last));
  }
  if (wanted.last >= cache->next_afn && cache->next_afn < host.first) {
    return OutOfRange("{}, so this copy cannot go on without a hole. Remove its folder to start at the host's oldest",
                      Message(CheckHostHas(cache->next_afn, host)));
  }
  return wanted.first < cache->first_afn ? FetchPlan{.backfill = wanted.first} : FetchPlan();
}

}  // namespace dbe

#include "enterprise/console_pass.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "platform/digest.h"
#include "platform/text.h"

namespace dbe {
namespace {

std::string PassUntil(const std::string& token, PassKind kind, int64_t expiry) {
  return fmt::format("{}.{}", expiry, KeyedHash(token, fmt::format("console {} {}", static_cast<int>(kind), expiry)));
}

}  // namespace

StatusOr<std::string> IssuePass(const Secret& owner_token, PassKind kind) {
  DBE_ASSIGN(const std::string token, owner_token.RevealKey());
  return PassUntil(
      token, kind,
      absl::ToUnixSeconds(absl::Now() + (kind == PassKind::kLink ? absl::Minutes(10) : absl::Hours(7 * 24))));
}

bool IsValidPass(const Secret& owner_token, PassKind kind, const std::string& pass) {
  const int64_t expiry = ParseNumber<int64_t>(pass.substr(0, pass.find('.'))).value_or(0);
  return absl::Now() < absl::FromUnixSeconds(expiry) &&
         std::ranges::any_of(
             owner_token.RevealKeys().value_or(std::vector<std::string>()),
             [&](const std::string& token) { return SameKey(pass, PassUntil(token, kind, expiry)); });
}

}  // namespace dbe

// What a browser holds in place of the owner token: a time limit, signed with that token. A link's pass is
// short-lived, since links are kept in histories, and is exchanged for a session's. A new token ends them all.
#pragma once

#include <absl/time/time.h>

#include "config/secret.h"

namespace dbe {

enum class PassKind { kLink, kSession };

StatusOr<std::string> IssuePass(const Secret& owner_token, PassKind kind);
bool IsValidPass(const Secret& owner_token, PassKind kind, const std::string& pass);

}  // namespace dbe

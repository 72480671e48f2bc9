#pragma once

#include "audit/json.h"
#include "dbenterprise/v1/replication.pb.h"

namespace dbe {

inline void WritePolicy(const pb::CheckpointPolicy& policy, JsonLines& out) {
  out.Object([&] {
    out.Key("audit_blocks").Unsigned(policy.audit_blocks());
    out.Key("updates").Unsigned(policy.updates());
    out.Key("transactions").Unsigned(policy.transactions());
    out.Key("seconds").Unsigned(policy.seconds());
    out.Key("every_quiet_point").Boolean(policy.every_quiet_point());
    out.Key("long_transactions").Boolean(policy.long_transactions());
  });
}

}  // namespace dbe

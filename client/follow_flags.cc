#include "audit/value_text.h"
#include "client/commands.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

Status ReadUntil(const std::string& text, SubscriptionOptions& options) {
  const std::optional<uint32_t> afn = ParseNumber<uint32_t>(text);
  const StatusOr<Location> location = Location::Parse(text);
  const std::optional<Cell> local = ParseTime(Tag::kTimestamp, text);
  const std::optional<Cell> zoned = ParseTime(Tag::kTimestampTz, text);
  if (afn && *afn > 0 && *afn < UINT32_MAX) {
    options.until = Location::StartOfFile(*afn + 1);
  } else if (location.ok()) {
    options.until = *location;
  } else if (zoned) {
    options.until_time = CellEpoch() + absl::Microseconds(zoned->word);
    if (local) {
      const absl::CivilSecond civil = absl::ToCivilSecond(*options.until_time, absl::UTCTimeZone());
      *options.until_time += absl::FromCivil(civil, LocalZone()) - absl::FromCivil(civil, absl::UTCTimeZone());
    }
  } else {
    return Invalid(
        "--until takes an audit file number, a location such as 3:121:5, or a time such as 2026-01-31T18:00:00Z");
  }
  return Ok();
}

bool HasEnd(const SubscriptionOptions& options) { return options.once || options.until || options.until_time; }

}  // namespace

StatusOr<SubscriptionOptions> FollowFlags::Check() const {
  SubscriptionOptions options = {.source = Lower(source), .reader = name, .once = once};
  if (!IsUtf8(source + name)) return Invalid("names must be UTF-8");
  if (!until.empty()) DBE_TRY(ReadUntil(until, options));
  if (!HasEnd(options)) options.patience = absl::InfiniteDuration();
  pb::CheckpointPolicy& policy = options.checkpoint;
  if (updates) policy.set_updates(*updates);
  if (transactions) policy.set_transactions(*transactions);
  if (audit_blocks) policy.set_audit_blocks(*audit_blocks);
  if (seconds) policy.set_seconds(*seconds);
  if (every_quiet_point) policy.set_every_quiet_point(*every_quiet_point);
  if (long_transactions) policy.set_long_transactions(*long_transactions);
  return options;
}

Status TargetFlags::CheckMode(const Target& target, bool cloning_all) const {
  for (const auto& [name, state] : target.datasets()) {
    if (!state.has_layout() || state.dropped() || Annotator::ModeOf(state.layout()) == mode()) continue;
    if (IsHistory(state.layout()) || history)
      return Invalid("this target was made {} --history; keep to that, or choose another target",
                     history ? "without" : "with");
    if (!cloning_all && !state.stale())
      return Invalid("this target was made {} --audit-columns; keep to that, or change it with `sync --clone`",
                     audit_columns ? "without" : "with");
  }
  return Ok();
}

StatusOr<std::unique_ptr<Target>> TargetFlags::Open(const std::string& source, bool plain) const {
  DBE_ASSIGN(const std::string url, Secret(to, ".").Reveal());
  DBE_ASSIGN(std::unique_ptr<Store> store, OpenStore({url, source, plain, raw_csv}));
  if (store->tables() == nullptr && mode() != Annotator::Mode::kNone) {
    return Invalid(
        "--audit-columns and --history are for SQL targets; this one keeps every update with its type and location "
        "anyway");
  }
  return std::make_unique<Target>(std::move(store), Target::Options{.take_over = take_over});
}

Status Ended(const SubscriptionOptions& options, const Status& status) {
  return absl::IsCancelled(status) && !HasEnd(options) ? Ok() : status;
}

}  // namespace dbe

// dbclient verify. It stages a fresh extract beside the replica and then, in one transaction, brings whichever is
// behind to the other's location and compares them. Without --repair, that transaction is rolled back.
#include <algorithm>

#include "client/cloner.h"
#include "client/commands.h"
#include "platform/system.h"
#include "platform/text.h"

namespace dbe {
namespace {

constexpr size_t kMostListed = 1000;

void List(const std::string& dataset, const std::vector<Difference>& differences) {
  for (const Difference& difference : std::span(differences).first(std::min(differences.size(), kMostListed))) {
    const char* kind = difference.found == 0 ? "missing" : difference.expected == 0 ? "extra" : "different";
    const int64_t rows = std::max(difference.expected, difference.found);
    PrintLine("{}: {} {}{}", Printable(dataset), kind, Printable(difference.key),
              rows > 1 ? fmt::format(", {} times", rows) : "");
  }
  if (differences.size() > kMostListed)
    PrintLine("{}: and {} more", Printable(dataset), differences.size() - kMostListed);
}

StatusOr<Annotator::Mode> CheckReplica(const Target& target, const std::string& source) {
  if (!target.position()) return Refused("the target holds no replica of {}; make one with `dbclient sync`", source);
  Annotator::Mode mode = Annotator::Mode::kNone;
  for (const auto& [name, state] : target.datasets()) {
    if (state.stale()) return Refused("the clone of {} has not finished; let `dbclient sync` finish it first", name);
    if (state.has_layout() && !state.dropped()) mode = Annotator::ModeOf(state.layout());
  }
  if (mode == Annotator::Mode::kHistory)
    return Invalid("a history holds more than the source does, and cannot be compared with it");
  return mode;
}

}  // namespace

Status Verify(Remote& remote, const std::string& source, const TargetFlags& target_flags, bool repair) {
  const SubscriptionOptions options = {.source = Lower(source)};
  const std::stop_token stop = StopOnSignals().get_token();
  DBE_ASSIGN(const std::string url, Secret(target_flags.to, ".").Reveal());
  DBE_ASSIGN(std::unique_ptr<Store> store, OpenStore({url, options.source}));
  if (store->tables() == nullptr)
    return Invalid("verify compares tables: --to takes sqlite:FILE or postgresql://USER@HOST/DATABASE");
  Target replica(std::move(store), {.temporary = true});
  DBE_TRY(replica.Lock());
  DBE_ASSIGN(const Annotator::Mode mode, CheckReplica(replica, options.source));
  replica.RollBack();

  Annotator annotator(mode);
  Stager stager(replica, annotator, options.source);
  DBE_ASSIGN(const Position fresh, Subscription(remote, options, stop).Clone(stager, [](pb::ExtractRequest& request) {
    request.set_fresh(true);
  }));
  const DataSetStates staged = replica.SetAside();
  DBE_TRY(replica.Lock());
  DBE_TRY(CheckReplica(replica, options.source).status());
  const Position held = replica.position().value_or(Position());
  DBE_TRY(CheckIdentity(held.identity, fresh.identity));
  DBE_TRY(Replay(remote, options, stop, annotator, replica, held, fresh.location, {}, held.location));
  DBE_TRY(replica.Settle());
  std::map<std::string, Location> starts;
  for (const auto& [name, state] : staged) {
    DBE_TRY(replica.Adopt(name, state));
    starts[name] = fresh.location;
  }
  DBE_TRY(Replay(remote, options, stop, annotator, replica, fresh, held.location, starts, held.location));

  const Location location = std::max(held.location, fresh.location);
  size_t differing = 0;
  for (const std::string& name : replica.adopted()) {
    DBE_ASSIGN(const std::vector<Difference> differences, replica.Compare(name, /*keep_if_different=*/repair));
    List(name, differences);
    differing += differences.size();
  }
  if (differing > 0 && !repair)
    return Refused("{}: found {} at {}; --repair mends them", options.source, Count(differing, "difference"), location);
  if (differing > 0) DBE_TRY(replica.Commit({held.identity, location}));
  PrintLine("{}: {}; the replica equals the source at {}{}", options.source,
            differing > 0
                ? "mended " + Count(differing, "difference")
                : fmt::format("compared {} in {}", Count(stager.rows(), "row"), Count(stager.tables(), "table")),
            location,
            remote.Describe(options.source).value_or(pb::SourceInfo()).held_back()
                ? ", which is as far as the server offers it"
                : "");
  return Ok();
}

}  // namespace dbe

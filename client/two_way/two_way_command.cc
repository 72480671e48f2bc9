// dbclient sync --two-way, and dbclient revisions.
#include <absl/strings/str_join.h>

#include <algorithm>

#include "audit/json.h"
#include "cli/output.h"
#include "client/commands.h"
#include "client/two_way/differences.h"
#include "client/two_way/receiver.h"
#include "config/units.h"
#include "platform/system.h"
#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr size_t kMostChanges = 100'000;

// Empty unless it has all rows, columns and before-images.
StatusOr<std::string> WholeLineage(Remote& remote, const std::string& source) {
  DBE_ASSIGN(const pb::SourceInfo info, remote.Describe(source));
  return info.earliest().filter().empty() && info.before_images() && !info.held_back() ? info.earliest().lineage() : "";
}

StatusOr<SiteSource> FindOwnSource(const std::vector<Remote*>& servers, const std::string& given,
                                   const std::vector<std::string>& lineages) {
  Status trouble;
  for (Remote* server : servers) {
    const StatusOr<pb::ListSourcesResponse> listed = server->ListSources();
    trouble.Update(listed.status());
    if (!listed.ok()) continue;
    for (const auto& source : listed->sources()) {
      if (!given.empty() && Lower(given) != source.name()) continue;
      const StatusOr<std::string> lineage = WholeLineage(*server, source.name());
      if (absl::IsUnavailable(lineage.status())) trouble.Update(lineage.status());
      if (lineage.ok() && !lineage->empty() && std::ranges::count(lineages, *lineage) > 0)
        return SiteSource{server, source.name(), *lineage};
    }
  }
  DBE_TRY(Within("the target's own source", trouble));
  return Refused(
      "the target must be captured too, whole and with before-images, and no such source was found. Prepare it, and "
      "say where it is served with --own-server and --own-key");
}

class TwoWaySync {
 public:
  TwoWaySync(Remote& remote, std::vector<Remote*> own_servers, SubscriptionOptions options, const SyncFlags& flags,
             Peer& peer, ReceiverOptions receiving, std::stop_token stop)
      : remote_(remote),
        own_servers_(std::move(own_servers)),
        options_(std::move(options)),
        flags_(flags),
        peer_(peer),
        receiving_(std::move(receiving)),
        stop_(std::move(stop)),
        compare_due_(flags.clone) {}

  Status Run() {
    Retrier retrier(options_.patience, stop_);
    for (size_t locked_out = 0;;) {
      const uint64_t before = totals_.updates + totals_.echoes;
      const Status status = Attempt();
      peer_.RollBack();
      if (totals_.updates + totals_.echoes != before) {
        retrier.Progressed();
        locked_out = 0;
      }
      // Fewer rows at a time are less likely to meet the application's locks.
      locked_out += absl::IsAborted(status) ? 2 : 0;
      receiving_.most_changes = std::max<size_t>(kMostChanges >> std::min<size_t>(locked_out, 20), 1);
      if (absl::IsUnimplemented(status) ||
          retrier.Again(absl::IsAborted(status) ? Unavailable("{}", Message(status)) : status))
        continue;
      DBE_TRY(Ended(options_, status));
      PrintLine("{}: took {}, with {}; held back {}", options_.source, Count(totals_.updates, "update"),
                Count(totals_.conflicts, "conflict"), totals_.echoes);
      return Ok();
    }
  }

 private:
  Status FindSites() {
    DBE_ASSIGN(const std::string lineage, WholeLineage(remote_, options_.source));
    if (lineage.empty())
      return Invalid(
          "two-way replication needs a source with all rows, columns and before-images, up to now; {} is filtered or "
          "held back",
          options_.source);
    DBE_ASSIGN(const std::vector<std::string> lineages, peer_.Lineages());
    if (std::ranges::count(lineages, lineage) > 0)
      return Invalid("--to names the source's own database, or a copy that has its capture setup");
    DBE_ASSIGN(const SiteSource own, FindOwnSource(own_servers_, flags_.own_source, lineages));
    sites_.emplace(SiteSource{&remote_, options_.source, lineage}, own,
                   std::set(flags_.ignored_writers.begin(), flags_.ignored_writers.end()));
    return Ok();
  }

  // A one-way sync hands over its place, and cannot go on afterwards.
  StatusOr<std::optional<Position>> TakeOverOneWay() {
    DBE_TRY(peer_.Query("SAVEPOINT one_way").status());
    const auto rows = peer_.Query(
        "DELETE FROM _dbenterprise_position WHERE source = $1 RETURNING lineage, filter, location", {options_.source});
    DBE_TRY(peer_
                .Query(rows.ok() ? "DELETE FROM _dbenterprise_datasets WHERE source = " + QuoteText(options_.source)
                                 : "ROLLBACK TO one_way")
                .status());
    return rows.ok() ? PositionIn(*rows) : std::nullopt;
  }

  StatusOr<TwoWayState> Start() {
    DBE_TRY(peer_.Begin());
    DBE_ASSIGN(TwoWayState state, LoadState(peer_, options_.source));
    DBE_TRY(peer_.Commit());
    const auto holds = [](const std::optional<Position>& position, const SiteSource& site) {
      return position && position->identity == Identity{site.lineage, ""};
    };
    if (state.incoming && !compare_due_) {
      if (holds(state.incoming, sites_->incoming()) && holds(state.own, sites_->own())) return state;
      return Refused("capture has been set up anew at one of the sites; start both directions anew with --clone");
    }
    std::vector<Revision> differences;
    DBE_ASSIGN(const Compared compared, CompareSites(*sites_, stop_, differences));
    DBE_TRY(sites_->Refresh());  // The target's audit is read only from the comparison on.
    DBE_TRY(peer_.Begin());
    if (!state.incoming) {
      DBE_ASSIGN(state.incoming, TakeOverOneWay());
    }
    // What can still be read is not skipped.
    const auto goes_on = [&](const std::optional<Position>& position, const SiteSource& site) {
      return holds(position, site) &&
             !Location::From(site.remote->Describe(site.name).value_or(pb::SourceInfo()).earliest().location())
                  .IsPast(position->location);
    };
    if (!goes_on(state.incoming, sites_->incoming())) state.incoming = compared.incoming;
    if (!goes_on(state.own, sites_->own())) state.own = compared.own;
    if (compare_due_) receiving_.reloads_ignored_to = compared.incoming.location;
    if (!differences.empty()) DBE_TRY(peer_.Log(differences));
    Versions marks;
    for (const LayoutPtr& layout : sites_->incoming_layouts())
      marks[TableMark(*layout)] = {0, sites_->incoming().lineage};
    DBE_TRY(peer_.StoreVersions(marks));
    DBE_TRY(SaveState(peer_, options_.source, state));
    DBE_TRY(peer_.Commit());
    compare_due_ = false;
    return state;
  }

  Status Attempt() {
    Subscription subscription(remote_, options_, stop_);
    DBE_TRY(subscription.Begin());
    const bool first = !sites_;
    if (first) DBE_TRY(FindSites());
    DBE_TRY(sites_->Refresh());
    if (first) sites_->WarnOfUnshared();
    DBE_ASSIGN(const TwoWayState state, Start());
    TwoWayReceiver receiver(*sites_, peer_, state, receiving_, totals_, stop_);
    const Status status = subscription.Follow(*state.incoming, receiver);
    if (absl::IsOutOfRange(status)) return Refused("{}, with --clone, which reports what differs", Message(status));
    DBE_TRY(status);
    return receiver.Finish();
  }

  Remote& remote_;
  const std::vector<Remote*> own_servers_;
  const SubscriptionOptions options_;
  const SyncFlags& flags_;
  Peer& peer_;
  ReceiverOptions receiving_;
  const std::stop_token stop_;
  bool compare_due_;
  std::optional<Sites> sites_;
  TwoWayReceiver::Totals totals_;
};

StatusOr<std::unique_ptr<Peer>> PeerAt(const std::string& to, const std::string& source) {
  DBE_ASSIGN(const std::string url, Secret(to, ".").Reveal());
  return OpenPeer(url, source);
}

}  // namespace

Status SyncTwoWay(Remote& remote, Remote& own_server, const FollowFlags& follow, const TargetFlags& target,
                  const SyncFlags& flags) {
  DBE_ASSIGN(SubscriptionOptions options, follow.Check());
  if (target.mode() != Annotator::Mode::kNone || !flags.clone_tables.empty())
    return Invalid("--two-way takes neither --audit-columns, --history nor --clone-table");
  const auto rule = std::ranges::find(kConflictRules, Lower(flags.conflicts.empty() ? "later" : flags.conflicts));
  if (rule == kConflictRules.end()) return Invalid("--conflicts takes later, source, target or stop");
  const StatusOr<absl::Duration> keep = ParseDuration(flags.keep_revisions.empty() ? "7d" : flags.keep_revisions);
  DBE_TRY(Within("--keep-revisions", keep.status()));
  const std::stop_token stop = StopOnSignals().get_token();
  DBE_ASSIGN(const std::unique_ptr<Peer> peer, PeerAt(target.to, options.source));
  // The receiver chooses among the quiet points, and tells the server itself how far it has committed.
  const ReceiverOptions receiving = {options.reader.empty() ? Printable(peer->name()) : options.reader,
                                     static_cast<ConflictRule>(rule - kConflictRules.begin()),
                                     *keep,
                                     kMostChanges,
                                     {}};
  options.reader.clear();
  if (!options.checkpoint.has_transactions()) options.checkpoint.set_transactions(100);
  return TwoWaySync(remote, {&own_server, &remote}, std::move(options), flags, *peer, receiving, stop).Run();
}

Status ListRevisions(const std::string& source, const std::string& to, const std::string& kind) {
  DBE_ASSIGN(const std::unique_ptr<Peer> peer, PeerAt(to, Lower(source)));
  const std::string columns =
      absl::StrJoin(kRevisionColumns, ", ", [](std::string* out, std::string_view name) { *out += name; });
  const auto rows = peer->Query(fmt::format("SELECT {} FROM _dbenterprise_revisions WHERE source = $1 AND (kind = $2 "
                                            "OR $2 = '' AND kind <> 'echo') ORDER BY logged_at, origin_time",
                                            columns),
                                {Lower(source), Lower(kind)});
  if (!rows.ok() && Message(rows.status()).contains("_dbenterprise_revisions"))
    return Refused("the target has no revision log; `sync --two-way` makes one");
  DBE_TRY(rows.status());
  JsonLines out;
  for (const std::vector<std::string>& row : *rows) {
    out.Clear();
    out.Object([&] {
      for (size_t column = 0; column < row.size(); ++column) {
        if (row[column].empty()) continue;
        out.Key(kRevisionColumns[column]);
        kRevisionColumns[column] == "key" || kRevisionColumns[column] == "losing_row" ? out.Raw(row[column])
                                                                                      : out.Text(row[column]);
      }
    });
    out.EndLine();
    DBE_TRY(WriteOutput(out.text()));
  }
  return Ok();
}

}  // namespace dbe

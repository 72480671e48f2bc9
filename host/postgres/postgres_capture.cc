#include "host/postgres/postgres_capture.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "host/postgres/publication.h"
#include "host/postgres/relation_resolver.h"
#include "host/postgres/slot_reader.h"
#include "host/postgres/values.h"
#include "platform/log.h"

namespace dbe {
namespace {

constexpr char kPublicationChanged[] = "the publication is gone, or its options, filters or comment were changed";
constexpr absl::Duration kWatchInterval = absl::Seconds(1);
constexpr absl::Duration kLockPatience = absl::Milliseconds(250);
constexpr absl::Duration kLongestSnapshotPatience = absl::Seconds(32);

std::string Plain(const std::string& obstacle) { return obstacle.substr(obstacle.starts_with("-- ") ? 3 : 0); }

// Where to go on. Log past the audit is read again unless the slot has passed it: after a restore it may hold updates
// where it had none before.
StatusOr<Lsn> ResumePoint(const postgres::Connection& queries, const std::string& source, const std::string& slot,
                          const Journal& journal) {
  const Lsn position = PgoutputDecoder::LsnOf(journal.capture_state());
  DBE_ASSIGN(const Lsn furthest, SlotReader::StoredPosition(journal));
  DBE_ASSIGN(const auto rows, queries.Query("SELECT confirmed_flush_lsn, wal_status, pg_current_wal_flush_lsn() "
                                            "FROM pg_replication_slots WHERE slot_name = $1",
                                            {slot}));
  if (rows.empty()) return Gap(source, fmt::format("the replication slot {} is gone", slot));
  if (rows[0][1] == "lost") return Gap(source, fmt::format("the server has removed log that the slot {} needed", slot));
  if (ParseLsn(rows[0][0]) > furthest) {
    return Gap(source,
               fmt::format("the audit ends at {}, but the slot {} is at {}: it was made again, or read by another",
                           LsnText(position), slot, rows[0][0]));
  }
  if (ParseLsn(rows[0][2]) < position) {
    return Gap(source, fmt::format("the audit ends at {}, but the log at {}: the database was restored",
                                   LsnText(position), rows[0][2]));
  }
  return std::max(position, ParseLsn(rows[0][0]));
}

class PostgresCapture final : public Capture {
 public:
  PostgresCapture(const PostgresSource& source, const CaptureContext& context, postgres::Connection queries,
                  Publication publication, Lsn position, bool& text_only)
      : source_(source),
        context_(context),
        journal_(context.journal),
        queries_(std::move(queries)),
        publication_(std::move(publication)),
        text_only_(text_only),
        resolver_(source, publication_.name(), queries_, journal_),
        decoder_(journal_, std::bind_front(&PostgresCapture::Resolve, this), position),
        reader_(source.url, publication_.name(), queries_, context_, decoder_) {
    ChooseForm();
  }

  Status CheckLog() const {
    DBE_ASSIGN(const bool continues, reader_.LogHasLastCommit());
    return continues ? Ok() : Gap(source_.name, "the log lacks the audit's last commit: the database was restored");
  }

  Status Poll(absl::Duration patience) override {
    if (absl::Now() >= last_watch_ + kWatchInterval) {
      waiting_ = Watch();
      if (!absl::IsAborted(waiting_)) DBE_TRY(waiting_);
    }
    return Step(patience);
  }

  Status waiting() const override { return waiting_.ok() ? left_out_ : waiting_; }

  Status CatchUp() override {
    DBE_ASSIGN(const Lsn mark, CommitMark());
    while (decoder_.position() < mark) DBE_TRY(Step(kWatchInterval));
    return Watch();
  }

  StatusOr<std::unique_ptr<Snapshot>> OpenSnapshot(const std::vector<std::string>& datasets) override {
    DBE_TRY(CatchUp());
    DBE_ASSIGN(std::unique_ptr<PostgresSnapshot> snapshot, Synchronize([&](const std::string& name) {
                 return datasets.empty() || std::ranges::count(datasets, name) > 0;
               }));
    return snapshot;
  }

 private:
  // The server cannot decode what was written while the publication had another name, even once it has ours again.
  Status Step(absl::Duration patience) {
    Status status = reader_.Step(patience);
    if (!Message(status).contains(fmt::format(R"(publication "{}" does not exist)", publication_.name())))
      return status;
    return Gap(source_.name, "the publication was gone or renamed when an update was written");
  }

  // Committing a message flushes the log, asynchronous commits included, and gives the stream something to show.
  StatusOr<Lsn> CommitMark() const {
    DBE_ASSIGN(const postgres::Row row,
               queries_.QueryRow("SET LOCAL synchronous_commit = local; "
                                 "SELECT pg_logical_emit_message(true, 'dbenterprise', ''::text)"));
    return ParseLsn(row[0]);
  }

  StatusOr<LayoutPtr> Resolve(const LoggedRelation& relation) {
    DBE_ASSIGN(LayoutPtr layout, resolver_.Resolve(relation));
    if (!layout || !reader_.binary() || HasKnownBinaryForms(*layout)) return layout;
    text_only_ = true;
    return Error(StatusCode::kUnimplemented, "{} has a new type; reading the log again as text", layout->dataset());
  }

  void ChooseForm() {
    reader_.UseBinary(!text_only_ && std::ranges::all_of(journal_.CurrentLayouts(), [](const LayoutPtr& layout) {
      return HasKnownBinaryForms(*layout);
    }));
  }

  bool ReloadIsDue() const {
    return std::ranges::any_of(journal_.datasets(),
                               [](const auto& entry) { return entry.second.marks.rows().empty(); });
  }

  // Returns the catalog with every table that can be captured published.
  StatusOr<PostgresCatalog> Publish() {
    DBE_ASSIGN(PostgresCatalog catalog, ReadCatalog(queries_, publication_.name(), source_.choice));
    DBE_ASSIGN(Publication publication, Publication::Find(queries_, source_.name));
    if (publication.lineage() != journal_.end().identity.lineage) return Gap(source_.name, kPublicationChanged);
    DBE_ASSIGN(const std::vector<std::string> transactions, publication.Align(queries_, catalog));
    for (const std::string& statements : transactions) {
      const Status status = RunTransaction(queries_, statements, kLockPatience);
      if (absl::IsAborted(status) || absl::IsNotFound(status))
        return Error(StatusCode::kAborted, "waiting for a lock, to run: {}", statements);
      DBE_TRY(status);
    }
    left_out_ = Ok();
    for (const auto& [name, table] : catalog.tables) {
      const std::string obstacle = table.Obstacle();
      if (obstacle.empty()) continue;
      // Going on without a table that clients have would leave their copies silently stale.
      if (journal_.datasets().contains(name))
        return Refused("{} can no longer be captured; mend this, or leave it out with `tables`: {}", name,
                       Plain(obstacle));
      left_out_.Update(
          Refused("the new table {} is left out; mend this, or leave it out with `tables`: {}", name, Plain(obstacle)));
    }
    if (transactions.empty()) return catalog;
    return ReadCatalog(queries_, publication_.name(), source_.choice);
  }

  Status Watch() {
    last_watch_ = absl::Now();
    DBE_ASSIGN(const std::string stamp, CatalogStamp(queries_));
    if (stamp == settled_stamp_ && !ReloadIsDue()) return Ok();
    DBE_ASSIGN(const PostgresCatalog catalog, Publish());
    bool changed = false;
    size_t present = 0;
    for (const auto& [name, table] : catalog.tables) {
      if (!table.IsPublished()) continue;
      ++present;
      const TableChange change = Compare(journal_, table);
      if (change == TableChange::kMarksOnly) journal_.SetMarks(name, table.marks);
      changed |= change > TableChange::kMarksOnly;
    }
    if (changed || present != journal_.datasets().size())
      DBE_TRY(Synchronize([](const std::string&) { return false; }).status());
    // Rights are not in the stamp, so a table that lacks one is looked at each time.
    if (present == catalog.tables.size()) settled_stamp_ = stamp;
    return journal_.Commit();
  }

  StatusOr<std::unique_ptr<PostgresSnapshot>> TakeSnapshot() {
    const Status held_up = absl::AbortedError("a snapshot is waiting for a long transaction or a lock in the database");
    if (!blockers_end_.empty()) {
      DBE_ASSIGN(const postgres::Row row,
                 queries_.QueryRow("SELECT pg_snapshot_xmin(pg_current_snapshot()) >= $1::xid8", {blockers_end_}));
      if (row[0] != "t") return held_up;
    }
    // A reload has no commit of its own, so this one is its witness against a restore.
    DBE_TRY(CommitMark().status());
    auto snapshot = PostgresSnapshot::Take(source_, publication_.name(), snapshot_patience_);
    if (snapshot.ok()) {
      blockers_end_.clear();
      snapshot_patience_ = kLockPatience;
      return snapshot;
    }
    // The stream is still sound, so this need not stop capture.
    if (!absl::IsAborted(snapshot.status()))
      return Error(StatusCode::kAborted, "cannot take a snapshot: {}", Message(snapshot.status()));
    DBE_ASSIGN(const postgres::Row row, queries_.QueryRow("SELECT pg_current_xact_id()"));
    blockers_end_ = row[0];
    // Where long transactions always overlap, only a longer wait can succeed.
    snapshot_patience_ = std::min(2 * snapshot_patience_, kLongestSnapshotPatience);
    return held_up;
  }

  // Brings the journal, and its data sets, to the point of a new snapshot.
  StatusOr<std::unique_ptr<PostgresSnapshot>> Synchronize(absl::FunctionRef<bool(const std::string&)> will_be_read) {
    DBE_ASSIGN(std::unique_ptr<PostgresSnapshot> snapshot, TakeSnapshot());
    DBE_TRY(reader_.ReadExactlyTo(snapshot->lsn()));
    std::vector<Table> present;
    std::set<std::string> locked;
    for (const auto& [name, table] : snapshot->catalog().tables) {
      if (!table.IsPublished() && journal_.datasets().contains(name))
        return absl::AbortedError("a table changed while a snapshot was being taken");
      if (!table.IsPublished()) continue;
      present.push_back(table);
      if (will_be_read(name) || Compare(journal_, table) == TableChange::kReload) locked.insert(name);
    }
    DBE_TRY(snapshot->Lock(locked, queries_));
    reader_.LeaveStream();
    journal_.Begin(absl::ToUnixMicros(absl::Now()));
    for (const Table& table : present) {
      const TableChange change = Compare(journal_, snapshot->catalog().tables.at(table.layout.dataset()));
      if (change == TableChange::kReload) {
        const Status status = Reload(journal_, table, *snapshot, context_.stop);
        // Half a reload cannot simply be tried again.
        DBE_TRY(absl::IsAborted(status) ? Unavailable("{}", Message(status)) : status);
      }
      if (change == TableChange::kLayout) DBE_TRY(journal_.Define(table).status());
    }
    DBE_TRY(journal_.ForgetAllBut(present));
    DBE_TRY(journal_.End(decoder_.CaptureState()));
    DBE_TRY(journal_.Commit());
    text_only_ = false;
    ChooseForm();
    return snapshot;
  }

  const PostgresSource& source_;
  const CaptureContext context_;
  Journal& journal_;
  const postgres::Connection queries_;
  const Publication publication_;
  bool& text_only_;
  RelationResolver resolver_;
  PgoutputDecoder decoder_;
  SlotReader reader_;

  absl::Time last_watch_;
  std::string settled_stamp_;
  Status left_out_;
  Status waiting_;
  std::string blockers_end_;  // A transaction id above those that held up the last snapshot.
  absl::Duration snapshot_patience_ = kLockPatience;
};

}  // namespace

StatusOr<std::unique_ptr<Capture>> ConnectPostgres(const PostgresSource& source, const CaptureContext& context,
                                                   bool& text_only) {
  DBE_ASSIGN(postgres::Connection queries, postgres::Connection::Open(source.url));
  DBE_ASSIGN(Publication publication, Publication::Find(queries, source.name));
  if (publication.lineage() != context.journal.end().identity.lineage) return Gap(source.name, kPublicationChanged);
  DBE_ASSIGN(const Lsn position, ResumePoint(queries, source.name, publication.name(), context.journal));
  auto capture = std::make_unique<PostgresCapture>(source, context, std::move(queries), std::move(publication),
                                                   position, text_only);
  DBE_TRY(capture->CheckLog());
  return capture;
}

}  // namespace dbe

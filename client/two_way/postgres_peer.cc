// A PostgreSQL database in two-way replication. Rows travel as one array of text for each column, or by COPY.
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "audit/value_text.h"
#include "client/postgres/change_set.h"
#include "client/postgres/copy_fields.h"
#include "client/two_way/peer.h"
#include "host/origin_marks.h"
#include "sql/quote.h"

namespace dbe {
namespace {

// Under the usual deadlock_timeout, so that in a deadlock it is we who give way and not the application. Each statement
// looks up a batch's keys, for which a scan of the table is never the better plan.
constexpr char kPeerSettings[] =
    "SET lock_timeout = '300ms'; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off; SET work_mem = "
    "'64MB'; SET search_path = public";

constexpr char kSameKey[] = "t.{1} {3} u.c{0}::{2}";

// Fewer rows would not pay for the further round trips.
constexpr size_t kFewestCopied = 64;

class ArrayText {
 public:
  void Add(std::string_view text) {
    AppendArrayItem(text, text_);
    text_ += ',';
  }
  void Add(const Cell& cell) {
    storage_.clear();
    if (cell.tag <= Tag::kNotSent) {
      text_ += "NULL,";
    } else if (cell.tag == Tag::kInteger) {
      text_.append(InputText(cell, storage_)) += ',';
    } else {
      Add(InputText(cell, storage_));
    }
  }
  std::string Take() {
    if (text_.size() > 1) text_.pop_back();
    return std::exchange(text_, "{") + "}";
  }

 private:
  std::string text_ = "{";
  std::string storage_;
};

class PostgresPeer final : public Peer {
 public:
  PostgresPeer(std::string url, std::string source) : url_(std::move(url)), source_(std::move(source)) {}

  std::string name() const override { return postgres::DescribeUrl(url_); }

  StatusOr<std::vector<std::string>> Lineages() override {
    DBE_ASSIGN(const auto rows, Query("SELECT split_part(obj_description(oid, 'pg_publication'), ' ', 1) FROM "
                                      "pg_publication WHERE starts_with(pubname, 'dbenterprise_')",
                                      {}));
    std::vector<std::string> lineages;
    std::ranges::transform(rows, std::back_inserter(lineages), [](const postgres::Row& row) { return row[0]; });
    return lineages;
  }

  Status Begin() override {
    DBE_TRY(Connect());
    if (!has_tables_) {
      DBE_TRY(connection_.Run("SELECT pg_advisory_xact_lock(hashtext('_dbenterprise_'));" +
                              fmt::format(kTwoWayTables, "timestamptz", R"(COLLATE "C")") +
                              "; CREATE INDEX IF NOT EXISTS _dbenterprise_revisions_age ON _dbenterprise_revisions "
                              "USING brin (logged_at)"));
    }
    has_tables_ = true;
    origins_.clear();
    return connection_.Run(fmt::format(
        "BEGIN; SET CONSTRAINTS ALL DEFERRED; SELECT pg_advisory_xact_lock(hashtext('_dbenterprise_'), hashtext({}))",
        QuoteText(source_)));
  }

  Status Commit() override {
    // A sequence that takes greater steps keeps the sites' keys apart, and must keep its own.
    for (const auto& [sequence, value] : std::exchange(sequence_values_, {}))
      DBE_TRY(
          connection_.Run(std::string(kAdvanceSequence) + " AND seqincrement = 1", {sequence, std::to_string(value)}));
    return connection_.Run("COMMIT");
  }

  void RollBack() override {
    tables_.clear();
    sequence_values_.clear();
    if (connection_.alive()) connection_.Run("ROLLBACK").IgnoreError();
  }

  StatusOr<std::vector<postgres::Row>> Query(const std::string& sql,
                                             const std::vector<std::string>& parameters) override {
    DBE_TRY(Connect());
    return connection_.Query(sql, parameters);
  }

  Status StoreVersions(const Versions& versions) override {
    // In the index's order, which is quicker.
    std::vector<std::pair<std::string_view, const Version*>> sorted;
    sorted.reserve(versions.size());
    for (const auto& [key, version] : versions) sorted.emplace_back(key, &version);
    std::ranges::sort(sorted);
    const auto known = std::ranges::stable_partition(sorted, [](const auto& entry) { return entry.second->is_first; });
    DBE_ASSIGN(const bool copied, CopyVersions({sorted.begin(), known.begin()}));
    if (copied && known.empty()) return Ok();
    std::array<ArrayText, 3> arrays;
    for (const auto& [key, version] : std::span(copied ? known.begin() : sorted.begin(), sorted.end())) {
      arrays[0].Add(key);
      arrays[1].Add(Cell::Word(Tag::kInteger, version->time));
      arrays[2].Add(version->site);
    }
    return connection_.Run(
        "INSERT INTO _dbenterprise_versions SELECT $1, * FROM unnest($2::text[], $3::bigint[], $4::text[]) ON CONFLICT "
        "(source, key) DO UPDATE SET version = excluded.version, site = excluded.site",
        {source_, arrays[0].Take(), arrays[1].Take(), arrays[2].Take()});
  }

  Status LoadVersions(const std::vector<std::string_view>& keys, Versions& found) override {
    ArrayText array;
    for (const std::string_view key : keys) array.Add(key);
    DBE_ASSIGN(const auto rows, connection_.Query("SELECT key, version, site FROM unnest($2::text[]) key JOIN "
                                                  "_dbenterprise_versions USING (key) WHERE source = $1",
                                                  {source_, array.Take()}));
    for (const postgres::Row& row : rows) found[row[0]] = {std::stoll(row[1]), row[2]};
    return Ok();
  }

  Status Log(const std::vector<Revision>& revisions) override {
    const std::string now = ToText(TimeCell(absl::Now()));
    std::string rows;
    for (const Revision& revision : revisions) {
      for (const std::string& value : RevisionRow(revision, source_, now)) {
        AppendTextField(value.empty() ? Cell() : Cell::Bytes(Tag::kText, value), rows);
        rows += '\t';
      }
      rows.back() = '\n';
    }
    return connection_.CopyIn("COPY _dbenterprise_revisions FROM STDIN", rows);
  }

  Status Read(const SharedTable& table, std::span<const RowRef> keys,
              absl::FunctionRef<void(size_t, std::span<const Cell>)> take) override {
    DBE_ASSIGN(const Described* described, Describe(table));
    std::vector<std::string> arrays;
    std::vector<std::string> inputs;
    for (const size_t column : table.key) {
      ArrayText array;
      for (const RowRef& key : keys) array.Add(key.At(table.columns[column]));
      arrays.push_back(array.Take());
      inputs.push_back(fmt::format("${}::text[]", arrays.size()));
    }
    const auto append_value = [](std::string* out, const TargetColumn* column) {
      *out += fmt::format("'=' || t.{}::text", column->name);
    };
    DBE_ASSIGN(
        const auto rows,
        connection_.Query(
            fmt::format(
                "SELECT {}, u.n FROM unnest({}) WITH ORDINALITY u ({}, n) JOIN {} t ON {} FOR NO KEY UPDATE OF t",
                absl::StrJoin(described->columns, ", ", append_value), absl::StrJoin(inputs, ", "),
                Each(*described, table.key, "c{0}", ", "), described->table.name,
                Each(*described, table.key, kSameKey, " AND ")),
            arrays));
    std::vector<Cell> cells(table.columns.size());
    for (const postgres::Row& row : rows) {
      for (size_t column = 0; column < cells.size(); ++column)
        cells[column] = row[column].empty() ? Cell() : Cell::Bytes(Tag::kText, std::string_view(row[column]).substr(1));
      take(std::stoul(row.back()) - 1, cells);
    }
    return Ok();
  }

  StatusOr<size_t> AddOrigin(const pb::Origin& origin) override {
    const auto [entry, added] = origins_.try_emplace(origin.SerializeAsString(), origins_.size());
    if (added)
      DBE_TRY(connection_.Run("SELECT pg_logical_emit_message(true, $1, decode($2, 'hex'))",
                              {std::string(kOriginPrefix), absl::BytesToHexString(entry->first)}));
    return entry->second;
  }

  // One statement, at whose end foreign keys are checked. Tables that have none get their many inserts after it.
  Status Apply(std::span<const Write> writes) override {
    std::map<std::tuple<Write::Kind, const SharedTable*, std::vector<bool>>, std::vector<const Write*>> groups;
    for (const Write& write : writes) groups[{write.kind, write.table, write.left_out}].push_back(&write);
    Steps steps;
    std::string suspend;
    std::string resume;
    std::vector<std::string> counts;
    std::vector<std::pair<const Described*, const std::vector<const Write*>*>> copies;
    for (const auto& [group, members] : groups) {
      DBE_ASSIGN(const Described* described, Describe(*members.front()->table));
      if (described->takes_copy && members.front()->kind == Write::Kind::kInsert && members.size() >= kFewestCopied &&
          !ColumnsSent(*members.front()).empty()) {
        copies.emplace_back(described, &members);
        continue;
      }
      // A step runs when its result is asked for, so this fixes their order.
      counts.push_back(fmt::format("(SELECT count(*) FROM {})", steps.Add(Step(*described, members, steps))));
      for (const auto& [table, trigger] :
           as_replica_ ? decltype(described->table.triggers)() : described->table.triggers) {
        suspend += fmt::format("ALTER TABLE ONLY {} DISABLE TRIGGER {}; ", table, trigger);
        resume += fmt::format("ALTER TABLE ONLY {} ENABLE TRIGGER {}; ", table, trigger);
      }
    }
    // What the user's triggers do at the first site is in its audit already.
    if (!suspend.empty()) DBE_TRY(connection_.Run(suspend));
    if (!counts.empty()) DBE_TRY(steps.Run(connection_, "SELECT " + absl::StrJoin(counts, ", ")));
    for (const auto& [described, members] : copies) DBE_TRY(Copy(*described, *members));
    return resume.empty()
               ? Ok()
               : connection_.Run("SET CONSTRAINTS ALL IMMEDIATE; " + resume + "SET CONSTRAINTS ALL DEFERRED");
  }

 private:
  struct Described {
    LayoutPtr source;  // With `table`, it keeps the layouts from being taken for later ones.
    TargetTable table;
    std::vector<const TargetColumn*> columns;  // For each shared one.
    std::string oid;
    bool takes_copy = false;  // Each row is then logged, in the order given.
  };

  // False if some key has a version already.
  StatusOr<bool> CopyVersions(std::span<const std::pair<std::string_view, const Version*>> versions) {
    if (versions.size() < kFewestCopied) return versions.empty();
    std::string rows;
    for (const auto& [key, version] : versions) {
      rows.append(source_) += '\t';
      AppendTextField(Cell::Bytes(Tag::kText, key), rows);
      AppendTextField(Cell::Word(Tag::kInteger, version->time), rows += '\t');
      AppendTextField(Cell::Bytes(Tag::kText, version->site), rows += '\t');
      rows += '\n';
    }
    DBE_TRY(connection_.Run("SAVEPOINT versions"));
    const Status status = connection_.CopyIn("COPY _dbenterprise_versions FROM STDIN", rows);
    if (!absl::IsFailedPrecondition(status)) DBE_TRY(status);
    DBE_TRY(connection_.Run(status.ok() ? "RELEASE versions" : "ROLLBACK TO versions; RELEASE versions"));
    return status.ok();
  }

  static std::vector<size_t> ColumnsSent(const Write& write) {
    std::vector<size_t> sent;
    for (size_t column = 0; column < write.table->columns.size(); ++column) {
      if (std::ranges::count(write.table->key, column) > 0 ||
          (write.kind != Write::Kind::kDelete && (write.left_out.empty() || !write.left_out[column])))
        sent.push_back(column);
    }
    return sent;
  }

  Cell ValueSent(const Described& described, const Write& write, size_t column) {
    const Cell cell = write.row.At(write.table->columns[column]);
    if (const std::string& sequence = described.columns[column]->sequence;
        !sequence.empty() && cell.tag == Tag::kInteger)
      sequence_values_[sequence] = std::max(sequence_values_[sequence], cell.word);
    return cell;
  }

  Status Copy(const Described& described, const std::vector<const Write*>& writes) {
    const std::vector<size_t> sent = ColumnsSent(*writes.front());
    std::string stamps = described.oid;
    std::string rows;
    for (const Write* write : writes) {
      fmt::format_to(std::back_inserter(stamps), "\n{} {}", write->origin, write->version);
      for (const size_t column : sent) {
        AppendTextField(ValueSent(described, *write, column), rows);
        rows += '\t';
      }
      rows.back() = '\n';
    }
    DBE_TRY(
        connection_.Run("SELECT pg_logical_emit_message(true, $1, $2::text)", {std::string(kStampsPrefix), stamps}));
    return connection_.CopyIn(
        fmt::format("COPY {} ({}) FROM STDIN", described.table.name, Each(described, sent, "{1}", ", ")), rows);
  }

  Status Connect() {
    if (connection_.alive()) return Ok();
    DBE_ASSIGN(connection_, postgres::Connection::Open(url_));
    as_replica_ = connection_.Run("SET session_replication_role = replica").ok();
    return connection_.Run(kPeerSettings);
  }

  StatusOr<const Described*> Describe(const SharedTable& shared) {
    const std::pair key(shared.source.get(), shared.own.get());
    if (const auto known = tables_.find(key); known != tables_.end()) return &known->second;
    DBE_ASSIGN(TargetTable table,
               TargetTable::Read(connection_, {shared.own->table(), shared.own, Place::Kind::kTakenOver}, *shared.own));
    if (!table.exists || !table.missing.empty())
      return Error(StatusCode::kAborted, "{} is being changed at the target", shared.own->dataset());
    DBE_ASSIGN(
        const postgres::Row facts,
        connection_.QueryRow("SELECT oid, relkind = 'r' AND NOT (relhastriggers OR relhasrules OR relrowsecurity) "
                             "FROM pg_class WHERE oid = $1::regclass",
                             {table.name}));
    Described& described = tables_[key] = {shared.source, std::move(table), {}, facts[0], facts[1] == "t"};
    for (const SharedColumn& column : shared.columns)
      described.columns.push_back(&*std::ranges::find(described.table.columns, column.own, &TargetColumn::source));
    return &described;
  }

  // `pattern` for each, with {0} its number, {1} its name, {2} its type and {3} its equality.
  static std::string Each(const Described& described, const std::vector<size_t>& columns, std::string_view pattern,
                          const char* separator) {
    return absl::StrJoin(columns, separator, [&](std::string* out, size_t column) {
      *out += fmt::format(fmt::runtime(pattern), column, described.columns[column]->name,
                          described.columns[column]->bare_type, described.columns[column]->equals);
    });
  }

  std::string Step(const Described& described, const std::vector<const Write*>& writes, Steps& steps) {
    const Write& first = *writes.front();
    const SharedTable& table = *first.table;
    const std::vector<size_t> sent = ColumnsSent(first);
    std::vector<size_t> set;
    std::vector<std::string> inputs;
    for (const size_t column : sent) {
      if (std::ranges::count(table.key, column) == 0 && !described.columns[column]->always_identity)
        set.push_back(column);
      ArrayText array;
      for (const Write* write : writes) array.Add(ValueSent(described, *write, column));
      inputs.push_back(steps.Parameter(array.Take()) + "::text[]");
    }
    ArrayText stamps;
    for (const Write* write : writes) stamps.Add(fmt::format("{} {}", write->origin, write->version));
    const std::string stamp_array = steps.Parameter(stamps.Take()) + "::text[]";
    const std::string rows = fmt::format("unnest({}, {}) u ({}, stamp)", absl::StrJoin(inputs, ", "), stamp_array,
                                         Each(described, sent, "c{0}", ", "));
    const auto stamped = [](std::string_view stamp) {
      return fmt::format("RETURNING pg_logical_emit_message(true, '{}', {})", kStampPrefix, stamp);
    };
    const std::string matches = Each(described, table.key, kSameKey, " AND ");
    const std::string& name = described.table.name;
    if (first.kind == Write::Kind::kDelete)
      return fmt::format("DELETE FROM {} t USING {} WHERE {} {}", name, rows, matches, stamped("u.stamp"));
    if (first.kind == Write::Kind::kUpdate) {
      // With nothing to set, the row is still written, so that its version travels.
      const std::string assignments = set.empty() ? Each(described, {table.key.front()}, "{1} = t.{1}", "")
                                                  : Each(described, set, "{1} = u.c{0}::{2}", ", ");
      return fmt::format("UPDATE {} t SET {} FROM {} WHERE {} {}", name, assignments, rows, matches,
                         stamped("u.stamp"));
    }
    // An insert's RETURNING cannot see its input, so each row leaves its stamp in a setting just before it is inserted.
    return fmt::format(
        "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {} WHERE set_config('dbenterprise.stamp', u.stamp, "
        "true) IS NOT NULL {}",
        name, Each(described, sent, "{1}", ", "), Each(described, sent, "u.c{0}::{2}", ", "), rows,
        stamped("current_setting('dbenterprise.stamp')"));
  }

  const std::string url_;
  const std::string source_;
  postgres::Connection connection_;
  bool as_replica_ = false;
  bool has_tables_ = false;
  std::map<std::pair<const Layout*, const Layout*>, Described> tables_;
  std::map<std::string, size_t> origins_;
  std::map<std::string, int64_t> sequence_values_;
};

}  // namespace

std::unique_ptr<Peer> OpenPostgresPeer(const std::string& url, const std::string& source) {
  return std::make_unique<PostgresPeer>(url, source);
}

}  // namespace dbe

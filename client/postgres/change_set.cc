#include "client/postgres/change_set.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "platform/text.h"
#include "sql/copy_text.h"

namespace dbe {
namespace {

using Change = ChangeSet::Change;

constexpr size_t kFullSetChanges = 100'000;
constexpr size_t kFullSetBytes = 12 << 20;
constexpr size_t kBlockBytes = 256 << 10;

// One table's changes, merged.
struct Net {
  std::vector<std::string_view> old_rows;  // Identities to delete; without a key, one for each row.
  std::vector<std::string_view> new_rows;
};

// `trusting` takes a create at its word that the key is new, which spares a delete.
Net MergeByKey(const ChangeSet::Table& table, std::span<const Change* const> changes, bool trusting) {
  struct Fate {
    std::string_view key;
    std::string_view row;  // Empty if it ends deleted.
    bool existed;
  };
  std::vector<Fate> fates;
  absl::flat_hash_map<std::string_view, uint32_t> index(changes.size());
  const auto settle = [&](std::string_view key, std::string_view row, bool existed) {
    const auto [entry, added] = index.try_emplace(key, static_cast<uint32_t>(fates.size()));
    if (added) fates.push_back({key, row, existed});
    fates[entry->second].row = row;
  };
  for (const Change* change : changes) {
    const bool keeps_key = change->type == UpdateType::kModify && change->old_identity == change->new_identity;
    if (HasBefore(change->type) && !keeps_key) settle(change->old_identity, {}, true);
    if (HasAfter(change->type)) settle(change->new_identity, change->new_row, keeps_key || !trusting);
  }
  Net net;
  for (const Fate& fate : fates) {
    if (fate.existed && (!table.in_place || fate.row.empty())) net.old_rows.push_back(fate.key);
    if (!fate.row.empty()) net.new_rows.push_back(fate.row);
  }
  return net;
}

// A delete cancels the latest create of an equal row.
Net MergeAsBag(std::span<const Change* const> changes) {
  Net net;
  absl::flat_hash_map<std::string_view, std::vector<size_t>> created;
  for (const Change* change : changes) {
    if (HasBefore(change->type)) {
      std::vector<size_t>& equals = created[change->old_identity];
      if (equals.empty()) {
        net.old_rows.push_back(change->old_identity);
      } else {
        net.new_rows[equals.back()] = {};
        equals.pop_back();
      }
    }
    if (!HasAfter(change->type)) continue;
    created[change->new_identity].push_back(net.new_rows.size());
    net.new_rows.push_back(change->new_row);
  }
  std::erase(net.new_rows, std::string_view());
  return net;
}

Net Merge(const ChangeSet::Table& table, std::span<const Change* const> changes, bool trusting) {
  const bool only_adds = std::ranges::none_of(changes, [](const Change* change) { return HasBefore(change->type); });
  if (!only_adds || (!table.key.empty() && (!trusting || table.in_place)))
    return table.key.empty() ? MergeAsBag(changes) : MergeByKey(table, changes, trusting);
  Net net;
  for (const Change* change : changes) net.new_rows.push_back(change->new_row);
  return net;
}

// A query that gives `lines` as typed rows of `columns`, through one array parameter a column.
std::string RowsQuery(const std::vector<const TargetColumn*>& columns, std::span<const std::string_view> lines,
                      bool sized, Steps& steps) {
  if (columns.empty()) return fmt::format("SELECT FROM generate_series(1, {})", lines.size());
  std::vector<std::string> arrays(columns.size());
  std::string storage;
  for (std::string_view line : lines) {
    for (std::string& array : arrays) {
      const std::string_view field =
          line.substr(0, std::ranges::find_if(line, [](char c) { return c == '\t' || c == '\n'; }) - line.begin());
      line.remove_prefix(std::min(line.size(), field.size() + 1));
      if (field == postgres::kCopyNull) {
        array += ",NULL";
        continue;
      }
      array += ',';
      AppendArrayItem(postgres::UnescapeCopyField(field, storage), array);
    }
  }
  std::vector<std::string> values;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!lines.empty()) arrays[i].erase(0, 1);
    values.push_back(fmt::format("unnest({}::text[])::{} AS {}", steps.Parameter("{" + arrays[i] + "}"),
                                 sized ? columns[i]->type : columns[i]->bare_type, columns[i]->name));
  }
  return "SELECT " + absl::StrJoin(values, ", ");
}

std::vector<const TargetColumn*> ColumnsWhere(const ChangeSet::Table& table, bool annotations_too) {
  std::vector<const TargetColumn*> columns;
  for (const TargetColumn& column : table.columns) {
    if (annotations_too || !column.annotation) columns.push_back(&column);
  }
  return columns;
}

// The condition on `t` for the rows to delete.
std::string Gone(const ChangeSet::Table& table, const Net& net, Steps& steps) {
  if (net.old_rows.empty()) return "false";
  if (!table.key.empty()) {
    std::vector<const TargetColumn*> key;
    key.reserve(table.key.size());
    for (const size_t index : table.key) key.push_back(&table.columns[index]);
    return fmt::format("EXISTS (SELECT FROM ({}) g WHERE {})", RowsQuery(key, net.old_rows, /*sized=*/false, steps),
                       table.EachOfKey("t.{0} {3} g.{0}", " AND "));
  }
  // Not every type has an equality, so rows are compared as text. A deferrable key at least lets an index help.
  const std::vector<const TargetColumn*> columns = ColumnsWhere(table, /*annotations_too=*/false);
  const auto row_of = [&](std::string_view alias) {
    return fmt::format("ROW({})::text", absl::StrJoin(columns, ", ", [&](std::string* out, const TargetColumn* column) {
                         *out += fmt::format("{}.{}", alias, column->name);
                       }));
  };
  std::string group = "1";
  std::string join;
  for (const TargetColumn* column : columns) {
    if (std::ranges::count(table.place.layout->deferrable_key(), column->source) == 0) continue;
    group += ", g." + column->name;
    join += fmt::format(" AND x.{0} {1} g.{0}", column->name, column->equals);
  }
  return fmt::format(
      "(t.tableoid, t.ctid) IN (SELECT relation, tuple FROM (SELECT x.tableoid relation, x.ctid tuple, g._count, "
      "row_number() OVER (PARTITION BY g._row) AS n FROM {} x JOIN (SELECT {} AS _row, count(*) AS _count, {} FROM "
      "({}) g GROUP BY {}) g "
      "ON {} = g._row{}) numbered WHERE n <= _count)",
      table.name, row_of("g"), group, RowsQuery(columns, net.old_rows, /*sized=*/true, steps), group, row_of("x"),
      join);
}

// Binary fields would be misread, perhaps silently, if someone had given a column another type.
Status CheckTypes(const postgres::Connection& connection, const ChangeSet::Table& table) {
  DBE_ASSIGN(const postgres::Row types,
             connection.QueryRow(fmt::format(
                 "SELECT array_to_string(ARRAY[{}]::text[], ', ') FROM (SELECT) one LEFT JOIN {} t ON false",
                 table.Each("format_type(pg_typeof(t.{0}), -1)"), table.name)));
  return types[0] == table.Each("{2}") ? Ok() : Unavailable("{} was altered at the target", table.name);
}

Status Copy(const postgres::Connection& connection, const ChangeSet::Table& table,
            std::span<const std::string_view> rows) {
  if (table.binary) DBE_TRY(CheckTypes(connection, table));
  std::string data(table.binary ? BinaryRowFormat::kHeader : "");
  for (const std::string_view row : rows) data += row;
  if (table.binary) data += BinaryRowFormat::kTrailer;
  return connection.CopyIn(
      fmt::format("COPY {} {} FROM STDIN {}", table.name, table.ColumnList(), table.binary ? "(FORMAT binary)" : ""),
      data);
}

Status ApplyAtOnce(const postgres::Connection& connection, std::span<const Change> changes, bool trusting,
                   Steps steps) {
  std::vector<std::pair<const ChangeSet::Table*, std::vector<const Change*>>> by_table;
  absl::flat_hash_map<const ChangeSet::Table*, size_t> index;
  for (const Change& change : changes) {
    const auto [entry, added] = index.try_emplace(change.table, by_table.size());
    if (added) by_table.emplace_back(change.table, std::vector<const Change*>());
    by_table[entry->second].second.push_back(&change);
  }
  for (const auto& [table, own] : by_table) {
    const Net net = Merge(*table, own, trusting);
    if (table->in_place) {
      const std::string gone = Gone(*table, net, steps);
      steps.AddMerge(*table, gone,
                     RowsQuery(ColumnsWhere(*table, /*annotations_too=*/true), net.new_rows, /*sized=*/false, steps));
      continue;
    }
    if (!net.old_rows.empty()) {
      Steps deletion;
      deletion.Add(fmt::format("DELETE FROM {} t WHERE {}", table->name, Gone(*table, net, deletion)));
      DBE_TRY(deletion.Run(connection));
    }
    if (!net.new_rows.empty()) DBE_TRY(Copy(connection, *table, net.new_rows));
  }
  return steps.Run(connection);
}

// Leaves the transaction usable if the target refuses.
Status Try(const postgres::Connection& connection, std::span<const Change> changes, bool trusting, const Steps& also) {
  DBE_TRY(connection.Run("SAVEPOINT changes"));
  Status status = ApplyAtOnce(connection, changes, trusting, also);
  if (!absl::IsUnavailable(status))
    DBE_TRY(connection.Run(status.ok() ? "RELEASE changes" : "ROLLBACK TO changes; RELEASE changes"));
  return status;
}

Status ApplyByHalves(const postgres::Connection& connection, std::span<const Change> changes) {
  const Status status = Try(connection, changes, /*trusting=*/false, {});
  if (!absl::IsFailedPrecondition(status)) return status;
  if (changes.size() > 1) {
    DBE_TRY(ApplyByHalves(connection, changes.first(changes.size() / 2)));
    return ApplyByHalves(connection, changes.subspan(changes.size() / 2));
  }
  const Change& change = changes.front();
  std::vector<std::string> key =
      absl::StrSplit(Absl(HasBefore(change.type) ? change.old_identity : change.new_identity), '\t');
  std::ranges::replace(key, std::string(postgres::kCopyNull), std::string("NULL"));
  return Rejection(change.type, change.location, *change.table->place.layout, key, status);
}

}  // namespace

std::string Steps::Add(const std::string& query) {
  steps_.push_back(fmt::format("step{} AS ({})", steps_.size(), query));
  return fmt::format("step{}", steps_.size() - 1);
}

std::string Steps::Parameter(std::string value) {
  parameters_.push_back(std::move(value));
  return fmt::format("${}", parameters_.size());
}

void Steps::AddMerge(const TargetTable& table, const std::string& gone, const std::string& rows) {
  // Counting a step's rows makes it run before the next, which frees its unique values first.
  const std::string wanted = Add(rows);
  const std::string deleted =
      Add(fmt::format("DELETE FROM {} t WHERE {} RETURNING t.tableoid relation, t.ctid tuple", table.name, gone));
  std::string after = fmt::format("(SELECT count(*) FROM {}) >= 0", deleted);
  if (!table.key.empty()) {
    const std::string same_key = table.EachOfKey("t.{0} {3} w.{0}", " AND ");
    TargetTable others = table;
    std::erase_if(others.columns, [&](const TargetColumn& column) {
      return column.always_identity ||
             std::ranges::any_of(table.key, [&](size_t index) { return table.columns[index].source == column.source; });
    });
    if (!others.columns.empty()) {
      const std::string update = fmt::format(
          "UPDATE {} t SET {} FROM {} w WHERE {} AND ROW({})::text <> ROW({})::text AND {} RETURNING 1", table.name,
          others.Each("{0} = w.{0}"), wanted, same_key, others.Each("t.{0}"), others.Each("w.{0}"), after);
      after = fmt::format("(SELECT count(*) FROM {}) >= 0 AND {}", Add(update), after);
    }
    // A deleted row is still seen, and its key may equal one that is spelt otherwise, as 1.0 does 1.00.
    after +=
        fmt::format(" AND NOT EXISTS (SELECT FROM {} t WHERE {} AND (t.tableoid, t.ctid) NOT IN (SELECT * FROM {}))",
                    table.name, same_key, deleted);
  }
  Add(fmt::format("INSERT INTO {} {} OVERRIDING SYSTEM VALUE SELECT * FROM {} w WHERE {}", table.name,
                  table.ColumnList(), wanted, after));
}

Status Steps::Run(const postgres::Connection& connection, const std::string& last) const {
  return empty() ? Ok() : connection.Run(fmt::format("WITH {} {}", absl::StrJoin(steps_, ", "), last), parameters_);
}

std::string_view ChangeSet::Keep(std::string_view text) {
  if (blocks_.empty() || blocks_.back()->size() + text.size() > blocks_.back()->capacity()) {
    blocks_.emplace_back(std::make_unique<std::string>())->reserve(std::max(kBlockBytes, text.size()));
  }
  bytes_ += text.size();
  const std::string_view block = blocks_.back()->append(text);
  return block.substr(block.size() - text.size());
}

void ChangeSet::Add(Change change) {
  for (std::string_view* text : {&change.old_identity, &change.new_identity, &change.new_row}) *text = Keep(*text);
  changes_.push_back(change);
}

bool ChangeSet::full() const { return changes_.size() >= kFullSetChanges || bytes_ >= kFullSetBytes; }

void ChangeSet::Clear() { *this = ChangeSet(); }

ChangeSet ChangeSet::Split(absl::FunctionRef<bool(const Table&)> wanted) {
  ChangeSet taken;
  const auto is_wanted = [&](const Change& change) { return wanted(*change.table); };
  std::ranges::copy_if(changes_, std::back_inserter(taken.changes_), is_wanted);
  std::erase_if(changes_, is_wanted);
  return taken;
}

Status ChangeSet::Apply(const postgres::Connection& connection, const Steps& also) const {
  if (empty()) return also.Run(connection);
  const Status status = Try(connection, changes_, /*trusting=*/true, also);
  if (!absl::IsFailedPrecondition(status)) return status;
  DBE_TRY(ApplyByHalves(connection, changes_));
  return also.Run(connection);
}

}  // namespace dbe

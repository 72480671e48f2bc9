#include "host/sqlite/triggers.h"

#include <absl/functional/function_ref.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr char kStateTables[] =
    R"(SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB '_dbenterprise_*.state')";

// Writes that are ignored or become upserts leave their rivals behind, and nothing tells those from the rivals of a
// write that is still under way, around this one. So the newest few stay.
constexpr int kRivalsKept = 16;

template <typename Item>
std::string Listed(int count, std::string_view separator, Item item) {
  std::string list;
  for (int i = 0; i < count; ++i) list += (i == 0 ? "" : std::string(separator)) + item(i);
  return list;
}

std::string Slots(int count) {
  return Listed(count, ", ", [](int i) { return fmt::format("v{}", i); });
}

int Width(const SqliteSchema& schema) {
  int width = 1;
  for (const SqliteTable& table : schema.tables) width = std::max(width, table.layout.columns_size());
  return width;
}

// The pieces of SQL for one table. The table is `t` in them, and the table of rivals goes by its own name.
class TableSql {
 public:
  TableSql(const SqliteTable& table, std::string rivals) : table_(table), rivals_(std::move(rivals)) {}

  std::string Column(int column) const { return QuoteName(table_.layout.columns(column).name()); }

  std::string Image(std::string_view row) const {
    return Listed(table_.layout.columns_size(), ", ", [&](int i) { return fmt::format("{}.{}", row, Column(i)); });
  }

  // Whether `row` is the one that `other` is, or that a rival was if `other` is empty.
  std::string SameRow(std::string_view row, std::string_view other = "") const {
    if (!table_.rowid.empty()) {
      return other.empty() ? fmt::format("{}.{} = {}.id", row, table_.rowid, rivals_)
                           : fmt::format("{0}.{2} = {1}.{2}", row, other, table_.rowid);
    }
    return Listed(static_cast<int>(table_.primary_key.terms.size()), " AND ", [&](int i) {
      const SqliteUniqueIndex::Term& term = table_.primary_key.terms[i];
      const std::string right =
          other.empty() ? fmt::format("{}.v{}", rivals_, term.column) : fmt::format("{}.{}", other, term.sql);
      return fmt::format("{}.{} = {} COLLATE {}", row, term.sql, right, QuoteName(term.collation));
    });
  }

  // One condition for each way in which a row can collide with NEW, each of which an index can answer.
  std::vector<std::string> Collisions() const {
    std::vector<std::string> collisions;
    if (!table_.rowid.empty()) collisions.push_back(SameRow("t", "NEW"));
    for (const SqliteUniqueIndex& index : table_.unique_indexes) {
      collisions.push_back(EqualsNew(index, [](const SqliteUniqueIndex::Term& term) { return term.sql; }));
      if (!index.condition.empty()) collisions.back() += fmt::format(" AND ({})", index.condition);
    }
    return collisions;
  }

  // True for each rival that collides with NEW, and for some that a partial index leaves out.
  std::string RivalCollides() const {
    std::vector<std::string> collisions;
    if (!table_.rowid.empty()) collisions.push_back(SameRow("NEW"));
    for (const SqliteUniqueIndex& index : table_.unique_indexes) {
      collisions.push_back(EqualsNew(index, [&](const SqliteUniqueIndex::Term& term) {
        return ValueOf(term, [&](int i) { return fmt::format("{}.v{}", rivals_, i); });
      }));
    }
    return "(" + absl::StrJoin(collisions, " OR ") + ")";
  }

  // True for every update that could cause a collision.
  std::string MayCollide() const {
    std::set<std::string> watched;
    if (!table_.rowid.empty()) watched.insert(table_.rowid);
    for (const SqliteUniqueIndex& index : table_.unique_indexes) {
      for (const SqliteUniqueIndex::Term& term : index.terms) {
        if (term.column < 0 || !index.condition.empty()) return "1";
        watched.insert(term.sql);
      }
    }
    return absl::StrJoin(watched, " OR ", [](std::string* out, const std::string& name) {
      *out += fmt::format("NEW.{0} IS NOT OLD.{0} COLLATE BINARY", name);
    });
  }

 private:
  // OR REPLACE puts the default in place of a null only after the BEFORE triggers. Any but a literal one might call
  // a function that not every connection has.
  std::string NewCell(int i) const {
    static const RE2 kLiteral(R"((?is)[-+]?\d[\d.]*|x?'(?:[^']|'')*'|true|false|current_(?:date|time|timestamp))");
    const pb::Column& column = table_.layout.columns(i);
    return column.not_null() && RE2::FullMatch(column.default_expression(), kLiteral)
               ? fmt::format("ifnull(NEW.{}, {})", Column(i), column.default_expression())
               : "NEW." + Column(i);
  }

  std::string ValueOf(const SqliteUniqueIndex::Term& term, absl::FunctionRef<std::string(int)> cell) const {
    if (term.column >= 0) return cell(term.column);
    return fmt::format("SELECT {} FROM (SELECT {})", term.sql,
                       Listed(table_.layout.columns_size(), ", ", [&](int i) { return cell(i) + " AS " + Column(i); }));
  }

  std::string EqualsNew(const SqliteUniqueIndex& index,
                        absl::FunctionRef<std::string(const SqliteUniqueIndex::Term&)> left) const {
    return absl::StrJoin(index.terms, " AND ", [&](std::string* out, const SqliteUniqueIndex::Term& term) {
      *out += fmt::format("({}) = ({}) COLLATE {}", left(term), ValueOf(term, [&](int i) { return NewCell(i); }),
                          QuoteName(term.collation));
    });
  }

  const SqliteTable& table_;
  const std::string rivals_;
};

}  // namespace

std::string SqliteTriggers::Own(std::string_view name) const { return QuoteName(prefix_ + std::string(name)); }

std::string SqliteTriggers::LogTable() const { return Own("log"); }

std::map<std::string, std::string> SqliteTriggers::TriggersFor(const SqliteTable& table, int64_t capture) const {
  const std::string name = QuoteName(table.layout.table());
  const std::string rivals = Own("rivals");
  const std::string slots = Slots(table.layout.columns_size());
  const TableSql sql(table, rivals);
  const std::string log = fmt::format("INSERT INTO {} (capture, kind, {})", LogTable(), slots);
  const std::string own = fmt::format("{} WHERE capture = {}", rivals, capture);
  const std::string stands = fmt::format("EXISTS (SELECT 1 FROM {} AS t WHERE {})", name, sql.SameRow("t"));
  const std::string other_rival = fmt::format(" AND NOT ({})", sql.SameRow("OLD"));
  const auto row = [&](LogKind kind, std::string_view image) {
    return fmt::format("({}, {}, {})", capture, static_cast<int>(kind), sql.Image(image));
  };
  const auto find_rivals = [&](const std::string& rival_is, const std::string& also) {
    std::string statements = fmt::format(
        "DELETE FROM {0} AND (rowid <= (SELECT rowid FROM {0} ORDER BY rowid DESC LIMIT 1 OFFSET {1}) OR {2}{3} AND "
        "{4});",
        own, kRivalsKept, sql.RivalCollides(), rival_is, stands);
    const std::vector<std::string> collisions = sql.Collisions();
    for (size_t i = 0; i < collisions.size(); ++i) {
      statements += fmt::format(" INSERT INTO {} (capture, id, {}) SELECT {}, {}, {} FROM {} AS t WHERE {}{}", rivals,
                                slots, capture, table.rowid.empty() ? "NULL" : "t." + table.rowid, sql.Image("t"), name,
                                collisions[i], also);
      for (size_t earlier = 0; earlier < i; ++earlier)
        statements += fmt::format(" AND NOT ifnull({}, 0)", collisions[earlier]);
      statements += ";";
    }
    return statements;
  };
  const auto log_evicted = [&](const std::string& rival_is) {
    const std::string evicted =
        fmt::format("{}{} AND {} AND ({} OR NOT {})", own, rival_is, sql.RivalCollides(), sql.SameRow("NEW"), stands);
    return fmt::format("{0} SELECT capture, {1}, {2} FROM {3}; DELETE FROM {3};", log,
                       static_cast<int>(LogKind::kDelete), slots, evicted);
  };
  std::map<std::string, std::string> triggers;
  const auto add = [&](const std::string& suffix, const std::string& event, const std::string& when,
                       const std::string& body) {
    const std::string trigger = fmt::format("{}{}.{}", prefix_, capture, suffix);
    triggers[trigger] =
        fmt::format("CREATE TRIGGER {} {} ON {}{} BEGIN {} END", QuoteName(trigger), event, name, when, body);
  };
  add("before_insert", "BEFORE INSERT", "", find_rivals("", ""));
  // A generated column of NEW is right only if the trigger names the columns that it comes from.
  add("before_update", "BEFORE UPDATE", " WHEN " + sql.MayCollide(),
      fmt::format("SELECT {}; {}", sql.Image("NEW"),
                  find_rivals(other_rival, fmt::format(" AND NOT ({})", sql.SameRow("t", "OLD")))));
  // With recursive triggers on, an eviction does fire this one and the last, and must not be logged twice.
  add("before_delete", "BEFORE DELETE", "", fmt::format("DELETE FROM {} AND {};", own, sql.SameRow("OLD")));
  // The row's last image says whether the table still has it so.
  const std::string as_new = fmt::format("EXISTS (SELECT 1 FROM {} AS t WHERE {} AND ({}) IS ({}))", name,
                                         sql.SameRow("t", "NEW"), sql.Image("t"), sql.Image("NEW"));
  const std::string gone = fmt::format("NOT EXISTS (SELECT 1 FROM {} AS t WHERE {})", name, sql.SameRow("t", "OLD"));
  const auto last_row = [&](LogKind kind, std::string_view image, const std::string& in_order) {
    return fmt::format("({}, {} + {} * (NOT {}), {})", capture, static_cast<int>(kind), kOvertaken, in_order,
                       sql.Image(image));
  };
  add("insert", "AFTER INSERT", "",
      fmt::format("{} {} VALUES {};", log_evicted(""), log, last_row(LogKind::kCreate, "NEW", as_new)));
  const std::string refresh_rival =
      fmt::format("UPDATE {} SET (id, {}) = ({}, {}) WHERE capture = {} AND {};", rivals, slots,
                  table.rowid.empty() ? "NULL" : "NEW." + table.rowid, sql.Image("NEW"), capture, sql.SameRow("OLD"));
  add("update", "AFTER UPDATE", "",
      fmt::format("{0} {1} {2} VALUES {3}; {2} VALUES {4};", log_evicted(other_rival), refresh_rival, log,
                  row(LogKind::kBefore, "OLD"), last_row(LogKind::kAfter, "NEW", as_new)));
  add("delete", "AFTER DELETE", "", fmt::format("{} VALUES {};", log, last_row(LogKind::kDelete, "OLD", gone)));
  return triggers;
}

StatusOr<std::optional<std::string>> SqliteTriggers::Lineage(const sqlite::Database& database) const {
  DBE_ASSIGN(const auto tables, database.Query(std::string(kStateTables) + " AND name = ?", prefix_ + "state"));
  if (tables.empty()) return std::nullopt;
  DBE_ASSIGN(const auto rows, database.Query("SELECT lineage FROM " + Own("state")));
  return rows.empty() ? "" : rows[0][0];
}

StatusOr<std::string> SqliteTriggers::EarlierJournalMode(const sqlite::Database& database) {
  DBE_ASSIGN(const auto tables, database.Query(kStateTables));
  if (tables.empty()) return "";
  DBE_ASSIGN(const auto rows, database.Query("SELECT journal_mode FROM " + QuoteName(tables[0][0])));
  return rows.empty() ? "" : rows[0][0];
}

StatusOr<bool> SqliteTriggers::SharedWithOtherSources(const sqlite::Database& database) const {
  DBE_ASSIGN(const auto others, database.Query(std::string(kStateTables) + " AND name <> ?", prefix_ + "state"));
  return !others.empty();
}

std::vector<std::string> SqliteTriggers::Install(const std::string& lineage, const std::string& journal_mode,
                                                 const SqliteSchema& schema) const {
  const std::string slots = Slots(Width(schema));
  return {
      fmt::format("CREATE TABLE {} (lineage, journal_mode, last_capture)", Own("state")),
      fmt::format("INSERT INTO {} VALUES ({}, {}, 0)", Own("state"), QuoteText(lineage), QuoteText(journal_mode)),
      fmt::format("CREATE TABLE {} (capture INTEGER PRIMARY KEY, name, definition, former)", Own("tables")),
      fmt::format("CREATE TABLE {} (capture, id, {})", Own("rivals"), slots),
      fmt::format("CREATE INDEX {} ON {} (capture)", Own("rivals_by_capture"), Own("rivals")),
      fmt::format("CREATE TABLE {} (seq INTEGER PRIMARY KEY, capture, kind, {})", LogTable(), slots),
      fmt::format("INSERT INTO {} (capture, kind, v0) VALUES (0, {}, {})", LogTable(),
                  static_cast<int>(LogKind::kStart), QuoteText(lineage)),
  };
}

StatusOr<SqliteTriggers::Arming> SqliteTriggers::Arm(const sqlite::Database& database, const SqliteSchema& schema,
                                                     bool installed) const {
  struct Armed {
    int64_t capture = 0;
    std::string definition;
    int64_t former = 0;
  };
  std::map<std::string, Armed> armed;          // By table.
  std::map<std::string, int64_t> carried;      // The capture whose triggers a table has, under its name in lower case.
  std::map<std::string, std::string> present;  // Our triggers that no later one of the application's overtakes.
  std::set<std::string> unwanted;
  int64_t last_capture = 0;
  Arming arming;
  if (installed) {
    DBE_ASSIGN(last_capture, database.QueryInteger("SELECT last_capture FROM " + Own("state")));
    DBE_ASSIGN(const auto tables, database.Query("SELECT name, capture, definition, former FROM " + Own("tables")));
    for (const sqlite::Row& row : tables) armed[row[0]] = {std::stoll(row[1]), row[2], std::stoll(row[3])};
    DBE_ASSIGN(const auto triggers,
               database.Query(
                   "SELECT name, lower(tbl_name), sql FROM sqlite_schema WHERE type = 'trigger' ORDER BY rowid DESC"));
    std::set<std::string> overtaken;
    for (const sqlite::Row& row : triggers) {
      if (!row[0].starts_with(kOwnTablePrefix)) overtaken.insert(row[1]);
      if (!row[0].starts_with(prefix_)) continue;
      unwanted.insert(row[0]);
      carried[row[1]] = std::atoll(&row[0][prefix_.size()]);
      if (!overtaken.contains(row[1])) present[row[0]] = row[2];
    }
    DBE_ASSIGN(const int64_t columns,
               database.QueryInteger("SELECT count(*) FROM pragma_table_info(?)", prefix_ + "log"));
    for (int64_t slot = columns - kLogImageColumn; slot < Width(schema); ++slot) {
      for (const char* table : {"log", "rivals"})
        arming.statements.push_back(fmt::format("ALTER TABLE {} ADD COLUMN v{}", Own(table), slot));
    }
  }
  std::vector<std::string> additions;
  for (const SqliteTable& table : schema.tables) {
    const auto known = armed.find(table.layout.table());
    int64_t capture = known != armed.end() && known->second.definition == table.definition ? known->second.capture : 0;
    int64_t former = capture == 0 ? 0 : known->second.former;
    const std::map<std::string, std::string> expected = TriggersFor(table, capture);
    if (std::ranges::all_of(expected, [&](const auto& trigger) { return present[trigger.first] == trigger.second; })) {
      for (const auto& [name, sql] : expected) unwanted.erase(name);
      armed.erase(table.layout.table());
    } else {
      capture = ++last_capture;
      former = carried[Lower(table.layout.table())];  // Triggers follow a table that is renamed.
      additions.push_back(fmt::format("INSERT INTO {} VALUES ({}, {}, {}, {})", Own("tables"), capture,
                                      QuoteText(table.layout.table()), QuoteText(table.definition), former));
      for (const auto& [name, sql] : TriggersFor(table, capture)) additions.push_back(sql);
    }
    pb::CaptureMarks& marks = arming.tables.emplace_back(Table{table.layout, {}}).marks;
    marks.set_rows(std::to_string(capture));
    marks.add_relations(capture);
    marks.add_former_relations(former);
  }
  if (!additions.empty())
    additions.push_back(fmt::format("UPDATE {} SET last_capture = {}", Own("state"), last_capture));
  for (const std::string& trigger : unwanted) arming.statements.push_back("DROP TRIGGER " + QuoteName(trigger));
  for (const auto& [name, stale] : armed) {
    for (const char* table : {"tables", "rivals"})
      arming.statements.push_back(fmt::format("DELETE FROM {} WHERE capture = {}", Own(table), stale.capture));
  }
  std::ranges::move(additions, std::back_inserter(arming.statements));
  return arming;
}

StatusOr<std::vector<std::string>> SqliteTriggers::Uninstall(const sqlite::Database& database) const {
  DBE_ASSIGN(
      const auto objects,
      database.Query(
          "SELECT upper(type), name FROM sqlite_schema WHERE name GLOB ? AND type <> 'index' ORDER BY type DESC, name",
          prefix_ + "*"));
  std::vector<std::string> statements;
  for (const sqlite::Row& row : objects) statements.push_back(fmt::format("DROP {} {}", row[0], QuoteName(row[1])));
  return statements;
}

}  // namespace dbe

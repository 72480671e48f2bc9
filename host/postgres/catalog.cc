#include "host/postgres/catalog.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "audit/value_text.h"
#include "host/postgres/user_types.h"
#include "host/postgres/values.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr int kVersionThatPublishesGenerated = 18'0000;

// Every type with the one under its domains.
constexpr char kBaseTypes[] = R"(
  WITH RECURSIVE base (oid, base) AS (
    SELECT oid, oid FROM pg_type WHERE typtype <> 'd'
    UNION ALL SELECT t.oid, base.base FROM pg_type t JOIN base ON t.typbasetype = base.oid) )";

constexpr char kUserTable[] = "c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' AND c.oid >= 16384";

// $1 is the publication.
const std::string kRelations = fmt::format(R"(
  SELECT c.oid, n.nspname, c.relname,
         CASE WHEN c.relispartition THEN (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid) END,
         CASE WHEN c.relkind = 'p' THEN 'parent' WHEN c.relkind = 'r' AND c.relpersistence = 'p' THEN 'leaf' END,
         c.relreplident = 'f', c.relfilenode,
         (SELECT r.oid || '/' || p.xmin FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE r.prrelid = c.oid AND p.pubname = $1),
         (SELECT array_to_string(indkey[0:indnkeyatts - 1], ' ') FROM pg_index WHERE indrelid = c.oid AND indisprimary),
         CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE')
                THEN format('GRANT USAGE ON SCHEMA %I TO %I;', n.nspname, current_user)
              WHEN NOT pg_has_role(c.relowner, 'USAGE')
                THEN format('ALTER TABLE %I.%I OWNER TO %I;', n.nspname, c.relname, current_user)
              WHEN NOT has_table_privilege(c.oid, 'SELECT')
                THEN format('GRANT SELECT ON %I.%I TO %I;', n.nspname, c.relname, current_user)
              WHEN row_security_active(c.oid) THEN format('ALTER ROLE %I BYPASSRLS;  -- %I forces row-level security', current_user, c.relname)
              WHEN {}
                THEN format('-- Another publication leaves out columns of %I.%I; with that, the full replica identity that capture needs makes its updates fail.',
                            n.nspname, c.relname)
              WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
                THEN format('-- %I.%I has a virtual generated column, so full before-images would make its updates fail.',
                            n.nspname, c.relname) END,
         EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),
         greatest(c.reltuples, 0)::bigint, (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE {} AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
  ORDER BY c.oid)",
                                           kFullIdentityBreaksUpdates, kUserTable);

const std::string kColumns = fmt::format(R"({}
  SELECT a.attrelid, a.attnum, a.attname, t.oid, t.typtype = 'e', format_type(a.atttypid, a.atttypmod), a.attnotnull,
         a.attgenerated <> '', a.atthasmissing, a.xmin,
         a.atttypid, pg_get_expr(d.adbin, d.adrelid), a.attidentity, s.name, s.options
  FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN base ON base.oid = a.atttypid JOIN pg_type t ON t.oid = base.base
  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
  LEFT JOIN LATERAL (
    SELECT seqrelid::regclass::text, format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s%s', seqincrement, seqmin, seqmax, seqstart,
                                            CASE WHEN seqcycle THEN ' CYCLE' END)
    FROM pg_sequence WHERE (a.atthasdef OR a.attidentity <> '') AND seqrelid IN (
      SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid
      UNION ALL SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = a.attrelid AND refobjsubid = a.attnum AND deptype = 'i')
    LIMIT 1) s (name, options) ON true
  WHERE {} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum)",
                                         kBaseTypes, kUserTable);

uint32_t Oid(const std::string& text) { return text.empty() ? 0 : static_cast<uint32_t>(std::stoul(text)); }

class CatalogBuilder {
 public:
  CatalogBuilder(const TableChoice& choice, UserTypes types, bool with_generated)
      : choice_(choice), types_(std::move(types)), with_generated_(with_generated) {}

  StatusOr<PostgresCatalog> Build(const std::vector<postgres::Row>& relations,
                                  const std::vector<postgres::Row>& columns) {
    for (const postgres::Row& row : relations) relations_[Oid(row[0])] = &row;
    for (const postgres::Row& row : columns) columns_[Oid(row[0])].push_back(&row);
    for (const postgres::Row& row : relations) {
      const postgres::Row* root = &row;
      while (relations_.contains(Oid((*root)[3]))) root = relations_[Oid((*root)[3])];
      DBE_ASSIGN(PostgresTable * table, TableFor(*root));
      const PostgresRelation relation = {Oid(row[0]), SqlName(row), row[5] == "t", !row[7].empty(), row[9]};
      if (table == nullptr) {
        if (relation.published) catalog_.strays.push_back(relation);
      } else if (row[4] != "parent") {
        AddRelation(row, relation, *table);
      }
    }
    return std::move(catalog_);
  }

 private:
  static std::string SqlName(const postgres::Row& relation) {
    return QuoteName(relation[1]) + "." + QuoteName(relation[2]);
  }

  StatusOr<PostgresTable*> TableFor(const postgres::Row& root) {
    if (!IsUtf8(root[1] + root[2])) return Refused("a table has a name that is not UTF-8");
    Layout layout = NewLayout("postgresql", root[1], root[2]);
    if (!choice_.Includes(layout)) return nullptr;
    if (root[4].empty()) {
      catalog_.left_out.push_back(layout.dataset());
      return nullptr;
    }
    const auto [entry, added] = catalog_.tables.try_emplace(layout.dataset());
    PostgresTable& table = entry->second;
    if (!added) return &table;
    table.layout = std::move(layout);
    table.sql_name = SqlName(root);
    table.marks.set_rows(fmt::format("{} key {}", root[0], root[12]));  // Rows may have repeated a key that was away.
    for (const postgres::Row* row : columns_[Oid(root[0])]) DBE_TRY(AddColumn(*row, table));
    for (const absl::string_view id : absl::StrSplit(root[8], ' ', absl::SkipEmpty())) {
      const auto column = std::ranges::find(table.layout.columns(), Oid(std::string(id)), &pb::Column::id);
      if (column == table.layout.columns().end()) {
        table.layout.clear_key();  // Part of it is generated, and not in the log.
        break;
      }
      table.layout.add_key(static_cast<uint32_t>(column - table.layout.columns().begin()));
    }
    if (root[10] == "t") table.layout.mutable_key()->Swap(table.layout.mutable_deferrable_key());
    return &table;
  }

  Status AddColumn(const postgres::Row& row, PostgresTable& table) const {
    const bool generated = row[7] == "t";
    if (!IsUtf8(row[2] + row[5])) return Refused("a column of {} has a name that is not UTF-8", table.layout.dataset());
    pb::Column& column =
        generated && !with_generated_ ? *table.layout.add_unsent_columns() : *table.layout.add_columns();
    column.set_id(Oid(row[1]));
    column.set_name(row[2]);
    column.set_type(PostgresType(Oid(row[3]), row[4] == "t"));
    column.set_declared_type(row[5]);
    column.set_not_null(row[6] == "t");
    types_.Describe(Oid(row[10]), column, table.marks);
    if (IsUtf8(row[11]))
      *(generated ? column.mutable_generated_expression() : column.mutable_default_expression()) = row[11];
    if (row[13].empty()) return Ok();
    pb::Sequence& sequence = *column.mutable_sequence();
    sequence.set_kind(row[12] == "a"   ? pb::Sequence::KIND_IDENTITY_ALWAYS
                      : row[12] == "d" ? pb::Sequence::KIND_IDENTITY_BY_DEFAULT
                                       : pb::Sequence::KIND_DEFAULT);
    sequence.set_name(row[13]);
    sequence.set_options(row[14]);
    return Ok();
  }

  void AddRelation(const postgres::Row& row, PostgresRelation relation, PostgresTable& table) {
    if (row[4].empty())
      relation.obstacle = fmt::format("-- The partition {} is unlogged or foreign.", relation.sql_name);
    // A relation may have missed updates if it left the publication and came back, or if that was altered and altered
    // back. Either changes its entry.
    *table.marks.mutable_rows() += fmt::format(", {} as {}", row[0], row[7]);
    *table.marks.mutable_storage() += row[6] + " ";
    table.marks.add_relations(relation.oid);
    table.estimated_rows += std::stoull(row[11]);
    table.relations.push_back(std::move(relation));
    for (const postgres::Row* column : columns_[Oid(row[0])]) {
      *table.marks.mutable_definitions() += (*column)[9] + " ";
      const auto own = std::ranges::find(table.layout.columns(), (*column)[2], &pb::Column::name);
      if ((*column)[8] == "t" && own != table.layout.columns().end()) table.columns_with_old_default.insert(own->id());
    }
  }

  const TableChoice& choice_;
  const UserTypes types_;
  const bool with_generated_;
  absl::flat_hash_map<uint32_t, const postgres::Row*> relations_;
  absl::flat_hash_map<uint32_t, std::vector<const postgres::Row*>> columns_;
  PostgresCatalog catalog_;
};

// A filter that names such a column has been unable to run since it went, and must start again from a reload.
bool NameComesBack(const Journal& journal, const Layout& layout, const std::string& name) {
  return std::ranges::any_of(journal.all_layouts(), [&](const auto& entry) {
    return entry.second->dataset() == layout.dataset() &&
           std::ranges::count(entry.second->columns(), name, &pb::Column::name) > 0;
  });
}

bool KeepsValues(const Journal& journal, const Layout& before, const PostgresTable& table) {
  return std::ranges::all_of(table.layout.columns(), [&](const pb::Column& column) {
    const auto old = std::ranges::find(before.columns(), column.id(), &pb::Column::id);
    const bool added = old == before.columns().end();
    if ((added || old->name() != column.name()) && NameComesBack(journal, before, column.name())) return false;
    if (added)
      return !table.columns_with_old_default.contains(column.id()) &&
             std::ranges::count(before.unsent_columns(), column.id(), &pb::Column::id) == 0;
    if (old->generated_expression().empty() != column.generated_expression().empty()) return false;
    return old->declared_type() == column.declared_type() ||
           (old->type() == column.type() &&
            (column.type() == pb::COLUMN_TYPE_TEXT || column.type() == pb::COLUMN_TYPE_DECIMAL));
  });
}

}  // namespace

std::string PostgresTable::Obstacle() const {
  const auto blocked =
      std::ranges::find_if(relations, [](const PostgresRelation& relation) { return !relation.obstacle.empty(); });
  return blocked == relations.end() ? "" : blocked->obstacle;
}

bool PostgresTable::IsPublished() const {
  return std::ranges::all_of(
      relations, [](const PostgresRelation& relation) { return relation.published && relation.full_identity; });
}

StatusOr<PostgresCatalog> ReadCatalogInTransaction(const postgres::Connection& connection,
                                                   const std::string& publication, const TableChoice& choice) {
  DBE_ASSIGN(const auto relations, connection.Query(kRelations, {publication}));
  DBE_ASSIGN(const auto columns, connection.Query(kColumns));
  DBE_ASSIGN(UserTypes types, UserTypes::Read(connection));
  return CatalogBuilder(choice, std::move(types), PublishesGeneratedColumns(connection)).Build(relations, columns);
}

StatusOr<PostgresCatalog> ReadCatalog(const postgres::Connection& connection, const std::string& publication,
                                      const TableChoice& choice) {
  DBE_TRY(connection.Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
  StatusOr<PostgresCatalog> catalog = ReadCatalogInTransaction(connection, publication, choice);
  DBE_TRY(connection.Run("ROLLBACK"));
  return catalog;
}

bool PublishesGeneratedColumns(const postgres::Connection& connection) {
  return connection.server_version() >= kVersionThatPublishesGenerated;
}

StatusOr<std::string> CatalogStamp(const postgres::Connection& connection) {
  const auto summary = [](const char* rows) {
    return fmt::format("(SELECT count(*) || '/' || coalesce(sum(hashtext(xmin::text)), 0) FROM {})", rows);
  };
  static const std::string kStamp = fmt::format(
      "SELECT concat_ws(' ', {}, {}, {}, {}, {}, {}, {}, {}, {})",
      summary("pg_class WHERE oid >= 16384 AND relpersistence <> 't'"),
      summary(
          "pg_attribute WHERE attnum > 0 AND attrelid IN (SELECT oid FROM pg_class c WHERE relkind IN ('r', 'p') AND "
          "relpersistence <> 't' AND oid >= 16384)"),
      summary("pg_namespace"), summary("pg_publication"), summary("pg_publication_rel"),
      summary("pg_publication_namespace"), summary("pg_enum"), summary("pg_attrdef"),
      summary("pg_index WHERE indisprimary"));
  DBE_ASSIGN(const postgres::Row row, connection.QueryRow(kStamp));
  return row[0];
}

Status DescribeType(const postgres::Connection& connection, uint32_t oid, int32_t modifier, pb::Column& column) {
  DBE_ASSIGN(const auto rows,
             connection.Query(std::string(kBaseTypes) +
                                  "SELECT t.oid, t.typtype = 'e', format_type($1::oid, $2::int) "
                                  "FROM base JOIN pg_type t ON t.oid = base.base WHERE base.oid = $1::oid",
                              {std::to_string(oid), std::to_string(modifier)}));
  // The type may have been dropped since.
  column.set_type(rows.empty() ? pb::COLUMN_TYPE_OTHER : PostgresType(Oid(rows[0][0]), rows[0][1] == "t"));
  column.set_declared_type(rows.empty() ? "unknown" : rows[0][2]);
  return Ok();
}

TableChange Compare(const Journal& journal, const PostgresTable& table) {
  const auto known = journal.datasets().find(table.layout.dataset());
  if (known == journal.datasets().end()) return TableChange::kReload;
  const pb::CaptureMarks& marks = known->second.marks;
  const Layout& layout = *known->second.layout;
  const bool rewritten = marks.storage() != table.marks.storage() && marks.definitions() != table.marks.definitions();
  const std::set<std::string> labels(table.marks.labels().begin(), table.marks.labels().end());
  const bool relabelled =
      !std::ranges::all_of(marks.labels(), [&](const std::string& label) { return labels.contains(label); });
  if (marks.rows() != table.marks.rows() || rewritten || relabelled || layout.awaits_reload())
    return TableChange::kReload;
  if (!SameShape(table.layout, layout))
    return KeepsValues(journal, layout, table) ? TableChange::kLayout : TableChange::kReload;
  return marks.SerializeAsString() == table.marks.SerializeAsString() ? TableChange::kNone : TableChange::kMarksOnly;
}

}  // namespace dbe

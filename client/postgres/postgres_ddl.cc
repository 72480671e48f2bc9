#include "client/postgres/postgres_ddl.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "filter/literal.h"
#include "platform/log.h"
#include "sql/quote.h"

namespace dbe {
namespace {

bool IsTwin(const Layout& layout) { return layout.engine() == "postgresql"; }

std::string SqlType(const Layout& layout, const pb::Column& column) {
  if (IsTwin(layout) && column.declared_type() != "unknown") return column.declared_type();
  return column.type() == pb::COLUMN_TYPE_BYTES ? "bytea" : DeclaredType(column.type(), "postgresql");
}

// Those that the log leaves out too, in the source's order.
std::vector<const pb::Column*> AllColumns(const Layout& layout) {
  std::vector<const pb::Column*> all;
  for (const pb::Column& column : layout.columns()) all.push_back(&column);
  for (const pb::Column& unsent : layout.unsent_columns()) {
    all.insert(std::ranges::find_if(all, [&](const pb::Column* column) { return column->id() > unsent.id(); }),
               &unsent);
  }
  return all;
}

const pb::Column* Counterpart(const pb::Column& column, const Layout& other, bool by_name) {
  for (const pb::Column* candidate : AllColumns(other)) {
    const bool same = by_name ? candidate->name() == column.name() : candidate->id() == column.id();
    // A column cannot become generated, or be generated differently, in place.
    if (same && candidate->generated_expression() == column.generated_expression()) return candidate;
  }
  return nullptr;
}

std::string KeyClause(const Layout& layout) {
  const auto& key = layout.key().empty() ? layout.deferrable_key() : layout.key();
  if (key.empty()) return "";
  const auto append_name = [&](std::string* out, uint32_t column) {
    *out += QuoteName(layout.columns(static_cast<int>(column)).name());
  };
  return fmt::format("PRIMARY KEY ({}){}", absl::StrJoin(key, ", ", append_name),
                     layout.key().empty() ? " DEFERRABLE" : "");
}

bool IsIdentity(const pb::Column& column) { return column.sequence().kind() != pb::Sequence::KIND_DEFAULT; }

Layout Bare(Layout layout) {
  layout.clear_key();
  layout.clear_deferrable_key();
  for (auto* columns : {layout.mutable_columns(), layout.mutable_unsent_columns()}) {
    for (pb::Column& column : *columns) {
      column.clear_not_null();
      column.clear_default_expression();
      column.clear_sequence();
    }
  }
  return layout;
}

// Whether the target's column either keeps each value or rejects it. Others would round or cut silently.
bool Holds(const TargetColumn& target, const Layout& layout, const pb::Column& column) {
  const Tag tag = TagOf(column.type());
  if (target.type == SqlType(layout, column) || target.type == "text") return true;
  if (tag == Tag::kInteger)
    return target.bare_type == "smallint" || target.bare_type == "integer" || target.bare_type == "bigint" ||
           target.type == "numeric";
  if (column.type() == pb::COLUMN_TYPE_TEXT) return target.bare_type == "character varying";
  return target.type == DeclaredType(column.type(), "postgresql");
}

bool TakesOnlyNewColumns(const Place& place, const Layout& layout) {
  return place.kind == Place::Kind::kTakenOver || IsHistory(layout);
}

}  // namespace

Status PostgresDdl::Outside(const std::string& sql) {
  if (!outside_ || !outside_->alive()) {
    DBE_ASSIGN(outside_, postgres::Connection::Open(url_));
  }
  return outside_->Run(sql);
}

// An open transaction notices new schemas and types only when it takes a lock that it did not hold.
Status PostgresDdl::CreateOutside(const std::string& sql) {
  DBE_TRY(Outside(sql));
  return connection_.Run("SAVEPOINT notice; SELECT FROM pg_language LIMIT 0; ROLLBACK TO notice; RELEASE notice");
}

Status PostgresDdl::EnsureSchema(const std::string& schema) {
  DBE_ASSIGN(const auto found, connection_.Query("SELECT FROM pg_namespace WHERE nspname = $1::name", {schema}));
  return found.empty() ? CreateOutside("CREATE SCHEMA IF NOT EXISTS " + QuoteName(schema)) : Ok();
}

Status PostgresDdl::AddLabel(const std::string& type, const std::string& label) {
  return Outside(fmt::format("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}", type, QuoteText(label)));
}

// Values are written by position, so any change but new attributes at the end must be made by hand.
Status PostgresDdl::AddAttributes(const pb::UserType& type) const {
  DBE_ASSIGN(
      const auto present,
      connection_.Query("SELECT format('%I %s', attname, format_type(atttypid, atttypmod)) FROM pg_attribute JOIN "
                        "pg_type t ON typrelid = attrelid "
                        "WHERE format_type(t.oid, NULL) = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                        {type.name()}));
  for (int i = 0; i < type.attributes_size(); ++i) {
    if (i >= std::ssize(present)) {
      DBE_TRY(connection_.Run(fmt::format("ALTER TYPE {} ADD ATTRIBUTE {}", type.name(), type.attributes(i))));
    } else if (present[i][0] != type.attributes(i)) {
      return Refused("the type {} differs at the target; alter it there to match: {}", type.name(), type.create());
    }
  }
  return Ok();
}

Status PostgresDdl::EnsureType(const pb::UserType& type) {
  DBE_TRY(EnsureSchema(type.schema()));
  DBE_ASSIGN(
      const auto found,
      connection_.Query("SELECT FROM pg_type WHERE format_type(oid, NULL) = $1 AND oid >= 16384", {type.name()}));
  if (found.empty()) DBE_TRY(CreateOutside(type.create()));
  if (!type.attributes().empty()) return AddAttributes(type);
  if (!type.is_enum()) return Ok();
  DBE_ASSIGN(const auto rows,
             connection_.Query("SELECT enumlabel FROM pg_enum WHERE format_type(enumtypid, NULL) = $1", {type.name()}));
  // From the last on, so that each has its successor to go before.
  for (int i = type.labels_size() - 1; i >= 0; --i) {
    if (std::ranges::count(rows, postgres::Row{type.labels(i)}) > 0) continue;
    DBE_TRY(Outside(fmt::format("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{}", type.name(), QuoteText(type.labels(i)),
                                i + 1 < type.labels_size() ? " BEFORE " + QuoteText(type.labels(i + 1)) : "")));
  }
  return Ok();
}

// For what a replica is right without, and the target may lack a function or a right for.
Status PostgresDdl::Attempt(const std::string& sql) const {
  const Status status = connection_.Run("SAVEPOINT attempt; " + sql + "; RELEASE attempt");
  if (status.ok() || absl::IsUnavailable(status)) return status;
  LogWarning("the replica goes without this: {} ({})", sql, Message(status));
  return connection_.Run("ROLLBACK TO attempt; RELEASE attempt");
}

Status PostgresDdl::MakeText(const std::string& table, const std::string& column) const {
  return connection_.Run(fmt::format("ALTER TABLE {0} ALTER {1} TYPE text USING {1}::text", table, column));
}

Status PostgresDdl::AddColumn(const std::string& table, const Layout& layout, const pb::Column& column) {
  for (const pb::UserType& type : column.user_types()) DBE_TRY(EnsureType(type));
  const std::string add =
      fmt::format("ALTER TABLE {} ADD IF NOT EXISTS {} {}", table, QuoteName(column.name()), SqlType(layout, column));
  if (column.generated_expression().empty()) return connection_.Run(add);
  DBE_TRY(Attempt(fmt::format("{} GENERATED ALWAYS AS ({}) STORED", add, column.generated_expression())));
  return std::ranges::count(layout.columns(), column.name(), &pb::Column::name) > 0 ? connection_.Run(add) : Ok();
}

Status PostgresDdl::CreateBare(const Place& place, const Layout& layout) {
  if (place.kind != Place::Kind::kTemporary) DBE_TRY(EnsureSchema(SchemaOf(layout)));
  const std::string table = QualifiedName(place, layout);
  DBE_TRY(connection_.Run(fmt::format("CREATE TABLE {} ()", table)));
  const std::vector<const pb::Column*> all = AllColumns(layout);
  const bool generates =
      std::ranges::any_of(all, [](const pb::Column* column) { return !column->generated_expression().empty(); });
  for (const pb::Column* column : all) {
    if (column->generated_expression().empty()) DBE_TRY(AddColumn(table, layout, *column));
  }
  if (!generates) return Ok();
  // An expression may name later columns, so the order can be right only in one statement, once it is known to work.
  std::vector<std::string> definitions;
  for (const pb::Column* column : all) {
    if (!column->generated_expression().empty()) DBE_TRY(AddColumn(table, layout, *column));
    DBE_ASSIGN(
        const auto made,
        connection_.Query("SELECT attgenerated FROM pg_attribute WHERE attrelid = $1::regclass AND attname = $2::name",
                          {table, column->name()}));
    if (made.empty()) continue;
    definitions.push_back(fmt::format(
        "{} {}{}", QuoteName(column->name()), SqlType(layout, *column),
        made[0][0].empty() ? "" : fmt::format(" GENERATED ALWAYS AS ({}) STORED", column->generated_expression())));
  }
  return connection_.Run(
      fmt::format("DROP TABLE {0}; CREATE TABLE {0} ({1})", table, absl::StrJoin(definitions, ", ")));
}

Status PostgresDdl::AddMissing(const Place& place, const Layout& to) {
  DBE_ASSIGN(const TargetTable table, TargetTable::Read(connection_, place, to));
  for (const uint32_t column : table.missing) DBE_TRY(AddColumn(table.name, to, to.columns(static_cast<int>(column))));
  for (const TargetColumn& target : table.columns) {
    const pb::Column& column = to.columns(static_cast<int>(target.source));
    if (place.kind == Place::Kind::kTakenOver && !Holds(target, to, column)) return TooNarrow(column, target.type);
  }
  if (!IsHistory(to) || !place.layout) return Ok();
  // Old and new versions must both fit.
  for (const pb::Column& column : to.columns()) {
    const pb::Column* old = Counterpart(column, *place.layout, /*by_name=*/true);
    if (old != nullptr && SqlType(to, *old) != SqlType(to, column))
      DBE_TRY(MakeText(table.name, QuoteName(column.name())));
  }
  return Ok();
}

Status PostgresDdl::AlterColumns(const Place& place, const Layout& from, const Layout& to, bool by_name,
                                 std::string_view conversion) {
  const std::string table = QualifiedName(place, to);
  std::vector<const pb::Column*> old_columns = AllColumns(from);
  // Generated columns go before those that they are made from.
  std::ranges::stable_partition(old_columns,
                                [](const pb::Column* column) { return !column->generated_expression().empty(); });
  for (const pb::Column* old : old_columns) {
    if (Counterpart(*old, to, by_name) == nullptr)
      DBE_TRY(connection_.Run(fmt::format("ALTER TABLE {} DROP IF EXISTS {}", table, QuoteName(old->name()))));
  }
  std::vector<const pb::Column*> new_columns = AllColumns(to);
  std::ranges::stable_partition(new_columns,
                                [](const pb::Column* column) { return column->generated_expression().empty(); });
  for (const pb::Column* column : new_columns) {
    const pb::Column* old = Counterpart(*column, from, by_name);
    const std::string name = QuoteName(column->name());
    // After a clone, what is in the table counts: the user may have dropped a column.
    if (old == nullptr || by_name) DBE_TRY(AddColumn(table, to, *column));
    if (old == nullptr) continue;
    for (const pb::UserType& type : column->user_types()) DBE_TRY(EnsureType(type));
    if (old->name() != column->name())
      DBE_TRY(connection_.Run(fmt::format("ALTER TABLE {} RENAME {} TO {}", table, QuoteName(old->name()), name)));
    if (SqlType(from, *old) == SqlType(to, *column)) continue;
    const std::string alter = fmt::format("ALTER TABLE {} ALTER {} ", table, name);
    const bool plain = column->generated_expression().empty();
    if (plain && !IsIdentity(*old)) DBE_TRY(connection_.Run(alter + "DROP DEFAULT"));
    DBE_TRY(connection_.Run(alter + "TYPE " + SqlType(to, *column) +
                            (plain ? fmt::format(fmt::runtime(conversion), name, SqlType(to, *column)) : "")));
  }
  return Ok();
}

Status PostgresDdl::AlterDefault(const std::string& table, const pb::Column& from, const pb::Column& to) {
  const std::string name = QuoteName(to.name());
  const std::string alter = fmt::format("ALTER TABLE {} ALTER {} ", table, name);
  const pb::Sequence& sequence = to.sequence();
  if (IsIdentity(from) && !IsIdentity(to)) DBE_TRY(Attempt(alter + "DROP IDENTITY IF EXISTS"));
  if (IsIdentity(to)) {
    const char* when = sequence.kind() == pb::Sequence::KIND_IDENTITY_ALWAYS ? "ALWAYS" : "BY DEFAULT";
    if (from.sequence().kind() == sequence.kind()) return Ok();
    return Attempt(IsIdentity(from) ? alter + "SET GENERATED " + when
                                    : fmt::format("{0}DROP DEFAULT; {0}ADD GENERATED {1} AS IDENTITY ({2})", alter,
                                                  when, sequence.options()));
  }
  if (from.default_expression() == to.default_expression() && from.declared_type() == to.declared_type()) return Ok();
  if (to.default_expression().empty())
    return from.default_expression().empty() ? Ok() : Attempt(alter + "DROP DEFAULT");
  DBE_ASSIGN(const postgres::Row existing,
             connection_.QueryRow("SELECT to_regclass(nullif($1, ''))", {sequence.name()}));
  if (to.has_sequence() && existing[0].empty())
    DBE_TRY(
        Attempt(fmt::format("CREATE SEQUENCE {} {} OWNED BY {}.{}", sequence.name(), sequence.options(), table, name)));
  return Attempt(alter + "SET DEFAULT " + to.default_expression());
}

Status PostgresDdl::AlterConstraints(const Place& place, const Layout& from, const Layout& to, bool by_name) {
  const std::string table = QualifiedName(place, to);
  DBE_ASSIGN(const auto keys,
             connection_.Query("SELECT FROM pg_constraint WHERE conrelid = $1::regclass AND contype = 'p'", {table}));
  if (keys.empty() && !KeyClause(to).empty())
    DBE_TRY(connection_.Run(fmt::format("ALTER TABLE {} ADD {}", table, KeyClause(to))));
  if (!IsTwin(to)) return Ok();
  std::vector<std::string> required;
  for (const pb::Column* column : AllColumns(to)) {
    const pb::Column* old = Counterpart(*column, from, by_name);
    const bool was_required = old != nullptr && old->not_null();
    if (column->not_null() && (!was_required || by_name))
      required.push_back(fmt::format("ALTER {} SET NOT NULL", QuoteName(column->name())));
    if (!column->not_null() && was_required)
      DBE_TRY(Attempt(fmt::format("ALTER TABLE {} ALTER {} DROP NOT NULL", table, QuoteName(column->name()))));
  }
  // Together, since each statement reads the whole table.
  if (!required.empty()) DBE_TRY(Attempt(fmt::format("ALTER TABLE {} {}", table, absl::StrJoin(required, ", "))));
  for (const pb::Column& column : to.columns()) {
    const pb::Column* old = Counterpart(column, from, by_name);
    DBE_TRY(AlterDefault(table, old == nullptr ? pb::Column() : *old, column));
  }
  return Ok();
}

Status PostgresDdl::Alter(const Place& place, const Layout& to) {
  if (TakesOnlyNewColumns(place, to)) return AddMissing(place, to);
  DBE_TRY(AlterColumns(place, *place.layout, to, /*by_name=*/false, ""));
  return place.kind == Place::Kind::kOwn ? AlterConstraints(place, *place.layout, to, /*by_name=*/false) : Ok();
}

Status PostgresDdl::Refit(const Place& place, const Layout& to, bool emptied) {
  if (TakesOnlyNewColumns(place, to)) return AddMissing(place, to);
  const std::string table = QualifiedName(place, to);
  Layout from = *place.layout;
  // A renamed column keeps its place, and the user's indexes on it.
  for (pb::Column& old : *from.mutable_columns()) {
    const pb::Column* now = Counterpart(old, to, /*by_name=*/false);
    if (now == nullptr || Counterpart(old, to, /*by_name=*/true) != nullptr ||
        std::ranges::count(from.columns(), now->name(), &pb::Column::name) > 0 ||
        (!emptied && SqlType(from, old) != SqlType(to, *now)))
      continue;
    DBE_TRY(
        Attempt(fmt::format("ALTER TABLE {} RENAME {} TO {}", table, QuoteName(old.name()), QuoteName(now->name()))));
    old.set_name(now->name());
  }
  if (KeyClause(from) != KeyClause(to)) {
    DBE_ASSIGN(const auto keys,
               connection_.Query("SELECT conname FROM pg_constraint WHERE conrelid = $1::regclass AND contype = 'p'",
                                 {table}));
    if (!keys.empty())
      DBE_TRY(connection_.Run(fmt::format("ALTER TABLE {} DROP CONSTRAINT {}", table, QuoteName(keys[0][0]))));
  }
  DBE_TRY(AlterColumns(place, from, to, /*by_name=*/true, emptied ? " USING NULL" : " USING {0}::text::{1}"));
  DBE_ASSIGN(const TargetTable now, TargetTable::Read(connection_, place, to));
  for (const TargetColumn& column : now.columns) {
    const bool required =
        IsKey(to, column.source) || (IsTwin(to) && to.columns(static_cast<int>(column.source)).not_null());
    if (column.not_null && !required)
      DBE_TRY(Attempt(fmt::format("ALTER TABLE {0} ALTER {1} DROP IDENTITY IF EXISTS, ALTER {1} DROP NOT NULL", table,
                                  column.name)));
  }
  return Ok();
}

Status PostgresDdl::Constrain(const Place& place, const Layout& to) {
  return TakesOnlyNewColumns(place, to)
             ? Ok()
             : AlterConstraints(place, place.layout ? *place.layout : Bare(to), to, /*by_name=*/true);
}

}  // namespace dbe

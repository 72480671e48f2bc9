#include "host/postgres/user_types.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "audit/record.h"
#include "audit/value_text.h"

namespace dbe {
namespace {

constexpr char kTypes[] = R"(
  SELECT t.oid, format_type(t.oid, NULL), n.nspname, t.typtype = 'e',
         coalesce((SELECT format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I', e.extname, n.nspname)
                   FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
                   WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e' AND t.typcategory <> 'A'),
                  CASE t.typtype
                    WHEN 'e' THEN format('CREATE TYPE %s AS ENUM ()', t.oid::regtype)
                    WHEN 'd' THEN format('CREATE DOMAIN %s AS %s', t.oid::regtype, format_type(t.typbasetype, t.typtypmod))
                    WHEN 'r' THEN format('CREATE TYPE %s AS RANGE (subtype = %s)', t.oid::regtype, r.rngsubtype::regtype)
                    WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype, fields.sql) END),
         concat_ws(' ', t.typbasetype, t.typelem, r.rngsubtype, nullif(r.rngtypid, t.oid), fields.types)
  FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
  LEFT JOIN pg_range r ON t.oid IN (r.rngtypid, r.rngmultitypid)
  LEFT JOIN LATERAL (
    SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum), string_agg(atttypid::text, ' ')
    FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) fields (sql, types) ON true
  WHERE t.oid >= 16384 AND (t.typrelid = 0 OR (SELECT relkind FROM pg_class WHERE oid = t.typrelid) = 'c'))";

constexpr char kAttributes[] = R"(
  SELECT c.reltype, format('%I %s', attname, format_type(atttypid, atttypmod)) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
  WHERE relkind = 'c' AND attnum > 0 AND NOT attisdropped ORDER BY attnum)";

}  // namespace

StatusOr<UserTypes> UserTypes::Read(const postgres::Connection& connection) {
  DBE_ASSIGN(const auto rows, connection.Query(kTypes));
  DBE_ASSIGN(const auto labels,
             connection.Query("SELECT enumtypid, enumlabel, oid FROM pg_enum ORDER BY enumsortorder"));
  UserTypes all;
  for (const postgres::Row& row : rows) {
    Type& type = all.types_[std::stoul(row[0])];
    if (!IsUtf8(row[1] + row[4])) continue;
    type.definition.set_name(row[1]);
    type.definition.set_schema(row[2]);
    type.definition.set_is_enum(row[3] == "t");
    type.definition.set_create(row[4]);
    if (!row[4].empty()) type.marks.push_back(fmt::format("{}={:x}", row[0], Hash(row[4])));
    for (const absl::string_view part : absl::StrSplit(row[5], ' ', absl::SkipEmpty()))
      type.parts.push_back(std::stoul(std::string(part)));
  }
  DBE_ASSIGN(const auto attributes, connection.Query(kAttributes));
  for (const postgres::Row& row : attributes) {
    if (IsUtf8(row[1])) all.types_[std::stoul(row[0])].definition.add_attributes(row[1]);
  }
  for (const postgres::Row& row : labels) {
    Type& type = all.types_[std::stoul(row[0])];
    if (IsUtf8(row[1])) type.definition.add_labels(row[1]);
    type.marks.push_back(fmt::format("{}={:x}", row[2], Hash(row[1])));
  }
  return all;
}

void UserTypes::Describe(uint32_t oid, pb::Column& column, pb::CaptureMarks& marks) const {
  const auto found = types_.find(oid);
  if (found == types_.end()) return;
  const Type& type = found->second;
  if (std::ranges::count(column.user_types(), type.definition.name(), &pb::UserType::name) > 0) return;
  for (const uint32_t part : type.parts) Describe(part, column, marks);
  if (!type.definition.create().empty()) *column.add_user_types() = type.definition;
  for (const std::string& mark : type.marks) marks.add_labels(mark);
}

}  // namespace dbe

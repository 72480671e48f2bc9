// What capture needs to know of a PostgreSQL database's tables, and what a change to them means.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "host/journal.h"
#include "host/table_choice.h"
#include "sql/postgres.h"

namespace dbe {

// A table that stores rows: a plain one, or a leaf partition. Leaves are published one by one, because publishing
// their root would make the application's updates fail in each new partition until we had set its identity.
struct PostgresRelation {
  uint32_t oid = 0;
  std::string sql_name;
  bool full_identity = false;
  bool published = false;
  std::string obstacle;  // Why it cannot be captured, with the statement that mends it.
};

struct PostgresTable : Table {
  std::string sql_name;
  std::vector<PostgresRelation> relations;
  uint64_t estimated_rows = 0;
  std::set<uint32_t> columns_with_old_default;  // By id: added with a default that earlier rows show.

  // The first relation's; empty if none has one.
  std::string Obstacle() const;
  bool IsPublished() const;
};

struct PostgresCatalog {
  std::map<std::string, PostgresTable> tables;  // By data set; the chosen ones.
  std::vector<PostgresRelation> strays;         // Published, but not of a chosen table.
  std::vector<std::string> left_out;            // Unlogged and foreign tables.
};

// Whether someone else publishes the table `c` without some of its columns: by a list, or, from version 18 on, by
// leaving out generated ones. PostgreSQL then refuses updates under a full replica identity.
inline constexpr char kFullIdentityBreaksUpdates[] = R"(EXISTS (
  SELECT FROM (SELECT c.oid UNION SELECT relid::oid FROM pg_partition_ancestors(c.oid)) own
  CROSS JOIN pg_publication p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = own.oid
  WHERE NOT starts_with(p.pubname, 'dbenterprise_') AND (p.pubupdate OR p.pubdelete) AND (
    r.prattrs IS NOT NULL OR to_jsonb(p) ->> 'pubgencols' = 'n'
    AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 's' AND NOT attisdropped)
    AND (p.puballtables OR r.oid IS NOT NULL OR EXISTS (
      SELECT FROM pg_publication_namespace JOIN pg_class o ON o.relnamespace = pnnspid WHERE pnpubid = p.oid AND o.oid = own.oid)))))";

// Must run in a transaction that is at least REPEATABLE READ.
StatusOr<PostgresCatalog> ReadCatalogInTransaction(const postgres::Connection& connection,
                                                   const std::string& publication, const TableChoice& choice);
StatusOr<PostgresCatalog> ReadCatalog(const postgres::Connection& connection, const std::string& publication,
                                      const TableChoice& choice);

// Before version 18 the log leaves generated columns out, and so do layouts.
bool PublishesGeneratedColumns(const postgres::Connection& connection);

// A cheap summary that changes whenever the catalog does.
StatusOr<std::string> CatalogStamp(const postgres::Connection& connection);

// Fills in the type of a column that is known only from the log.
Status DescribeType(const postgres::Connection& connection, uint32_t oid, int32_t modifier, pb::Column& column);

enum class TableChange {
  kNone,
  kMarksOnly,
  kLayout,  // Existing rows keep their values, and are null in new columns.
  kReload,
};

TableChange Compare(const Journal& journal, const PostgresTable& table);

}  // namespace dbe

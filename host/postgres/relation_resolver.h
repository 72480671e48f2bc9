#pragma once

#include "host/postgres/pgoutput.h"
#include "host/postgres/postgres_snapshot.h"

namespace dbe {

// Finds the layout for a relation as the log describes it, and announces a new one where the table has been altered.
// The log is behind the catalog, so the catalog is believed only where it agrees with the log's description.
class RelationResolver {
 public:
  RelationResolver(const PostgresSource& source, std::string publication, const postgres::Connection& queries,
                   Journal& journal)
      : source_(source), publication_(std::move(publication)), queries_(queries), journal_(journal) {}

  // See PgoutputDecoder::Resolve.
  StatusOr<LayoutPtr> Resolve(const LoggedRelation& relation);

 private:
  StatusOr<Layout> AsLogged(const LoggedRelation& relation, const Layout& last);

  const PostgresSource& source_;
  const std::string publication_;
  const postgres::Connection& queries_;
  Journal& journal_;
  std::map<std::pair<uint32_t, int32_t>, pb::Column> types_;  // By oid and modifier.
};

}  // namespace dbe

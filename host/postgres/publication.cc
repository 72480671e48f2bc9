#include "host/postgres/publication.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "platform/text.h"
#include "sql/quote.h"

namespace dbe {

StatusOr<Publication> Publication::Find(const postgres::Connection& connection, const std::string& source) {
  DBE_ASSIGN(const postgres::Row database,
             connection.QueryRow("SELECT oid FROM pg_database WHERE datname = current_database()"));
  Publication publication;
  // Slot names cannot hold a hyphen.
  publication.name_ =
      fmt::format("dbenterprise_{}_{}", absl::StrReplaceAll(source, {{"-", "__"}}), database[0]).substr(0, 63);
  DBE_ASSIGN(const auto rows, connection.Query(R"(
    SELECT pubname, obj_description(oid, 'pg_publication'),
           pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot AND NOT EXISTS (
             SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND (prqual IS NOT NULL OR prattrs IS NOT NULL)),
           to_jsonb(p) ->> 'pubgencols'
    FROM pg_publication p WHERE starts_with(pubname, 'dbenterprise_'))"));
  for (const postgres::Row& row : rows) {
    const std::vector<std::string> words = absl::StrSplit(row[1], ' ');
    // One that has been told to leave updates out, or to send them under other tables' names, continues no audit.
    if (row[0] == publication.name_) {
      publication.lineage_ = row[2] == "t" ? words[0] : "";
      publication.omits_generated_ = row[3] == "n";
    }
    for (const std::string& word : words) {
      const std::pair<std::string, std::string> entry = absl::StrSplit(word, '=');
      const std::optional<uint32_t> oid = ParseNumber<uint32_t>(entry.first);
      if (oid && !entry.second.empty()) publication.earlier_identities_[*oid] = entry.second;
    }
  }
  return publication;
}

std::string Publication::Comment() const {
  std::string comment = lineage_.value_or("");
  for (const auto& [oid, identity] : earlier_identities_) comment += fmt::format(" {}={}", oid, identity);
  return fmt::format("COMMENT ON PUBLICATION {} IS {}", name_, QuoteText(comment));
}

std::vector<std::string> Publication::Create(const postgres::Connection& connection, const std::string& lineage) {
  lineage_ = lineage;
  return {fmt::format("CREATE PUBLICATION {}{}; {}", name_,
                      PublishesGeneratedColumns(connection) ? " WITH (publish_generated_columns = stored)" : "",
                      Comment())};
}

StatusOr<std::string> Publication::RestoreIdentity(const postgres::Connection& connection, uint32_t oid) const {
  const auto earlier = earlier_identities_.find(oid);
  if (earlier == earlier_identities_.end()) return "";
  // Another publication may have come to rely on the full identity, unless one is broken by it.
  DBE_ASSIGN(const auto rows, connection.Query(fmt::format(R"(
      SELECT format('ALTER TABLE %s REPLICA IDENTITY %s', c.oid::regclass,
                    coalesce((SELECT format('USING INDEX %I', relname) FROM pg_class WHERE oid::text = $2),
                             CASE $2 WHEN 'n' THEN 'NOTHING' ELSE 'DEFAULT' END))
      FROM pg_class c WHERE c.oid = $1::oid AND c.relreplident = 'f' AND pg_has_role(c.relowner, 'USAGE') AND ({} OR NOT EXISTS (
        SELECT FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE r.prrelid = c.oid AND p.pubname <> $3)))",
                                                           kFullIdentityBreaksUpdates),
                                               {std::to_string(oid), earlier->second, name_}));
  return rows.empty() ? "" : rows[0][0];
}

StatusOr<std::vector<std::string>> Publication::Align(const postgres::Connection& connection,
                                                      const PostgresCatalog& catalog) {
  std::vector<std::string> transactions;
  if (omits_generated_)
    transactions.push_back(fmt::format("ALTER PUBLICATION {} SET (publish_generated_columns = stored)", name_));
  std::vector<PostgresRelation> unwanted = catalog.strays;
  const std::map<uint32_t, std::string> noted = earlier_identities_;
  for (const auto& [name, table] : catalog.tables) {
    const bool blocked = !table.Obstacle().empty();
    for (const PostgresRelation& relation : table.relations) {
      if (blocked && relation.published) unwanted.push_back(relation);
      if (blocked || (relation.published && relation.full_identity)) continue;
      std::string& statements = transactions.emplace_back();
      if (!relation.full_identity) {
        DBE_ASSIGN(
            const postgres::Row identity,
            connection.QueryRow(
                "SELECT coalesce((SELECT indexrelid::text FROM pg_index WHERE indrelid = $1::oid AND indisreplident), "
                "(SELECT relreplident::text FROM pg_class WHERE oid = $1::oid), 'd')",
                {std::to_string(relation.oid)}));
        earlier_identities_[relation.oid] = identity[0];
        statements = fmt::format("ALTER TABLE ONLY {} REPLICA IDENTITY FULL{}", relation.sql_name,
                                 relation.published ? "" : "; ");
      }
      if (!relation.published)
        statements += fmt::format("ALTER PUBLICATION {} ADD TABLE ONLY {}", name_, relation.sql_name);
    }
  }
  if (earlier_identities_ != noted) transactions.insert(transactions.begin(), Comment());
  for (const PostgresRelation& relation : unwanted) {
    DBE_ASSIGN(const std::string restore, RestoreIdentity(connection, relation.oid));
    transactions.push_back(fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {}{}{}", name_, relation.sql_name,
                                       restore.empty() ? "" : "; ", restore));
  }
  return transactions;
}

StatusOr<std::vector<std::string>> Publication::Drop(const postgres::Connection& connection) const {
  std::vector<std::string> transactions;
  if (!lineage_) return transactions;
  DBE_ASSIGN(const auto rows,
             connection.Query("SELECT prrelid, prrelid::regclass FROM pg_publication_rel r JOIN pg_publication p "
                              "ON p.oid = r.prpubid WHERE pubname = $1 ORDER BY 1",
                              {name_}));
  // The publication goes last, so that an interrupted release still has its comment.
  for (const postgres::Row& row : rows) {
    DBE_ASSIGN(const std::string restore, RestoreIdentity(connection, static_cast<uint32_t>(std::stoul(row[0]))));
    if (!restore.empty())
      transactions.push_back(fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {}; {}", name_, row[1], restore));
  }
  transactions.push_back("DROP PUBLICATION " + name_);
  return transactions;
}

Status RunTransaction(const postgres::Connection& connection, const std::string& statements,
                      absl::Duration lock_patience) {
  // Statements sent together are one transaction.
  return connection.Run(
      fmt::format("SET LOCAL lock_timeout = {}; {}", absl::ToInt64Milliseconds(lock_patience), statements));
}

}  // namespace dbe

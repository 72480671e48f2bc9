// The publication and slot of one source, and the statements that keep them in line with the tables.
//
// The publication's comment holds the lineage, and each table's replica identity from before we made it FULL.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/postgres/catalog.h"

namespace dbe {

class Publication {
 public:
  static StatusOr<Publication> Find(const postgres::Connection& connection, const std::string& source);

  // Also the slot's, so it is unique among the server's databases.
  const std::string& name() const { return name_; }
  // Empty if the publication does not exist.
  const std::optional<std::string>& lineage() const { return lineage_; }

  // Each result is a list of transactions. One table a transaction keeps locks short and free of deadlock.
  std::vector<std::string> Create(const postgres::Connection& connection, const std::string& lineage);
  // Publishes the tables that have no obstacle, and withdraws all else. A table is never published without its
  // full identity, which could make the application's updates fail.
  StatusOr<std::vector<std::string>> Align(const postgres::Connection& connection, const PostgresCatalog& catalog);
  StatusOr<std::vector<std::string>> Drop(const postgres::Connection& connection) const;

 private:
  std::string Comment() const;
  StatusOr<std::string> RestoreIdentity(const postgres::Connection& connection, uint32_t oid) const;

  std::string name_;
  std::optional<std::string> lineage_;
  bool omits_generated_ = false;  // As after an upgrade to version 18.
  // "d", "n", or an index's oid, by table. Those noted by our other sources are included.
  std::map<uint32_t, std::string> earlier_identities_;
};

// Gives up on a lock after `lock_patience`, with kAborted: while we wait, the application waits behind us.
Status RunTransaction(const postgres::Connection& connection, const std::string& statements,
                      absl::Duration lock_patience);

}  // namespace dbe

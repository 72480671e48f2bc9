#pragma once

#include <set>

#include "host/engine.h"
#include "host/postgres/catalog.h"
#include "host/postgres/wire.h"

namespace dbe {

struct PostgresSource {
  std::string name;
  std::string url;
  TableChoice choice;
};

// The database as of one point in its log, which only making a slot can give.
class PostgresSnapshot final : public Snapshot {
 public:
  // Making the slot waits for the transactions that are writing. Fails with kAborted if that, or a lock, takes
  // longer than `patience`.
  static StatusOr<std::unique_ptr<PostgresSnapshot>> Take(const PostgresSource& source, const std::string& publication,
                                                          absl::Duration patience);

  // One of no known point, which needs no right but SELECT.
  static StatusOr<std::unique_ptr<PostgresSnapshot>> TakePlain(const PostgresSource& source);

  // It shows exactly the transactions that commit before this.
  Lsn lsn() const { return lsn_; }
  const PostgresCatalog& catalog() const { return catalog_; }

  // Keeps these data sets from being rewritten, after which an older snapshot would find them empty. Fails with
  // kAborted if one has been changed already. `queries` is any connection outside a transaction.
  Status Lock(const std::set<std::string>& datasets, const postgres::Connection& queries);
  Status Read(const Layout& layout, AddRow add_row) override;
  uint64_t EstimateRows(const Layout& layout) override { return catalog_.tables.at(layout.dataset()).estimated_rows; }
  std::unique_ptr<Snapshot> Fork() override;

 private:
  PostgresSnapshot(PostgresSource source, std::string publication)
      : source_(std::move(source)), publication_(std::move(publication)) {}

  Status Open(const std::string& exported);

  const PostgresSource source_;
  const std::string publication_;
  postgres::Connection connection_;
  Lsn lsn_ = 0;
  PostgresCatalog catalog_;
  std::string lock_statement_;
};

}  // namespace dbe

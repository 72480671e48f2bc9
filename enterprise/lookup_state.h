// What a local source with lookups must remember, in SQLite beside its cache: how many rows supply each value, and
// the rows of the filtered tables, so that those of a value can be sent when it comes or goes.
//
// A transaction is always open. It is committed only at locations that the cache has synced, so after a crash the
// state is never ahead of the cache, and the base's audit brings it level.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "filter/lookups.h"
#include "sql/sqlite.h"

namespace dbe {

class LookupState {
 public:
  static Path FileIn(const Path& folder) { return folder / "lookups.db"; }
  static StatusOr<std::unique_ptr<LookupState>> Open(const Path& folder, size_t lookups);

  // As of the last commit; empty if there has been none.
  const std::optional<Position>& position() const { return position_; }
  Status Commit(const Position& position);
  Status RollBack();
  Status Clear();

  bool Contains(size_t lookup, const std::string& key) const { return counts_[lookup].contains(key); }
  std::vector<std::string> KeysOf(size_t lookup) const;
  int64_t CountOf(size_t lookup, const std::string& key) const;
  Status SetCount(size_t lookup, const std::string& key, int64_t count);

  // A filtered table goes by the number of its first lookup. Its layout is null until it has been set.
  const LayoutPtr& LayoutOf(size_t table) const { return layouts_[table]; }
  // The number of the table that a lookup looks in, for these two.
  size_t TableLookedIn(size_t lookup) const { return counts_.size() + lookup; }
  Status SetLayout(size_t table, const LayoutPtr& layout);
  Status CreateRows(const LookupRoles& roles);
  Status AddRow(const LookupRoles& roles, const Images& images, uint32_t row);
  Status RemoveRow(size_t table, const Images& images, uint32_t row);
  Status ChangeRow(const LookupRoles& roles, const Images& images, uint32_t before, uint32_t after);
  Status RemoveRows(size_t table);
  // Those that `lookup` tests for `key`, in a fixed order, each with a cell for each column of the table's layout.
  Status ReadRows(size_t table, size_t lookup, const std::string& key,
                  absl::FunctionRef<Status(std::span<const Cell>)> take);

 private:
  Status Load();
  StatusOr<sqlite::Statement*> Prepared(const std::string& sql);

  sqlite::Database database_;
  absl::flat_hash_map<std::string, sqlite::Statement> statements_;
  std::optional<Position> position_;
  std::vector<absl::flat_hash_map<std::string, int64_t>> counts_;  // By lookup.
  std::vector<LayoutPtr> layouts_;
};

}  // namespace dbe

// Updates waiting to be applied to a PostgreSQL target, and their application in sets.
//
// Each key's updates are merged into its last row. Normally the old rows are then deleted and the new ones sent by
// COPY, which no order of unique values can upset. Where a delete would harm other data (a foreign key that the role
// cannot suspend, or columns that are not ours), all such tables are changed by one statement instead, at whose end
// the keys are checked. If the target refuses a set, its halves are applied in order, down to the update at fault.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/postgres/copy_fields.h"

namespace dbe {

// A statement of several steps, each a WITH query.
class Steps {
 public:
  // Makes `table` hold `rows`, a query with its columns, and lose the rows for which `gone` holds. The table is `t`.
  void AddMerge(const TargetTable& table, const std::string& gone, const std::string& rows);
  // Returns the step's name.
  std::string Add(const std::string& query);
  // Returns its placeholder.
  std::string Parameter(std::string value);

  bool empty() const { return steps_.empty(); }
  Status Run(const postgres::Connection& connection, const std::string& last = "SELECT") const;

 private:
  std::vector<std::string> steps_;
  std::vector<std::string> parameters_;
};

class ChangeSet {
 public:
  struct Table : TargetTable {
    bool in_place = false;  // Its rows are updated, not deleted and inserted.
    std::optional<BinaryRowFormat> binary;
  };

  // Text is in COPY's format. A row is identified by its key, or without one by all but its annotations.
  struct Change {
    const Table* table = nullptr;
    UpdateType type = UpdateType::kCreate;
    Location location;
    std::string_view old_identity;
    std::string_view new_identity;
    std::string_view new_row;  // With its line end, or in the table's binary format.
  };

  // The views are copied.
  void Add(Change change);
  bool empty() const { return changes_.empty(); }
  bool full() const;
  void Clear();

  // Inside a transaction. `also` must take effect together with the changes. The set is left as it is.
  Status Apply(const postgres::Connection& connection, const Steps& also = {}) const;
  // Takes out the changes for which `wanted` holds. They are valid as long as this set is not cleared.
  ChangeSet Split(absl::FunctionRef<bool(const Table&)> wanted);

 private:
  std::string_view Keep(std::string_view text);

  std::vector<Change> changes_;
  std::vector<std::unique_ptr<std::string>> blocks_;
  size_t bytes_ = 0;
};

}  // namespace dbe

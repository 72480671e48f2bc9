// What each kind of target must offer. Target holds the logic that they share.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audit/batch.h"
#include "dbenterprise/v1/storage.pb.h"

namespace dbe {

using DataSetStates = std::map<std::string, pb::TargetDataSet>;

// A table of the target: a data set's own, or one that stages its rows.
struct Place {
  enum class Kind { kOwn, kTakenOver, kStaging, kTemporary };

  std::string table;
  LayoutPtr layout;  // Null for a table that we have not given one yet.
  Kind kind = Kind::kOwn;
};

// The staged rows are to replace those of the other place, or join them in a history.
struct Installation {
  Place staged;
  Place real;
};

struct Difference {
  std::string key;       // The whole row if there is no key.
  int64_t expected = 0;  // Rows with this key that only the source has, and only the replica.
  int64_t found = 0;
};

class TableWriter {
 public:
  virtual ~TableWriter() = default;
  // For an update that has images. The effect, and a failure, may come as late as the store's commit.
  virtual Status Apply(const Batch& batch, const Update& update) = 0;
};

class TableStore;
class EventStore;

// All changes are made inside a transaction. One thread at a time may use a store.
class Store {
 public:
  virtual ~Store() = default;

  // Without any password. It is the default name of its reader.
  virtual std::string name() const = 0;

  // With `lock`, no other process can move the position until the transaction ends.
  virtual Status Begin(bool lock) = 0;
  virtual StatusOr<std::optional<Position>> ReadPosition() = 0;
  virtual StatusOr<DataSetStates> ReadDataSets() = 0;
  virtual Status WritePosition(const Position& position) = 0;
  // Null removes it.
  virtual Status WriteDataSet(const std::string& dataset, const pb::TargetDataSet* state) = 0;
  virtual Status Commit() = 0;
  virtual void RollBack() = 0;

  // Exactly one is not null.
  virtual TableStore* tables() { return nullptr; }
  virtual EventStore* events() { return nullptr; }
};

// Keeps each data set's current rows.
class TableStore : public Store {
 public:
  TableStore* tables() final { return this; }

  // A name for the data set's table that none of `others` has.
  virtual std::string TableName(const Layout& layout, const DataSetStates& others) const = 0;
  // Whether this is the database that is captured as that lineage.
  virtual StatusOr<bool> IsOriginOf(const std::string& lineage) = 0;
  virtual StatusOr<bool> HasTable(const Place& place) = 0;
  virtual Status Create(const Place& staging) = 0;
  virtual Status Drop(const Place& place) = 0;
  // Keeps the rows.
  virtual Status Alter(const Place& place, const Layout& to) = 0;
  // Valid until the place is altered, dropped or installed, or a transaction is rolled back.
  virtual StatusOr<std::unique_ptr<TableWriter>> Open(const Place& place) = 0;
  // All at once, since one table's rows may refer to another's. The staging tables are gone afterwards.
  virtual Status Install(const std::vector<Installation>& installations) = 0;
  // On `columns` of the staged layout, in order of key.
  virtual StatusOr<std::vector<Difference>> Compare(const Installation& pair, const std::vector<uint32_t>& columns) = 0;
  // Never backwards.
  virtual Status AdvanceSequence(const Place& place, const std::string& column, int64_t last_value) = 0;
};

// Keeps every update, in order.
class EventStore : public Store {
 public:
  EventStore* events() final { return this; }

  virtual Status Append(const Batch& batch, const Update& update, int64_t commit_time) = 0;
  // Once a data set is cloned, so that an empty one shows too.
  virtual Status Touch(const Layout& layout) = 0;
  // Whether Commit can leave out the data sets whose clone is under way.
  virtual bool commits_data_sets_apart() const = 0;
};

// Whether its table keeps every version of each row.
inline bool IsHistory(const Layout& layout) { return layout.filter().ends_with("+history"); }

// "cannot apply the modify at 3:121:4 to orders, id = 7: ...".
Status Rejection(UpdateType type, Location location, const Layout& layout, const std::vector<std::string>& key,
                 const Status& cause);
Status Rejection(const Batch& batch, const Update& update, const Status& cause);

// For a table that was taken over.
Status TooNarrow(const pb::Column& column, const std::string& type_at_target);

// For stores in SQL. Rows are (lineage, filter, location), (data set, serialized state), and those of the query below.
using TextRows = std::vector<std::vector<std::string>>;
StatusOr<std::optional<Position>> PositionIn(const TextRows& rows);
StatusOr<DataSetStates> StatesIn(const TextRows& rows);
std::vector<Difference> DifferencesIn(const TextRows& rows);
// Groups rows that `staged` and `real` do not have alike. Each selects a key and a row, both as one value.
std::string DifferenceQuery(const std::string& staged, const std::string& real);

struct StoreOptions {
  std::string url;
  std::string source;
  bool plain = false;    // For files: tables rather than logs of updates.
  bool raw_csv = false;  // Leaves cells that a spreadsheet would run as they are.
};

// Changes nothing at the target yet.
StatusOr<std::unique_ptr<Store>> OpenStore(const StoreOptions& options);

}  // namespace dbe

// What a kind of database must offer to be captured.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "config/config.h"
#include "dbenterprise/v1/replication.pb.h"
#include "host/journal.h"
#include "platform/waker.h"

namespace dbe {

// Makes room for one row of about `bytes`; the caller then adds a cell to each column.
using AddRow = absl::FunctionRef<StatusOr<Images*>(size_t bytes)>;

// The database as of one moment. It may outlive its capture, and move to another thread.
class Snapshot {
 public:
  virtual ~Snapshot() = default;
  virtual Status Read(const Layout& layout, AddRow add_row) = 0;
  virtual uint64_t EstimateRows(const Layout& layout) = 0;
  // Another reader of the same moment, for another thread; null if none can be had.
  virtual std::unique_ptr<Snapshot> Fork() = 0;
};

// A connection that feeds a journal, used by one thread. Each call returns between transactions with the journal
// committed. kAborted means "not yet, ask again". After any other error, neither capture nor journal is of use;
// kUnimplemented asks for a new connection at once.
class Capture {
 public:
  virtual ~Capture() = default;

  // Takes what the database has, waiting up to `patience` for something unless the waker is woken.
  virtual Status Poll(absl::Duration patience) = 0;
  // Takes all that was committed before the call, changes to tables included.
  virtual Status CatchUp() = 0;
  // What in the database Poll is waiting for or leaving out, if anything, while it goes on with the rest.
  virtual Status waiting() const { return Ok(); }
  // A snapshot of these data sets, or of all, as of the journal's end and with its layouts.
  virtual StatusOr<std::unique_ptr<Snapshot>> OpenSnapshot(const std::vector<std::string>& datasets) = 0;
};

struct Extraction {
  Position position;
  LayoutList layouts;
  std::unique_ptr<Snapshot> snapshot;
};

struct CaptureContext {
  Journal& journal;
  const Waker& waker;
  std::stop_token stop;
};

struct Plan {
  std::vector<std::string> statements;
  std::vector<std::string> notices;
  std::vector<Table> tables;
  std::string capture_state;                 // Once carried out.
  std::map<std::string, std::string> notes;  // For the catalog.
};

class Engine {
 public:
  enum class Action { kShow, kCarryOut };

  virtual ~Engine() = default;

  // Without any password.
  virtual std::string DescribeDatabase() const = 0;
  // The lineage that the database is prepared for; empty if it is not prepared.
  virtual StatusOr<std::optional<std::string>> PreparedLineage() const = 0;
  // The tables that the source would capture now.
  virtual StatusOr<std::vector<Table>> Tables() const = 0;
  // A snapshot that has no position, and so needs no preparation.
  virtual StatusOr<Extraction> OpenPlainExtraction() const = 0;
  virtual StatusOr<pb::SequencePositions> Sequences(const LayoutList& layouts) const = 0;
  // How much the database keeps only because it is, or may be, still to be captured.
  virtual StatusOr<uint64_t> HeldLogBytes() const = 0;
  // If Prepare fails, it leaves the database as it was.
  virtual StatusOr<Plan> Prepare(const std::string& lineage, Action action) const = 0;
  virtual StatusOr<Plan> Release(Action action) const = 0;
  virtual StatusOr<std::unique_ptr<Capture>> Connect(const CaptureContext& context) const = 0;
};

// Does not connect yet.
StatusOr<std::unique_ptr<Engine>> MakeEngine(const Config& config, const HostSourceConfig& source);

// Inside a transaction: replaces the data set's rows with those of the snapshot.
Status Reload(Journal& journal, Table table, Snapshot& snapshot, const std::stop_token& stop);

// For a plain extraction: numbers the tables' layouts.
LayoutList NumberedLayouts(const std::vector<Table>& tables);

void AddPosition(const Layout& layout, const pb::Column& column, int64_t last_value, pb::SequencePositions& positions);

// The error for a database whose log no longer continues the audit.
Status Gap(const std::string& source, std::string_view cause);

}  // namespace dbe

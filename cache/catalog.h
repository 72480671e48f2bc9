// A trail's SQLite catalog: its layouts, its named readers, and the notes of whoever writes it.
// Any number of processes may have it open.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "audit/layout.h"
#include "cache/trail_folder.h"
#include "sql/sqlite.h"

namespace dbe {

struct NamedReader {
  std::string name;
  Location location;   // It has committed everything before this.
  bool holds = true;   // Retention keeps what it has not read.
  bool counts = true;  // It is a client for `remove_after_reads`.
  absl::Time noted = absl::Time();
};

// The name of a reader that is part of the product. Clients cannot give such names, and so cannot move or forget it.
inline std::string OwnReaderName(const std::string& name) { return "[" + name + "]"; }

class Catalog {
 public:
  // Creates it, and the folder, if missing.
  static StatusOr<Catalog> Open(const TrailFolder& folder);
  // For reading a trail whose tip had `identity`. Fails with kDataLoss if the catalog is lost or of another.
  static StatusOr<Catalog> OpenFor(const TrailFolder& folder, const Identity& identity);
  // Reads all of it. Fails with kDataLoss.
  Status Check(const Identity& identity) const;
  bool HasMoved() const { return database_.HasMoved(); }

  // Changes to layouts and notes are durable when the call returns.

  // Forgets all that belonged to another identity.
  Status Restart(const Identity& identity) const;

  Status AddLayouts(const LayoutList& layouts) const;
  // Also adds them.
  Status SetCurrentLayouts(const LayoutList& layouts) const;
  // Both fail with kUnavailable if the catalog belongs to another identity by now.
  StatusOr<LayoutMap> AllLayouts(const Identity& identity) const;
  StatusOr<LayoutList> CurrentLayouts(const Identity& identity) const;

  Status SetNote(const std::string& name, const std::string& value) const;
  // Empty if there is none.
  StatusOr<std::string> Note(const std::string& name) const;

  // Returns the audit file that it was in before, or 0. One that neither holds nor counts is forgotten.
  // Not synced: after a power loss, a reader that seems to be
  // further back only holds more.
  StatusOr<uint32_t> NoteReader(const NamedReader& reader) const;
  // False if there was no such reader.
  StatusOr<bool> ForgetReader(const std::string& name) const;
  StatusOr<std::vector<NamedReader>> Readers() const;

  // Held by whoever removes or replaces audit files, and keeps readers from being noted meanwhile.
  StatusOr<sqlite::Transaction> Lock() const;

 private:
  Catalog(sqlite::Database database, Path file) : database_(std::move(database)), file_(std::move(file)) {}
  Status Damaged() const { return DataLoss("{} is damaged or was lost", file_.string()); }
  // SQLite has no checksums, so each value is stored as a record. Returns its body.
  StatusOr<std::string> Unseal(const std::string& stored, google::protobuf::MessageLite& header) const;

  Status InsertLayouts(const LayoutList& layouts, bool current) const;
  StatusOr<LayoutList> LoadLayouts(const Identity& identity, bool only_current) const;

  sqlite::Database database_;
  Path file_;
};

}  // namespace dbe

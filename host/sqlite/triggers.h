// The tables and triggers that make an SQLite database log its own updates.
//
// AFTER triggers copy each image into a log table, in columns without affinity so that values stay as they are.
// They are created after the application's triggers and so fire before them, which keeps the log in order when one
// of those writes to the same row.
//
// OR REPLACE removes rows without firing delete triggers. So a BEFORE trigger copies the rows that the new one
// collides with into a table of rivals, and the AFTER trigger logs a delete for each of them that is gone. Cascades and
// the application's triggers may write to the table in between, so rivals follow their rows' updates and deletes.
#pragma once

#include <string>
#include <vector>

#include "host/journal.h"
#include "host/sqlite/schema.h"

namespace dbe {

// The values of the log's `kind` column. A modify is two rows. The last two have a name or an Origin in the first
// column of the image, or null to end it, and the version in place of the capture.
enum class LogKind { kStart = 0, kCreate = 1, kBefore = 2, kAfter = 3, kDelete = 4, kWriter = 5, kOrigin = 6 };
// Added to the kind when the row was written again before the trigger ran, as by a temporary trigger. The log then
// has the two out of order, and the table is reloaded.
inline constexpr int kOvertaken = 8;
// The log's columns are seq, capture, kind, and then the image.
inline constexpr int kLogImageColumn = 3;

class SqliteTriggers {
 public:
  explicit SqliteTriggers(const std::string& source) : prefix_(std::string(kOwnTablePrefix) + source + ".") {}

  struct Arming {
    std::vector<std::string> statements;  // Empty when all is in place.
    // Their marks hold a capture number, which is new whenever the log may have missed something.
    std::vector<Table> tables;
  };

  std::string LogTable() const;
  // Empty if the database is not prepared.
  StatusOr<std::optional<std::string>> Lineage(const sqlite::Database& database) const;
  // What the journal mode was before the first of our sources was prepared; empty if that is now.
  static StatusOr<std::string> EarlierJournalMode(const sqlite::Database& database);

  std::vector<std::string> Install(const std::string& lineage, const std::string& journal_mode,
                                   const SqliteSchema& schema) const;
  // Brings the triggers into line with the schema. With `installed` false, it follows Install.
  StatusOr<Arming> Arm(const sqlite::Database& database, const SqliteSchema& schema, bool installed = true) const;
  StatusOr<std::vector<std::string>> Uninstall(const sqlite::Database& database) const;
  StatusOr<bool> SharedWithOtherSources(const sqlite::Database& database) const;

 private:
  std::string Own(std::string_view name) const;
  std::map<std::string, std::string> TriggersFor(const SqliteTable& table, int64_t capture) const;

  const std::string prefix_;
};

}  // namespace dbe

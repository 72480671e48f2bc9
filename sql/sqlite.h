// A thin owner of SQLite's handles that turns its codes into statuses. One thread at a time may use a connection.
#pragma once

#include <absl/time/time.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file.h"

struct sqlite3;
struct sqlite3_stmt;

namespace dbe::sqlite {

struct Blob {
  std::string_view bytes;
};

class Statement {
 public:
  // Parameters count from 1. Text and blobs are not copied: they must outlive the statement's run.
  void Bind(int parameter, std::integral auto value) { BindInteger(parameter, static_cast<int64_t>(value)); }
  void Bind(int parameter, double value);
  void Bind(int parameter, std::string_view text);
  void Bind(int parameter, Blob blob);
  void BindCopy(int parameter, std::string_view text);
  void BindNull(int parameter);

  template <typename... Values>
  Statement& With(const Values&... values) {
    [[maybe_unused]] int parameter = 0;
    (Bind(++parameter, values), ...);
    return *this;
  }

  // True while there is a row. The statement resets itself at its end and on an error.
  StatusOr<bool> Step();
  Status Run();

  // Columns count from 0. A view lives until the next step.
  int64_t Integer(int column) const;
  std::string_view Bytes(int column) const;
  bool IsNull(int column) const;
  int column_count() const;
  sqlite3_stmt* get() const { return handle_.get(); }

 private:
  friend class Database;
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };

  void BindInteger(int parameter, int64_t value);

  std::unique_ptr<sqlite3_stmt, Finalize> handle_;
};

using Row = std::vector<std::string>;

class Database {
 public:
  enum class Mode { kExisting, kCreate };

  // A database that stays locked for this long gives kUnavailable.
  static constexpr absl::Duration kUsualPatience = absl::Seconds(30);

  static StatusOr<Database> Open(const Path& path, Mode mode);

  // Any number of statements, with no parameters.
  Status Execute(const std::string& sql) const;
  StatusOr<Statement> Prepare(std::string_view sql) const;

  // Runs one statement and returns its rows as text, with NULL as the empty string.
  template <typename... Values>
  StatusOr<std::vector<Row>> Query(std::string_view sql, const Values&... values) const {
    DBE_ASSIGN(Statement statement, Prepare(sql));
    return AllRows(statement.With(values...));
  }

  template <typename... Values>
  Status Run(std::string_view sql, const Values&... values) const {
    return Query(sql, values...).status();
  }

  // The first column of the first row, or 0.
  template <typename... Values>
  StatusOr<int64_t> QueryInteger(std::string_view sql, const Values&... values) const {
    DBE_ASSIGN(Statement statement, Prepare(sql));
    DBE_ASSIGN(const bool found, statement.With(values...).Step());
    return found ? statement.Integer(0) : 0;
  }

  static StatusOr<std::vector<Row>> AllRows(Statement& statement);

  void SetPatience(absl::Duration patience) const;
  // Whether its file has been removed or replaced since it was opened.
  bool HasMoved() const;
  sqlite3* get() const { return handle_.get(); }

 private:
  struct Close {
    void operator()(sqlite3* database) const;
  };

  std::unique_ptr<sqlite3, Close> handle_;
  Path path_;
  std::string identity_;
};

// Rolls back unless committed.
class Transaction {
 public:
  enum class Mode { kRead, kWrite };

  static StatusOr<Transaction> Begin(const Database& database, Mode mode);
  Status Commit();

 private:
  struct RollBack {
    void operator()(sqlite3* database) const;
  };

  std::unique_ptr<sqlite3, RollBack> open_;
};

// The file that "sqlite:FILE" names; a relative one starts at `directory`.
std::optional<Path> FileOfUrl(std::string_view url, const Path& directory);

}  // namespace dbe::sqlite

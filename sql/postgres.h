// A thin owner of libpq's handles that turns its errors into statuses. One thread at a time may use a connection.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/status.h"

struct pg_conn;
struct pg_result;

namespace dbe::postgres {

using Row = std::vector<std::string>;

// A lost connection is kUnavailable. A lock not granted in time, or a busy slot, is kAborted. A missing table is
// kNotFound.
class Connection {
 public:
  enum class Mode { kQueries, kReplication };

  // The session prints values the same way whatever the server's settings are.
  static StatusOr<Connection> Open(const std::string& url, Mode mode = Mode::kQueries);

  // Rows as text, with NULL as the empty string. Without parameters, `sql` may be several statements.
  StatusOr<std::vector<Row>> Query(const std::string& sql, const std::vector<std::string>& parameters = {}) const;
  StatusOr<Row> QueryRow(const std::string& sql, const std::vector<std::string>& parameters = {}) const;
  Status Run(const std::string& sql, const std::vector<std::string>& parameters = {}) const {
    return Query(sql, parameters).status();
  }

  // Runs COPY ... TO STDOUT and passes on each row. After an error the connection is of no further use.
  Status CopyOut(const std::string& sql, absl::FunctionRef<Status(std::string_view)> take) const;
  // The same in two steps, between which the server works by itself. Other statements may come before the COPY.
  Status StartCopyOut(const std::string& sql) const;
  Status FinishCopyOut(absl::FunctionRef<Status(std::string_view)> take) const;

  Status CopyIn(const std::string& sql, std::string_view rows) const;

  // For a COPY in both directions, after Run has started it. Receive does not block: it passes on one message and
  // returns true, or returns false if none has arrived.
  StatusOr<bool> Receive(absl::FunctionRef<Status(std::string_view)> take) const;
  Status Send(std::string_view message) const;

  bool alive() const;
  int socket() const;
  int server_version() const;

 private:
  struct Finish {
    void operator()(pg_conn* connection) const;
  };

  Status Failure(const pg_result* result) const;
  Status EndOfCopy() const;

  std::unique_ptr<pg_conn, Finish> handle_;
};

bool IsUrl(std::string_view text);
// "user@host:port/database", with no password.
std::string DescribeUrl(const std::string& url);

}  // namespace dbe::postgres

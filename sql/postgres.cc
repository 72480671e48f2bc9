#include "sql/postgres.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <libpq-fe.h>

#include <algorithm>
#include <array>

namespace dbe::postgres {
namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr char kSessionSettings[] = R"(
  SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC'; SET IntervalStyle = 'iso_8601'; SET bytea_output = 'hex';
  SET extra_float_digits = 3; SET lc_monetary = 'C'; SET standard_conforming_strings = on;
  SET search_path = pg_catalog; SET row_security = off; SET quote_all_identifiers = off; SET jit = off;
  SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = off;
  SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
  SET client_min_messages = error;
  SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout'))";

std::string OneLine(const char* text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar("\n\t "), absl::SkipEmpty()), " ");
}

StatusCode CodeOf(std::string_view state) {
  if (state == "55006" || state == "55P03" || state.starts_with("40")) return StatusCode::kAborted;
  if (state == "42P01") return StatusCode::kNotFound;
  const bool passes = state.starts_with("08") || state.starts_with("53") || state.starts_with("57");
  return passes ? StatusCode::kUnavailable : StatusCode::kFailedPrecondition;
}

// Null when the text is not a connection string.
auto ParseUrl(const std::string& url) {
  return std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>(PQconninfoParse(url.c_str(), nullptr),
                                                                      &PQconninfoFree);
}

Status ConnectFailure(PGconn* connection, const std::string& url) {
  const std::string reason = OneLine(PQerrorMessage(connection));
  if (PQconnectionNeedsPassword(connection) == 1 || reason.contains("password authentication failed")) {
    return Error(StatusCode::kPermissionDenied,
                 "PostgreSQL did not accept the password for {}; correct it in the URL, PGPASSWORD or ~/.pgpass",
                 DescribeUrl(url));
  }
  // A server that answers a ping has turned us away, and will again unless it is only full.
  const bool refused = PQping(url.c_str()) == PQPING_OK && reason.contains("FATAL") &&
                       !reason.contains("the database system is") && !reason.contains("too many") &&
                       !reason.contains("slots are reserved");
  return Error(refused ? StatusCode::kFailedPrecondition : StatusCode::kUnavailable, "cannot connect to {}: {}",
               DescribeUrl(url), reason);
}

}  // namespace

void Connection::Finish::operator()(pg_conn* connection) const { PQfinish(connection); }

StatusOr<Connection> Connection::Open(const std::string& url, Mode mode) {
  // libpq's own message would repeat the password.
  if (!ParseUrl(url)) return Invalid("the PostgreSQL URL is malformed; percent-encode special characters in it");
  // Settings before dbname are defaults that the URL may override.
  const std::array<const char*, 9> names = {"connect_timeout",
                                            "keepalives_idle",
                                            "keepalives_interval",
                                            "keepalives_count",
                                            "fallback_application_name",
                                            "dbname",
                                            "client_encoding",
                                            "replication",
                                            nullptr};
  const std::array<const char*, 9> values = {
      "10",   "15", "5", "3", "dbenterprise", url.c_str(), "UTF8", mode == Mode::kReplication ? "database" : "false",
      nullptr};
  Connection connection;
  connection.handle_.reset(PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/1));
  PGconn* handle = connection.handle_.get();
  if (PQstatus(handle) != CONNECTION_OK) return ConnectFailure(handle, url);
  PQsetNoticeProcessor(handle, [](void*, const char*) {}, nullptr);
  DBE_TRY(connection.Run(kSessionSettings));
  // Such a database may hold any bytes, and would refuse to send them as UTF-8.
  if (std::string_view(PQparameterStatus(handle, "server_encoding")) == "SQL_ASCII") {
    DBE_TRY(connection.Run("SET client_encoding = 'SQL_ASCII'"));
  }
  return connection;
}

Status Connection::Failure(const PGresult* result) const {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  if (state == nullptr) return Unavailable("PostgreSQL: {}", OneLine(PQerrorMessage(handle_.get())));
  std::string message = OneLine(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  for (const int field : {PG_DIAG_MESSAGE_DETAIL, PG_DIAG_MESSAGE_HINT}) {
    if (const char* more = PQresultErrorField(result, field)) message += " (" + OneLine(more) + ")";
  }
  return Error(CodeOf(state), "PostgreSQL: {}", message);
}

StatusOr<std::vector<Row>> Connection::Query(const std::string& sql, const std::vector<std::string>& parameters) const {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
  const Result result(parameters.empty() ? PQexec(handle_.get(), sql.c_str())
                                         : PQexecParams(handle_.get(), sql.c_str(), static_cast<int>(values.size()),
                                                        nullptr, values.data(), nullptr, nullptr, 0),
                      &PQclear);
  const ExecStatusType outcome = PQresultStatus(result.get());
  if (outcome == PGRES_FATAL_ERROR || outcome == PGRES_BAD_RESPONSE) return Failure(result.get());
  std::vector<Row> rows(PQntuples(result.get()));
  for (int row = 0; row < std::ssize(rows); ++row) {
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      rows[row].emplace_back(PQgetvalue(result.get(), row, column));
    }
  }
  return rows;
}

StatusOr<Row> Connection::QueryRow(const std::string& sql, const std::vector<std::string>& parameters) const {
  DBE_ASSIGN(std::vector<Row> rows, Query(sql, parameters));
  if (rows.empty()) return NotFound("PostgreSQL returned no row for: {}", sql);
  return std::move(rows.front());
}

Status Connection::EndOfCopy() const {
  Status status;
  while (const Result result{PQgetResult(handle_.get()), &PQclear}) {
    if (PQresultStatus(result.get()) == PGRES_COPY_IN) break;  // The server has ended its half of a stream.
    if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) status.Update(Failure(result.get()));
    if (PQstatus(handle_.get()) != CONNECTION_OK) break;
  }
  return status;
}

Status Connection::StartCopyOut(const std::string& sql) const {
  return PQsendQuery(handle_.get(), sql.c_str()) == 1 ? Ok() : Failure(nullptr);
}

Status Connection::CopyOut(const std::string& sql, absl::FunctionRef<Status(std::string_view)> take) const {
  DBE_TRY(StartCopyOut(sql));
  return FinishCopyOut(take);
}

Status Connection::FinishCopyOut(absl::FunctionRef<Status(std::string_view)> take) const {
  for (ExecStatusType outcome = PGRES_COMMAND_OK; outcome != PGRES_COPY_OUT;) {
    const Result result(PQgetResult(handle_.get()), &PQclear);
    outcome = PQresultStatus(result.get());
    if (outcome == PGRES_FATAL_ERROR || outcome == PGRES_BAD_RESPONSE) return Failure(result.get());
  }
  while (true) {
    char* data = nullptr;
    const int size = PQgetCopyData(handle_.get(), &data, /*async=*/0);
    if (size == -1) return EndOfCopy();
    if (size < 0) return Failure(nullptr);
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(data, &PQfreemem);
    DBE_TRY(take({data, static_cast<size_t>(size)}));
  }
}

Status Connection::CopyIn(const std::string& sql, std::string_view rows) const {
  constexpr size_t kChunkBytes = 128 << 10;
  DBE_TRY(Run(sql));
  for (size_t at = 0; at < rows.size(); at += kChunkBytes) {
    if (PQputCopyData(handle_.get(), &rows[at], static_cast<int>(std::min(kChunkBytes, rows.size() - at))) != 1)
      return Failure(nullptr);
  }
  return PQputCopyEnd(handle_.get(), nullptr) == 1 ? EndOfCopy() : Failure(nullptr);
}

StatusOr<bool> Connection::Receive(absl::FunctionRef<Status(std::string_view)> take) const {
  char* data = nullptr;
  int size = PQgetCopyData(handle_.get(), &data, /*async=*/1);
  if (size == 0) {
    if (PQconsumeInput(handle_.get()) == 0) return Failure(nullptr);
    size = PQgetCopyData(handle_.get(), &data, /*async=*/1);
  }
  if (size == 0) return false;
  if (size == -1) DBE_TRY(EndOfCopy());
  if (size < 0) return Unavailable("PostgreSQL ended the replication stream");
  const std::unique_ptr<char, decltype(&PQfreemem)> owner(data, &PQfreemem);
  DBE_TRY(take({data, static_cast<size_t>(size)}));
  return true;
}

Status Connection::Send(std::string_view message) const {
  const bool sent = PQputCopyData(handle_.get(), message.data(), static_cast<int>(message.size())) == 1 &&
                    PQflush(handle_.get()) == 0;
  return sent ? Ok() : Failure(nullptr);
}

bool Connection::alive() const { return PQstatus(handle_.get()) == CONNECTION_OK; }

int Connection::socket() const { return PQsocket(handle_.get()); }

int Connection::server_version() const { return PQserverVersion(handle_.get()); }

bool IsUrl(std::string_view text) { return text.starts_with("postgresql://") || text.starts_with("postgres://"); }

std::string DescribeUrl(const std::string& url) {
  const auto options = ParseUrl(url);
  absl::flat_hash_map<std::string, std::string> parts;
  for (const PQconninfoOption* option = options.get(); option != nullptr && option->keyword != nullptr; ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  const std::string user = parts["user"], host = parts["host"], port = parts["port"], database = parts["dbname"];
  return fmt::format("postgresql://{}{}{}{}{}/{}", user, user.empty() ? "" : "@", host, port.empty() ? "" : ":", port,
                     database);
}

}  // namespace dbe::postgres

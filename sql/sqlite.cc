#include "sql/sqlite.h"

#include <sqlite3.h>

#include "platform/sqlite_files.h"

namespace dbe::sqlite {
namespace {

Status LastError(sqlite3* database, const char* file) {
  StatusCode code = StatusCode::kFailedPrecondition;
  switch (sqlite3_errcode(database)) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
      code = StatusCode::kUnavailable;
      break;
    case SQLITE_FULL:
      code = StatusCode::kResourceExhausted;
      break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      code = StatusCode::kDataLoss;
      break;
    case SQLITE_CANTOPEN:
      code = StatusCode::kNotFound;
      break;
    default:
      break;
  }
  if (sqlite3_extended_errcode(database) == SQLITE_IOERR_SHMSIZE)
    return Error(StatusCode::kResourceExhausted, "{}: its disk is full", file);
  return Error(code, "{}: {}", file, sqlite3_errmsg(database));
}

Status LastError(sqlite3* database) { return LastError(database, sqlite3_db_filename(database, "main")); }

Status ExecuteOn(sqlite3* database, const char* sql) {
  return sqlite3_exec(database, sql, nullptr, nullptr, nullptr) == SQLITE_OK ? Ok() : LastError(database);
}

// SQLite binds NULL for a null pointer, which an empty view may hold.
const char* Start(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

void Statement::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

void Statement::BindInteger(int parameter, int64_t value) { sqlite3_bind_int64(get(), parameter, value); }

void Statement::Bind(int parameter, double value) { sqlite3_bind_double(get(), parameter, value); }

void Statement::Bind(int parameter, std::string_view text) {
  sqlite3_bind_text64(get(), parameter, Start(text), text.size(), SQLITE_STATIC, SQLITE_UTF8);
}

void Statement::Bind(int parameter, Blob blob) {
  sqlite3_bind_blob64(get(), parameter, Start(blob.bytes), blob.bytes.size(), SQLITE_STATIC);
}

void Statement::BindCopy(int parameter, std::string_view text) {
  sqlite3_bind_text64(get(), parameter, Start(text), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

void Statement::BindNull(int parameter) { sqlite3_bind_null(get(), parameter); }

StatusOr<bool> Statement::Step() {
  if (sqlite3_step(get()) == SQLITE_ROW) return true;
  if (sqlite3_reset(get()) != SQLITE_OK) return LastError(sqlite3_db_handle(get()));
  return false;
}

Status Statement::Run() {
  while (true) {
    DBE_ASSIGN(const bool more, Step());
    if (!more) return Ok();
  }
}

int64_t Statement::Integer(int column) const { return sqlite3_column_int64(get(), column); }

std::string_view Statement::Bytes(int column) const {
  const bool blob = sqlite3_column_type(get(), column) == SQLITE_BLOB;
  const void* start = blob ? sqlite3_column_blob(get(), column) : sqlite3_column_text(get(), column);
  return {static_cast<const char*>(start), static_cast<size_t>(sqlite3_column_bytes(get(), column))};
}

bool Statement::IsNull(int column) const { return sqlite3_column_type(get(), column) == SQLITE_NULL; }

int Statement::column_count() const { return sqlite3_column_count(get()); }

void Database::Close::operator()(sqlite3* database) const { sqlite3_close_v2(database); }

StatusOr<Database> Database::Open(const Path& path, Mode mode) {
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (mode == Mode::kCreate ? SQLITE_OPEN_CREATE : 0);
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(NameForLibrary(path).c_str(), &handle, flags, SqliteVfs());
  Database database;
  database.handle_.reset(handle);
  if (result != SQLITE_OK) return LastError(handle, path.string().c_str());
  database.path_ = path;
  database.identity_ = Inspect(path).value_or(FileFacts()).identity;
  database.SetPatience(kUsualPatience);
  return database;
}

void Database::SetPatience(absl::Duration patience) const {
  sqlite3_busy_timeout(get(), static_cast<int>(absl::ToInt64Milliseconds(patience)));
}

bool Database::HasMoved() const { return Inspect(path_).value_or(FileFacts()).identity != identity_; }

Status Database::Execute(const std::string& sql) const { return ExecuteOn(get(), sql.c_str()); }

StatusOr<Statement> Database::Prepare(std::string_view sql) const {
  sqlite3_stmt* handle = nullptr;
  if (sqlite3_prepare_v2(get(), sql.data(), static_cast<int>(sql.size()), &handle, nullptr) != SQLITE_OK) {
    return LastError(get());
  }
  Statement statement;
  statement.handle_.reset(handle);
  return statement;
}

StatusOr<std::vector<Row>> Database::AllRows(Statement& statement) {
  std::vector<Row> rows;
  while (true) {
    DBE_ASSIGN(const bool found, statement.Step());
    if (!found) return rows;
    Row& row = rows.emplace_back();
    for (int column = 0; column < statement.column_count(); ++column) row.emplace_back(statement.Bytes(column));
  }
}

void Transaction::RollBack::operator()(sqlite3* database) const { ExecuteOn(database, "ROLLBACK").IgnoreError(); }

StatusOr<Transaction> Transaction::Begin(const Database& database, Mode mode) {
  DBE_TRY(database.Execute(mode == Mode::kWrite ? "BEGIN IMMEDIATE" : "BEGIN"));
  Transaction transaction;
  transaction.open_.reset(database.get());
  return transaction;
}

Status Transaction::Commit() {
  DBE_TRY(ExecuteOn(open_.get(), "COMMIT"));
  std::ignore = open_.release();
  return Ok();
}

std::optional<Path> FileOfUrl(std::string_view url, const Path& directory) {
  return PathAfter("sqlite:", url, directory);
}

}  // namespace dbe::sqlite

#pragma once

#include "client/store.h"
#include "sql/sqlite.h"

namespace dbe {

// SQLite runs in this process, so updates are applied in order through prepared statements; sets would save nothing.
//
// A create replaces a row with its key, and a delete of a missing row does nothing. The audit is exact except just
// before a reload, which must still be reached.
StatusOr<std::unique_ptr<TableWriter>> OpenSqliteWriter(const sqlite::Database& database, const Place& place);

// Adds exact(x, ...), a blob that is equal only for values of the same type and bits.
void AddExactFunction(const sqlite::Database& database);
// Its call on any number of arguments.
std::string Exactly(const std::vector<std::string>& values);

// Our connections fire only temporary triggers. A target may itself be captured, so those triggers get temporary twins.
Status TwinCaptureTriggers(const sqlite::Database& database);

}  // namespace dbe

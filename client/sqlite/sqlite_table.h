// The shape of a data set's table in an SQLite replica.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/store.h"

namespace dbe {

// Quoted. Names that SQLite cannot tell apart, or needs for itself, get a suffix.
std::vector<std::string> SqliteColumnNames(const Layout& layout);
std::string SqliteColumnDefinition(const Layout& layout, int column);
std::string SqliteCreateStatement(const Place& place);
// Takes a table from one layout to another with its rows and indexes. Empty if ALTER TABLE cannot.
std::optional<std::vector<std::string>> SqliteAlterations(const std::string& table, const Layout& from,
                                                          const Layout& to);
// Quoted; of the index that finds rows in a table with no key.
// Whether a column of that declared type stores the values of `column` unchanged.
bool SqliteTypeHolds(const std::string& type, const Layout& layout, const pb::Column& column);

std::string SqliteRowIndexName(const std::string& table);

}  // namespace dbe

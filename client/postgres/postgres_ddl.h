// Gives a PostgreSQL target's tables their layouts. From PostgreSQL that makes a twin: the same types, primary key,
// defaults, generated columns and sequences.
#pragma once

#include <optional>

#include "client/postgres/postgres_table.h"

namespace dbe {

class PostgresDdl {
 public:
  // `connection` is inside a transaction whenever a method is called.
  PostgresDdl(const postgres::Connection& connection, std::string url)
      : connection_(connection), url_(std::move(url)) {}

  // With columns only, so that rows load fast.
  Status CreateBare(const Place& place, const Layout& layout);
  // Between two layouts of a table that has its rows.
  Status Alter(const Place& place, const Layout& to);
  // Before the table's rows are replaced: columns are matched by name, and `emptied` says whether it has any.
  Status Refit(const Place& place, const Layout& to, bool emptied);
  // After that, what could not hold for the old rows. A place without a layout is a bare table.
  Status Constrain(const Place& place, const Layout& to);

  // A label cannot be used in the transaction that adds it, so types are made through a second connection.
  Status AddLabel(const std::string& type, const std::string& label);
  Status MakeText(const std::string& table, const std::string& column) const;

 private:
  Status Outside(const std::string& sql);
  Status CreateOutside(const std::string& sql);
  Status EnsureSchema(const std::string& schema);
  Status AddAttributes(const pb::UserType& type) const;
  Status EnsureType(const pb::UserType& type);
  Status Attempt(const std::string& sql) const;
  Status AddColumn(const std::string& table, const Layout& layout, const pb::Column& column);
  Status AddMissing(const Place& place, const Layout& to);
  Status AlterDefault(const std::string& table, const pb::Column& from, const pb::Column& to);
  Status AlterColumns(const Place& place, const Layout& from, const Layout& to, bool by_name,
                      std::string_view conversion);
  Status AlterConstraints(const Place& place, const Layout& from, const Layout& to, bool by_name);

  const postgres::Connection& connection_;
  const std::string url_;
  std::optional<postgres::Connection> outside_;
};

}  // namespace dbe

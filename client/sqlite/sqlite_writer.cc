#include "client/sqlite/sqlite_writer.h"

#include <absl/strings/str_join.h>
#include <sqlite3.h>

#include <algorithm>

#include "audit/sqlite_cell.h"
#include "client/annotator.h"
#include "client/sqlite/sqlite_table.h"
#include "sql/quote.h"

namespace dbe {
namespace {

constexpr size_t kMostIndexedColumns = 8;
constexpr size_t kMostArguments = 100;

void Exact(sqlite3_context* context, int count, sqlite3_value** values) {
  std::string bytes;
  for (sqlite3_value* value : std::span(values, count)) {
    const int type = sqlite3_value_type(value);
    const bool has_bytes = type == SQLITE_TEXT || type == SQLITE_BLOB;
    const auto* start = static_cast<const char*>(has_bytes ? sqlite3_value_blob(value) : nullptr);
    const int64_t word = has_bytes              ? sqlite3_value_bytes(value)
                         : type == SQLITE_FLOAT ? std::bit_cast<int64_t>(sqlite3_value_double(value))
                                                : sqlite3_value_int64(value);
    bytes += static_cast<char>(type);
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
    if (start != nullptr) bytes.append(start, word);
  }
  sqlite3_result_blob64(context, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
}

class SqliteWriter final : public TableWriter {
 public:
  SqliteWriter(const sqlite::Database& database, const Place& place)
      : database_(database),
        place_(place),
        layout_(*place.layout),
        table_(QuoteName(place.table)),
        names_(SqliteColumnNames(layout_)) {}

  Status Prepare() {
    DBE_ASSIGN(const auto generated,
               database_.Query("SELECT name FROM pragma_table_xinfo(?) WHERE hidden", place_.table));
    std::vector<uint32_t> others;
    for (uint32_t column = 0; column < names_.size(); ++column) {
      if (std::ranges::any_of(generated, [&](const sqlite::Row& row) { return QuoteName(row[0]) == names_[column]; }))
        continue;
      written_.push_back(column);
      if (!IsAnnotation(layout_.columns(static_cast<int>(column)))) compared_.push_back(column);
      if (!IsKey(layout_, column)) others.push_back(column);
    }
    std::string insert = written_.empty() ? fmt::format("INSERT INTO {} DEFAULT VALUES", table_)
                                          : fmt::format("INSERT OR ABORT INTO {} ({}) VALUES ({})", table_,
                                                        Each(written_, "{0}"), Each(written_, "?{1}"));
    if (!layout_.key().empty()) {
      insert += fmt::format(" ON CONFLICT ({}) DO {}", Each(layout_.key(), "{0}"),
                            others.empty() ? "NOTHING" : "UPDATE SET " + Each(others, "{0} = ?{1}"));
      DBE_ASSIGN(delete_by_key_, database_.Prepare(fmt::format("DELETE FROM {} WHERE {}", table_,
                                                               Each(layout_.key(), "{0} = ?{1}", " AND "))));
    }
    DBE_ASSIGN(insert_, database_.Prepare(insert));
    return Ok();
  }

  Status Apply(const Batch& batch, const Update& update) override {
    const Images& images = batch.images[update.images];
    Status status;
    if (HasBefore(update.type)) {
      // SQLite lets key columns be null, and such rows repeat like those of a table with no key.
      const bool has_key = !layout_.key().empty() && std::ranges::none_of(layout_.key(), [&](uint32_t column) {
        return images.columns[column].tags[update.row] == Tag::kNull;
      });
      if (!has_key) status = DeleteOneLike(images, update.row);
      if (has_key && (update.type == UpdateType::kDelete || !images.KeepsKey(update)))
        status = Run(delete_by_key_, images, update.row, layout_.key());
    }
    if (status.ok() && HasAfter(update.type)) status = Run(insert_, images, update.after_row(), written_);
    return status.ok() ? status : Rejection(batch, update, status);
  }

 private:
  // `pattern` for each of `columns`, with {0} its name and {1} its parameter's number.
  template <typename Columns>
  std::vector<std::string> Items(const Columns& columns, std::string_view pattern) const {
    std::vector<std::string> items;
    items.reserve(columns.size());
    for (const uint32_t column : columns)
      items.push_back(fmt::format(fmt::runtime(pattern), names_[column], column + 1));
    return items;
  }

  template <typename Columns>
  std::string Each(const Columns& columns, std::string_view pattern, const char* separator = ", ") const {
    return absl::StrJoin(Items(columns, pattern), separator);
  }

  template <typename Columns>
  static Status Run(sqlite::Statement& statement, const Images& images, uint32_t row, const Columns& columns) {
    for (const uint32_t column : columns)
      BindSqliteCell(statement, static_cast<int>(column) + 1, images.columns[column].At(row));
    return statement.Run();
  }

  Status DeleteOneLike(const Images& images, uint32_t row) {
    if (!delete_one_like_) {
      const auto indexed = std::span(compared_).first(std::min(compared_.size(), kMostIndexedColumns));
      std::string like = "1";
      if (!indexed.empty()) like = Each(indexed, "{0} IS ?{1}", " AND ");
      // Made at the first delete, so that a table which is only added to goes without.
      if (!indexed.empty())
        DBE_TRY(database_.Execute(fmt::format("CREATE INDEX IF NOT EXISTS {} ON {} ({})",
                                              SqliteRowIndexName(place_.table), table_, Each(indexed, "{0}"))));
      // 1 IS 1.0, and 0.0 IS -0.0. A table of the user's may convert what it is given, so there we cannot insist.
      const std::string exact =
          fmt::format("{} = {}", Exactly(Items(compared_, "{0}")), Exactly(Items(compared_, "?{1}")));
      like += place_.kind == Place::Kind::kTakenOver
                  ? fmt::format(" AND ({}) IS ({})", Each(compared_, "{0}"), Each(compared_, "?{1}"))
                  : " AND " + exact;
      const std::string rowid = FreeRowidName(layout_);
      DBE_ASSIGN(delete_one_like_,
                 database_.Prepare(fmt::format("DELETE FROM {0} WHERE {1} = (SELECT {1} FROM {0} WHERE {2} LIMIT 1)",
                                               table_, rowid.empty() ? "_rowid_" : rowid, like)));
    }
    return Run(*delete_one_like_, images, row, compared_);
  }

  const sqlite::Database& database_;
  const Place place_;
  const Layout& layout_;
  const std::string table_;
  const std::vector<std::string> names_;
  std::vector<uint32_t> written_;
  std::vector<uint32_t> compared_;
  sqlite::Statement insert_;
  sqlite::Statement delete_by_key_;
  std::optional<sqlite::Statement> delete_one_like_;
};

}  // namespace

StatusOr<std::unique_ptr<TableWriter>> OpenSqliteWriter(const sqlite::Database& database, const Place& place) {
  auto writer = std::make_unique<SqliteWriter>(database, place);
  DBE_TRY(Within(place.layout->dataset(), writer->Prepare()));
  return writer;
}

void AddExactFunction(const sqlite::Database& database) {
  sqlite3_create_function(database.get(), "exact", -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr, &Exact, nullptr,
                          nullptr);
}

std::string Exactly(const std::vector<std::string>& values) {
  if (values.size() <= kMostArguments) return fmt::format("exact({})", absl::StrJoin(values, ", "));
  const auto middle = values.begin() + std::ssize(values) / 2;
  return Exactly({Exactly({values.begin(), middle}), Exactly({middle, values.end()})});
}

Status TwinCaptureTriggers(const sqlite::Database& database) {
  DBE_ASSIGN(const auto statements, database.Query(R"(
        SELECT 'DROP TRIGGER temp.' || format('"%w"', name) FROM sqlite_temp_schema WHERE type = 'trigger' UNION ALL
        SELECT 'CREATE TEMP' || substr(sql, 7) FROM sqlite_schema WHERE type = 'trigger' AND name GLOB '_dbenterprise_*')"));
  for (const sqlite::Row& row : statements) DBE_TRY(database.Execute(row[0]));
  return Ok();
}

}  // namespace dbe

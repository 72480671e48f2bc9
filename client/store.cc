#include "client/store.h"

#include <boost/filesystem/operations.hpp>

#include "audit/value_text.h"
#include "client/files/file_store.h"
#include "client/kafka/kafka_store.h"
#include "client/postgres/postgres_store.h"
#include "client/sqlite/sqlite_store.h"
#include "platform/full_path.h"
#include "sql/postgres.h"
#include "sql/sqlite.h"

namespace dbe {

Status Rejection(UpdateType type, Location location, const Layout& layout, const std::vector<std::string>& key,
                 const Status& cause) {
  constexpr size_t kShownBytes = 100;
  std::string text = fmt::format("cannot apply the {} at {} to {}", UpdateTypeName(type), location, layout.dataset());
  for (int i = 0; i < std::min<int>(layout.key_size(), static_cast<int>(key.size())); ++i) {
    text +=
        fmt::format(", {} = {}", layout.columns(static_cast<int>(layout.key(i))).name(), key[i].substr(0, kShownBytes));
  }
  return Within(text, cause);
}

Status TooNarrow(const pb::Column& column, const std::string& type_at_target) {
  return Refused(
      "{} is {} at the source but {} at the target, which could change its values; alter the target's column, or cast "
      "it in a filter",
      column.name(), column.declared_type().empty() ? "untyped" : column.declared_type(), type_at_target);
}

Status Rejection(const Batch& batch, const Update& update, const Status& cause) {
  const Images& images = batch.images[update.images];
  std::vector<std::string> key;
  for (const uint32_t column : images.layout->key()) {
    if (ImageCount(update.type) > 0) key.push_back(ToText(images.columns[column].At(update.row)));
  }
  return Rejection(update.type, batch.LocationOf(update), *images.layout, key, cause);
}

StatusOr<std::optional<Position>> PositionIn(const TextRows& rows) {
  if (rows.empty()) return std::nullopt;
  const StatusOr<Location> location = Location::Parse(rows[0][2]);
  if (!location.ok()) return DataLoss("_dbenterprise_position is damaged");
  return Position{{rows[0][0], rows[0][1]}, *location};
}

StatusOr<DataSetStates> StatesIn(const TextRows& rows) {
  DataSetStates states;
  for (const auto& row : rows) {
    pb::TargetDataSet& state = states[row[0]];
    if (!state.ParseFromString(row[1]) || !CheckLayout(state.layout()).ok() || !CheckLayout(state.staged()).ok())
      return DataLoss("_dbenterprise_datasets is damaged");
  }
  return states;
}

std::vector<Difference> DifferencesIn(const TextRows& rows) {
  std::vector<Difference> differences;
  differences.reserve(rows.size());
  for (const auto& row : rows) differences.push_back({row[0], std::stoll(row[1]), std::stoll(row[2])});
  return differences;
}

std::string DifferenceQuery(const std::string& staged, const std::string& real) {
  return fmt::format(R"(
      SELECT k, sum(CASE WHEN n > 0 THEN n ELSE 0 END), sum(CASE WHEN n < 0 THEN -n ELSE 0 END)
      FROM (SELECT k, sum(n) AS n FROM (SELECT *, 1 AS n FROM ({}) s UNION ALL SELECT *, -1 FROM ({}) r) b GROUP BY k, r HAVING sum(n) <> 0) d
      GROUP BY k ORDER BY length(k), k)",
                     staged, real);
}

StatusOr<std::unique_ptr<Store>> OpenStore(const StoreOptions& options) {
  const std::string& url = options.url;
  const Path here = boost::filesystem::current_path();
  if (const std::optional<Path> file = sqlite::FileOfUrl(url, here)) return OpenSqliteStore(*file, options.source);
  if (postgres::IsUrl(url)) return OpenPostgresStore(url, options.source);
  if (url.starts_with("kafka://")) return OpenKafkaStore(url, options.source);
  const size_t colon = url.find(':');
  if ((url.starts_with("csv:") || url.starts_with("jsonl:")) && colon + 1 < url.size()) {
    return OpenFileStore(FullPath(url.substr(colon + 1), here), url.substr(0, colon), options);
  }
  return Invalid("--to takes sqlite:FILE, postgresql://USER@HOST/DATABASE, csv:DIR, jsonl:DIR or kafka://BROKERS");
}

}  // namespace dbe

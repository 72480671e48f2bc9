#include "client/envelopes.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "audit/value_text.h"

namespace dbe {
namespace {

// What Debezium puts for infinite dates and timestamps.
constexpr int64_t kInfiniteDay = -2147472692;
constexpr int64_t kMinusInfiniteDay = -2147472691;
constexpr int64_t kInfiniteTimestamp = 9223372036825200000;
constexpr int64_t kMinusInfiniteTimestamp = -9223372036832400000;

// As in "timestamp(3) without time zone".
bool InMilliseconds(const pb::Column& column) {
  const size_t open = column.declared_type().find('(');
  return open != std::string::npos && column.declared_type()[open + 1] <= '3';
}

void WriteValue(const pb::Column& column, const Cell& cell, JsonLines& out) {
  const int64_t epoch = absl::ToUnixMicros(CellEpoch());
  const bool infinite = cell.word == kInfinity || cell.word == kMinusInfinity;
  if (cell.tag == Tag::kDate)
    return out.Integer(!infinite       ? cell.word + epoch / kMicrosPerDay
                       : cell.word > 0 ? kInfiniteDay
                                       : kMinusInfiniteDay);
  if (cell.tag == Tag::kTimestamp && (infinite || cell.word > INT64_MAX - epoch))
    return out.Integer(cell.word > 0 ? kInfiniteTimestamp : kMinusInfiniteTimestamp);
  if (cell.tag == Tag::kTimestamp || cell.tag == Tag::kTime)
    return out.Integer((cell.word + (cell.tag == Tag::kTime ? 0 : epoch)) / (InMilliseconds(column) ? 1000 : 1));
  if (cell.tag == Tag::kLongDecimal && !absl::ascii_isdigit(cell.bytes.back())) {
    return out.Text(cell.bytes == "NaN" ? "NAN" : cell.bytes == "Infinity" ? "POSITIVE_INFINITY" : "NEGATIVE_INFINITY");
  }
  out.Value(cell);
}

void WriteMember(const Images& images, uint32_t column, uint32_t row, JsonLines& out) {
  const pb::Column& described = images.layout->columns(static_cast<int>(column));
  const Cell cell = images.columns[column].At(row);
  if (cell.tag != Tag::kNotSent) WriteValue(described, cell, out.Key(described.name()));
}

void WriteImage(const Images& images, std::optional<uint32_t> row, JsonLines& out) {
  if (!row) return out.Null();
  out.Object([&] {
    for (uint32_t column = 0; column < images.columns.size(); ++column) WriteMember(images, column, *row, out);
  });
}

void WriteTimes(int64_t micros, JsonLines& out) {
  out.Key("ts_ms").Integer(micros / 1000);
  out.Key("ts_us").Integer(micros);
  out.Key("ts_ns").Integer(micros * 1000);
}

}  // namespace

absl::InlinedVector<Envelopes::Event, 2> Envelopes::EventsOf(const Batch& batch, const Update& update) {
  switch (update.type) {
    case UpdateType::kExtract:
    case UpdateType::kCreate:
      return {{update.type == UpdateType::kCreate ? 'c' : 'r', std::nullopt, update.row}};
    case UpdateType::kDelete:
      return {{'d', update.row, std::nullopt}};
    case UpdateType::kModify:
      if (batch.images[update.images].KeepsKey(update)) return {{'u', update.before_row(), update.after_row()}};
      return {{'d', update.before_row(), std::nullopt}, {'c', std::nullopt, update.after_row()}};
    case UpdateType::kPurge:
      return {{'t', std::nullopt, std::nullopt}};
    default:
      return {};
  }
}

std::string Envelopes::Topic(const Layout& layout) const {
  std::string topic = name_ + "." + (layout.schema().empty() ? "" : layout.schema() + ".") + layout.table();
  std::ranges::replace_if(topic, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  return topic;
}

void Envelopes::KeyMembers(const Images& images, uint32_t row, JsonLines& out) {
  for (const uint32_t column : images.layout->key()) WriteMember(images, column, row, out);
}

void Envelopes::ValueMembers(const Batch& batch, const Update& update, const Event& event, int64_t commit_time,
                             JsonLines& out) const {
  const Images& images = batch.images[update.images];
  const int64_t now = absl::ToUnixMicros(absl::Now());
  WriteImage(images, event.before, out.Key("before"));
  WriteImage(images, event.after, out.Key("after"));
  out.Key("source").Object([&] {
    out.Key("version").Text(DBE_VERSION);
    out.Key("connector").Text(images.layout->engine());
    out.Key("name").Text(name_);
    WriteTimes(commit_time == 0 ? now : commit_time, out);
    out.Key("snapshot").Text(event.operation == 'r' ? "true" : "false");
    out.Key("db").Text(name_);
    out.Key("schema").Text(images.layout->schema());
    out.Key("table").Text(images.layout->table());
    for (const char* unknown : {"sequence", "txId", "lsn", "xmin", "origin", "origin_lsn"}) out.Key(unknown).Null();
    out.Key("location").Text(batch.LocationOf(update).ToString());
  });
  out.Key("transaction").Null();
  out.Key("op").Text({&event.operation, 1});
  WriteTimes(now, out);
}

}  // namespace dbe

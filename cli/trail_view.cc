#include "cli/trail_view.h"

#include <algorithm>

#include "cli/output.h"
#include "platform/text.h"

namespace dbe {
namespace {

std::string TimeText(absl::Time time) { return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone()); }

}  // namespace

std::string AuditFiles(uint32_t first, uint32_t last) {
  return first == last ? fmt::format("audit file {}", first) : fmt::format("audit files {} to {}", first, last);
}

void WriteLag(const Lag& lag, JsonLines& out) {
  out.Key("lag_seconds")
      .Value(Cell::Float(Tag::kFloat64, static_cast<double>(absl::ToInt64Milliseconds(lag.age)) / 1000));
  if (lag.knows_bytes()) out.Key("lag_bytes").Unsigned(lag.bytes);
}

StatusOr<TrailView> TrailView::Read(const TrailFolder& folder) {
  TrailView view;
  DBE_ASSIGN(view.afns, folder.ListAuditFiles());
  if (!view.afns.empty()) {
    DBE_ASSIGN(view.tip, folder.ReadTip());
  }
  DBE_ASSIGN(view.extracts, folder.ListExtracts());
  DBE_ASSIGN(view.bytes, folder.AuditBytes());
  if (!Exists(folder.CatalogFile())) return view;
  DBE_ASSIGN(const Catalog catalog, Catalog::Open(folder));
  DBE_ASSIGN(view.readers, catalog.Readers());
  for (const NamedReader& reader : view.readers) {
    if (const StatusOr<Lag> lag = LagBehind(folder, reader.location); lag.ok()) view.reader_lags[reader.name] = *lag;
  }
  return view;
}

std::string TrailView::Summary() const {
  if (!tip) return afns.empty() ? "no audit yet" : "its tip is missing";
  return fmt::format("{}, {}, up to {}", AuditFiles(afns.front(), afns.back()), FormatBytes(bytes), tip->end.location);
}

std::optional<std::pair<uint32_t, uint32_t>> TrailView::HeldFor(const NamedReader& reader) const {
  if (!reader.holds || afns.empty() || reader.location.afn > afns.back()) return std::nullopt;
  return std::pair(std::max(reader.location.afn, afns.front()), afns.back());
}

void TrailView::PrintReaders(std::string_view indent) const {
  std::vector<std::vector<std::string>> rows;
  for (const NamedReader& reader : readers) {
    const auto held = HeldFor(reader);
    rows.push_back({"reader " + reader.name, "at " + reader.location.ToString(),
                    held ? "holds " + AuditFiles(held->first, held->second) : "",
                    held && reader.location.afn < held->first ? "(what comes before is not here)" : ""});
  }
  PrintTable(rows, indent);
}

void TrailView::Members(JsonLines& out) const {
  if (tip) {
    out.Key("lineage").Text(tip->end.identity.lineage);
    out.Key("first_afn").Integer(afns.front());
    out.Key("last_afn").Integer(afns.back());
    out.Key("updates").Unsigned(tip->updates);
    out.Key("end").Text(tip->end.location.ToString());
    if (tip->commit_time != 0) out.Key("last_commit_time").Text(TimeText(absl::FromUnixMicros(tip->commit_time)));
  }
  out.Key("bytes").Integer(static_cast<int64_t>(bytes));
  out.Key("extracts").Array(extracts, [&](Location location) { out.Text(location.ToString()); });
  out.Key("readers").Array(readers, [&](const NamedReader& reader) {
    out.Object([&] {
      out.Key("name").Text(reader.name);
      out.Key("location").Text(reader.location.ToString());
      out.Key("noted").Text(TimeText(reader.noted));
      if (reader_lags.contains(reader.name)) WriteLag(reader_lags.at(reader.name), out);
      if (const auto held = HeldFor(reader)) out.Key("holds_from_afn").Integer(held->first);
    });
  });
}

}  // namespace dbe

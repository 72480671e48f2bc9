#include "director/console/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "enterprise/overview.h"

namespace dbe {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Families {
 public:
  template <typename Number>
  void Add(const std::string& name, const char* help, const Labels& labels, Number value) {
    prometheus::MetricFamily& family = families_[name];
    family.name = "dbenterprise_" + name;
    family.help = help;
    family.type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = labels;
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  std::string Text() const {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (const auto& [name, family] : families_) all.push_back(family);
    return prometheus::TextSerializer().Serialize(all);
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

void AddSource(const SourceStatus& source, const std::string& tier, Families& out) {
  const Labels labels = {{"source", source.name}, {"tier", tier}};
  const auto with = [&](const std::string& name, const std::string& value) {
    return Labels{labels[0], labels[1], {name, value}};
  };
  out.Add("source_fault", "Whether the source has a fault.", labels, !source.fault.empty());
  for (const char* state : {"idle", "reading", "paused", "stalled"})
    out.Add("clients", "Streams being served.", with("state", state),
            std::ranges::count(source.clients, state, &pb::ProcessReport::Client::state));
  if (source.held_log_bytes)
    out.Add("held_log_bytes", "Log that the database holds back for capture.", labels, *source.held_log_bytes);
  if (source.lag) {
    out.Add("lag_seconds", "Age of the oldest transaction that a cache lacks.", labels,
            absl::ToDoubleSeconds(source.lag->age));
    if (source.lag->knows_bytes()) out.Add("lag_bytes", "Audit that a cache lacks.", labels, source.lag->bytes);
  }
  if (!source.trail) return;
  out.Add("audit_bytes", "Size of the audit files of a host source or a cache.", labels, source.trail->bytes);
  out.Add("updates_total", "Updates written to them.", labels, source.trail->tip.value_or(Tip()).updates);
  for (const auto& [reader, lag] : source.trail->reader_lags) {
    out.Add("reader_lag_seconds", "Age of the oldest transaction that a named reader has not acknowledged.",
            with("reader", reader), absl::ToDoubleSeconds(lag.age));
    out.Add("reader_lag_bytes", "Audit that a named reader has not acknowledged.", with("reader", reader), lag.bytes);
  }
}

}  // namespace

StatusOr<std::string> Metrics(const Config& config) {
  DBE_ASSIGN(const Overview overview, Overview::Gather(config));
  Families out;
  out.Add("healthy", "As /healthz.", {}, RunFolder(config).AllAreHealthy());
  out.Add("paused", "Whether caching and serving are paused.", {}, overview.paused);
  for (const SourceStatus& source : overview.hosted) AddSource(source, "host", out);
  for (const SourceStatus& source : overview.sources) AddSource(source, source.base.empty() ? "base" : "local", out);
  for (const SyncStatus& sync : overview.syncs)
    out.Add("sync_up", "Whether a configured client runs without a fault.", {{"client", sync.name}},
            sync.state == "running");
  for (const auto& [role, report] : overview.processes)
    out.Add("errors_total", "Warnings and errors that a process has logged.", {{"process", role}}, report.warnings());
  return out.Text();
}

}  // namespace dbe

#include "director/console/preview.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "audit/frame_codec.h"
#include "enterprise/source_stacks.h"
#include "filter/syntax.h"
#include "platform/system.h"
#include "rpc/filtered_source.h"

namespace dbe {
namespace {

constexpr size_t kMostRows = 20;
constexpr absl::Duration kPatience = absl::Seconds(5);

class FirstRows final : public ExtractSink {
 public:
  Status Begin(const Position& /*position*/, const LayoutList& layouts) override {
    layouts_ = ById(layouts);
    return Ok();
  }

  Status Add(const Frame& frame) override {
    Batch batch;
    DBE_TRY(DecodeFrame(frame, layouts_, batch));
    for (const Update& update : batch.updates) {
      if (full()) return absl::CancelledError();
      JsonLines row;
      row.Image(batch.images[update.images], update.row);
      rows_.emplace_back(row.text());
    }
    return Ok();
  }

  bool full() const { return rows_.size() == kMostRows; }
  const std::vector<std::string>& rows() const { return rows_; }

 private:
  LayoutMap layouts_;
  std::vector<std::string> rows_;
};

}  // namespace

Status WritePreview(const Config& config, const pb::ConsoleRequest& request, JsonLines& out) {
  DBE_ASSIGN(const SourceConfig* base, config.FindSource(request.source()));
  if (base->is_local()) return Invalid("{} is not a base source", base->name);
  Filter::Rules rules = {.pass_others = request.select().empty()};
  for (const std::string& text : request.select()) {
    DBE_ASSIGN(rules.selects.emplace_back(), ParseSelect(text));
    if (rules.selects.back().hashes) rules.selects.back().SetMaskKey(RandomHex(16));
  }
  const auto filter = std::make_shared<Filter>(std::move(rules));
  DBE_ASSIGN(const SourcePtr upstream, MakeUpstream(config, *base));
  const SourcePtr source = FilteredSource::Wrap(StackOf(config, *base, upstream), filter);
  DBE_ASSIGN(const LayoutList layouts, source->Layouts(Source::Freshness::kLatest));
  out.Key("datasets").Array(layouts, [&](const LayoutPtr& layout) {
    out.Object([&] {
      out.LayoutMembers(*layout);
      out.Key("schema").Text(layout->schema());
      out.Key("table").Text(layout->table());
    });
  });
  if (!request.with_rows()) return Ok();

  const absl::Time deadline = absl::Now() + kPatience;
  ExtractOptions options = {.cancelled = [&] { return absl::Now() > deadline; }, .fresh = true};
  std::ranges::transform(layouts, std::back_inserter(options.datasets), &Layout::dataset);
  FirstRows first;
  const Status status = source->Extract(options, first);
  if (!first.full() && !options.cancelled()) DBE_TRY(status);
  out.Key("rows").Array(first.rows(), [&](const std::string& row) { out.Raw(row); });
  out.Key("complete").Boolean(status.ok());
  return Ok();
}

}  // namespace dbe

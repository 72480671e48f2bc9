// dbenterprise export.
#include <boost/filesystem/operations.hpp>

#include "cache/trail_writer.h"
#include "cli/output.h"
#include "cli/trail_view.h"
#include "config/run_folder.h"
#include "enterprise/cache_range.h"
#include "enterprise/commands.h"
#include "enterprise/refetch.h"
#include "enterprise/source_stacks.h"
#include "host/trail_source.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/export_file.h"
#include "rpc/filtered_source.h"
#include "rpc/patient_feed.h"

namespace dbe {
namespace {

// As its clients would get it. A host of this configuration that is not running is read from its files.
StatusOr<SourcePtr> OpenSource(const Config& config, const std::string& name) {
  const StatusOr<const SourceConfig*> served = config.FindSource(name);
  const SourceConfig* base = !served.ok()            ? nullptr
                             : (*served)->is_local() ? &config.sources.at((*served)->base)
                                                     : *served;
  const HostSourceConfig* hosted =
      base != nullptr ? config.OwnUpstreamOf(*base) : config.FindHostSource(name).value_or(nullptr);
  if (base == nullptr && hosted == nullptr) return served.status();
  SourcePtr upstream;
  if (hosted != nullptr && !RunFolder(config).IsRunning("host")) {
    upstream = FilteredSource::Wrap(std::make_shared<TrailSource>(*hosted), hosted->filter);
  } else {
    DBE_ASSIGN(upstream, ReachHost(config, base != nullptr ? base->name : name));
  }
  return base == nullptr ? upstream : StackOf(config, **served, upstream);
}

class Exporter final : public ExtractSink {
 public:
  Exporter(Source& source, const ExportOptions& options, const std::stop_token& stop)
      : source_(source), options_(options), stopping_([stop] { return stop.stop_requested(); }) {}

  Status Run(const std::optional<AfnRange>& range) {
    DBE_TRY(ChooseEnds(range));
    DBE_ASSIGN(current_, source_.Layouts(Source::Freshness::kLatest));
    ExtractOptions extract = {.cancelled = stopping_};
    if (has_last_file_) extract.not_after = end_;
    Status status = options_.extract ? source_.Extract(extract, *this) : CreateFile();
    if (extract_too_early_) {
      extract.fresh = true;
      status = source_.Extract(extract, *this);
    }
    DBE_TRY(status);
    if (options_.extract) DBE_TRY(writer_->EndExtract());
    DBE_TRY(CopyAudit());
    DBE_ASSIGN(const uint64_t bytes, writer_->Commit());
    PrintLine("{}: exported {}{} from {} to {}, {}", Lower(options_.source),
              extract_ ? fmt::format("an extract at {} and ", *extract_) : "", Count(updates_, "update"),
              begin_.location, end_, FormatBytes(bytes));
    return Ok();
  }

  Status Begin(const Position& position, const LayoutList& layouts) override {
    extract_too_early_ = has_first_file_ && begin_.location.IsPast(position.location);
    if (extract_too_early_ || (has_last_file_ && position.location.IsPast(end_)))
      return OutOfRange(
          "the extract is at {}, outside the range, which would leave a gap; leave the range's end open, as in {}+",
          position.location, begin_.location.afn);
    if (!has_first_file_) begin_ = position;
    end_ = std::max(end_, *(extract_ = position.location));
    DBE_TRY(CreateFile());
    return writer_->BeginExtract(position, layouts);
  }

  Status Add(const Frame& frame) override { return writer_->AddExtractFrame(frame); }

 private:
  Status ChooseEnds(const std::optional<AfnRange>& range) {
    DBE_ASSIGN(begin_, source_.Earliest());
    DBE_ASSIGN(const SourceFacts facts, source_.Describe());
    has_first_file_ = range.has_value();
    has_last_file_ = range && range->last != UINT32_MAX;
    // With its database or its host away, what has been captured is still worth having.
    end_ = has_last_file_ && facts.end.location.afn > range->last
               ? facts.end.location
               : source_.Barrier(stopping_).value_or(facts.end).location;
    if (!range) return Ok();
    if (range->first < begin_.location.afn || range->first > end_.afn)
      return OutOfRange("audit file {} is not here; there are {}", range->first,
                        AuditFiles(begin_.location.afn, end_.afn));
    if (has_last_file_ && range->last >= end_.afn)
      return OutOfRange("audit file {} is not closed yet; close it, or export {}+", range->last, range->first);
    if (has_last_file_) end_ = Location::StartOfFile(range->last + 1);
    DBE_ASSIGN(begin_, BeginOfFile(source_, begin_.identity, range->first, stopping_));
    return Ok();
  }

  Status CreateFile() {
    DBE_ASSIGN(ExportWriter writer,
               ExportWriter::Create(boost::filesystem::absolute(options_.to),
                                    LabelFor(Lower(options_.source), /*is_cache=*/false), begin_, end_, current_));
    writer_.emplace(std::move(writer));
    return Ok();
  }

  Status CopyAudit() {
    PatientFeed feed(source_, begin_, stopping_);
    Progress progress;
    bool open = false;
    for (Location reached = begin_.location; open || reached < end_;) {
      DBE_ASSIGN(const Frame* frame, feed.Next());
      if (frame == nullptr) {
        feed.Wait(absl::Milliseconds(100));
        continue;
      }
      DBE_TRY(writer_->AddAuditFrame(*frame, feed.layouts()));
      updates_ += frame->header.update_count() - frame->CountBefore(std::exchange(reached, frame->end()));
      open = frame->header.open();
      if (progress.due())
        progress.Show(fmt::format("audit file {}", reached.afn),
                      static_cast<double>(reached.afn - begin_.location.afn) / (end_.afn - begin_.location.afn + 1));
    }
    return Ok();
  }

  Source& source_;
  const ExportOptions& options_;
  const Cancelled stopping_;
  Position begin_;
  Location end_;
  bool has_first_file_ = false;
  bool has_last_file_ = false;
  bool extract_too_early_ = false;
  std::optional<Location> extract_;
  LayoutList current_;
  std::optional<ExportWriter> writer_;
  uint64_t updates_ = 0;
};

}  // namespace

Status RunExport(const Config& config, const ExportOptions& options) {
  DBE_ASSIGN(const std::optional<AfnRange> range, ParseRange(options.words));
  const std::stop_token stop = StopOnSignals().get_token();
  if (Exists(options.to)) return Refused("{} exists already; remove it first", options.to);
  DBE_ASSIGN(const SourcePtr source, OpenSource(config, options.source));
  return Within(Lower(options.source), Exporter(*source, options, stop).Run(range));
}

}  // namespace dbe

// dbenterprise mirror. The frames that a host sends are its stored bytes, so with each file's header they make its
// files.

#include "audit/record.h"
#include "cache/damage.h"
#include "cache/trail_writer.h"
#include "cli/output.h"
#include "cli/trail_view.h"
#include "enterprise/cache_range.h"
#include "enterprise/commands.h"
#include "enterprise/refetch.h"
#include "enterprise/source_stacks.h"
#include "platform/full_path.h"
#include "platform/log.h"
#include "platform/system.h"
#include "platform/text.h"
#include "rpc/extract_store.h"
#include "rpc/patient_feed.h"
#include "rpc/retry.h"

namespace dbe {
namespace {

constexpr absl::Duration kLongestUnsynced = absl::Milliseconds(100);
constexpr absl::Duration kAcknowledgeInterval = absl::Seconds(1);

class Mirror {
 public:
  Mirror(RemoteSource& host, const TrailFolder& folder, std::optional<AfnRange> range, const MirrorOptions& options,
         const std::stop_token& stop)
      : host_(host),
        folder_(folder),
        range_(range),
        once_(options.once),
        extract_due_(options.extract),
        verify_due_(options.verify),
        stopping_([stop] { return stop.stop_requested(); }),
        end_(range && range->last != UINT32_MAX ? Location::StartOfFile(range->last + 1) : kNoEnd),
        reader_name_(fmt::format("mirror {:08x}", Hash(folder.path().string()) >> 32)) {}

  bool has_end() const { return once_ || end_ != kNoEnd; }
  const Status& loss() const { return loss_; }
  uint64_t bytes() const { return bytes_; }

  // Each attempt opens the mirror as after a crash.
  Status Attempt() {
    DBE_ASSIGN(const SourceFacts facts, host_.Describe());
    if (facts.audit_folder.empty())
      return Refused("only a host's own audit can be mirrored; this upstream is a director, or has a `select`");
    if (std::exchange(once_, false)) {
      DBE_ASSIGN(const Position barrier, host_.Barrier(stopping_));
      end_ = std::min(end_, barrier.location);
    }
    DBE_ASSIGN(writer_, Open(facts.end.identity));
    Status status = Begin(facts.end);
    if (status.ok()) status = Follow();
    if (writer_->started() && writer_->identity() == facts.end.identity && writer_->Finish().ok()) Acknowledge();
    writer_.reset();
    return status;
  }

 private:
  StatusOr<std::unique_ptr<TrailWriter>> Open(const Identity& identity) {
    DBE_ASSIGN(const std::vector<std::string> names, ListDirectory(folder_.path()));
    if (!folder_.IsMirror() &&
        std::ranges::any_of(names, [](const std::string& name) { return name != "lost+found"; })) {
      return Invalid("--to: {} holds other files; give an empty folder, or an earlier mirror", folder_.path().string());
    }
    DBE_TRY(Touch(folder_.MirrorMark()));
    const auto open = [&] { return TrailWriter::Open(folder_, TrailWriter::Repacking::kNever, absl::Seconds(1)); };
    auto writer = open();
    if (absl::IsAborted(writer.status())) return Refused("another process is writing this mirror");
    const std::optional<Tip> tip = folder_.ReadTip().value_or(std::nullopt);
    if (writer.ok() || !tip || tip->end.identity != identity) return writer;
    if (absl::IsDataLoss(CheckCatalog(folder_, identity))) {
      DBE_TRY(RebuildCatalog(folder_, host_, identity));
      writer = open();
    }
    // Opening reads the newest file whole.
    if (!absl::IsDataLoss(writer.status())) return writer;
    DBE_TRY(Mend(identity, tip->end.location.afn, tip->end.location, writer.status()));
    return open();
  }

  Status Begin(const Position& host_end) {
    DBE_ASSIGN(const Position earliest, host_.Earliest());
    std::optional<CacheState> held;
    if (writer_->started()) {
      if (writer_->identity() != host_end.identity)
        return Refused("{} is a mirror of another source or lineage; give another folder", folder_.path().string());
      DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
      held = {first_afn, writer_->newest_afn(), writer_->end().afn};
    }
    DBE_ASSIGN(const FetchPlan plan, PlanFetch(range_, held ? std::optional(held->last_afn) : std::nullopt, held,
                                               {earliest.location.afn, host_end.location.afn}));
    if (plan.backfill)
      return Refused("the mirror begins at audit file {}; for earlier ones, give another folder", held->first_afn);
    if (plan.start) {
      DBE_ASSIGN(const pb::AuditFileInfo first, host_.remote().DescribeAuditFile(host_.name(), *plan.start));
      writer_->CopyHeader(first.header());
      DBE_TRY(writer_->Start(Position::From(first.header().begin())));
    }
    Acknowledge();
    DBE_TRY(CopyLayouts());
    DBE_TRY(MendClosedFiles());
    if (verify_due_) DBE_TRY(RemoveDamagedExtracts());
    verify_due_ = false;
    if (extract_due_) {
      const ExtractStore extracts(folder_);
      DBE_ASSIGN(const File lock, extracts.Lock(stopping_));
      DBE_ASSIGN(const FrameFileReader extract, extracts.Take(host_, {.cancelled = stopping_, .fresh = true}));
      if (end_.absn != 0) end_ = std::max(end_, extract.begin().location);
      extract_due_ = false;
    }
    return Ok();
  }

  // Those that are missing; or, when asked to verify, damaged in any way.
  Status MendClosedFiles() {
    DBE_ASSIGN(const uint32_t first_afn, folder_.FirstAfn());
    for (uint32_t afn = first_afn; afn < writer_->newest_afn(); ++afn) {
      const Status damage = verify_due_ || !Exists(folder_.AuditFile(afn)) ? CheckClosedFile(afn) : Ok();
      if (absl::IsDataLoss(damage)) DBE_TRY(Mend(writer_->identity(), afn, Location::StartOfFile(afn + 1), damage));
    }
    return Ok();
  }

  // It is read back, and its size compared while the host has it.
  Status CheckClosedFile(uint32_t afn) {
    DBE_TRY(CheckAuditFile(folder_, writer_->identity(), afn));
    const StatusOr<pb::AuditFileInfo> original = host_.remote().DescribeAuditFile(host_.name(), afn);
    if (!original.ok()) return absl::IsOutOfRange(original.status()) ? Ok() : original.status();
    DBE_ASSIGN(const FileFacts copy, Inspect(folder_.AuditFile(afn)));
    return original->size() == copy.size ? Ok()
                                         : DataLoss("{} has {} bytes, and the host's {}",
                                                    folder_.AuditFile(afn).string(), copy.size, original->size());
  }

  Status RemoveDamagedExtracts() {
    DBE_ASSIGN(const std::vector<Location> extracts, folder_.ListExtracts());
    for (const Location extract : extracts) {
      const Status damage = CheckExtract(folder_.ExtractFile(extract));
      if (!absl::IsDataLoss(damage)) continue;
      LogWarning("{}; taking another extract", Message(damage));
      DBE_TRY(Remove(folder_.ExtractFile(extract)));
      extract_due_ = true;
    }
    return Ok();
  }

  Status Mend(const Identity& identity, uint32_t afn, Location until, const Status& damage) {
    const StatusOr<pb::AuditFileInfo> original = host_.remote().DescribeAuditFile(host_.name(), afn);
    if (absl::IsOutOfRange(original.status())) {
      LogWarning("{}, and the host no longer has it", Message(damage));
      loss_.Update(damage);
      return Ok();
    }
    DBE_TRY(original.status());
    DBE_TRY(Refetch(folder_, host_, identity, afn, until, stopping_, &original->header()).status());
    LogWarning("{}; it has been fetched again", Message(damage));
    return DamageMarks(folder_).Clear(afn);
  }

  Status CopyLayouts() {
    DBE_ASSIGN(const LayoutList all, host_.Layouts(Source::Freshness::kFormerToo));
    DBE_ASSIGN(const LayoutList current, host_.Layouts(Source::Freshness::kLatest));
    DBE_TRY(writer_->catalog().AddLayouts(all));
    for (const LayoutPtr& layout : all) newest_layout_id_ = std::max(newest_layout_id_, layout->id());
    return writer_->catalog().SetCurrentLayouts(current);
  }

  // The next file is made as the host has it.
  Status OpenNextFile() {
    DBE_TRY(Secure());
    const uint32_t closed = writer_->newest_afn();
    DBE_TRY(CheckClosedFile(closed));
    DBE_TRY(CopyLayouts());
    DBE_ASSIGN(const pb::AuditFileInfo next, host_.remote().DescribeAuditFile(host_.name(), closed + 1));
    writer_->CopyHeader(next.header());
    return writer_->OpenNextFile();
  }

  Status Follow() {
    if (writer_->newest_afn() != writer_->end().afn) DBE_TRY(OpenNextFile());
    PatientFeed feed(host_, {writer_->identity(), writer_->end()}, stopping_);
    for (bool open = false; open || writer_->end() < end_;) {
      DBE_ASSIGN(const Frame* frame, feed.Next());
      if (frame != nullptr) {
        if (const auto& ids = frame->header.layout_ids(); !ids.empty() && std::ranges::max(ids) > newest_layout_id_)
          DBE_TRY(CopyLayouts());
        DBE_TRY(writer_->Append(*frame, feed.layouts()));
        bytes_ += frame->bytes.size();
        open = frame->header.open();
        if (frame->closes_file()) DBE_TRY(OpenNextFile());
      }
      if (frame == nullptr || absl::Now() - last_sync_ > kLongestUnsynced) DBE_TRY(Secure());
      if (absl::Now() - last_acknowledgement_ > kAcknowledgeInterval) Acknowledge();
      if (progress_.due())
        progress_.Show(fmt::format("{}: audit file {}, {}", host_.name(), writer_->end().afn, FormatBytes(bytes_)));
      if (frame == nullptr) feed.Wait(kLongestUnsynced);
    }
    progress_.Erase();
    return Ok();
  }

  // As on a host, only what is durable is served.
  Status Secure() {
    last_sync_ = absl::Now();
    DBE_TRY(writer_->Sync());
    return writer_->Publish();
  }

  // One that is lost only makes the host keep more.
  void Acknowledge() {
    last_acknowledgement_ = absl::Now();
    if (writer_->synced() != acknowledged_ &&
        host_.Acknowledge(writer_->identity(), {OwnReaderName(reader_name_), writer_->synced()}).ok())
      acknowledged_ = writer_->synced();
  }

  RemoteSource& host_;
  const TrailFolder& folder_;
  const std::optional<AfnRange> range_;
  bool once_;
  bool extract_due_;
  bool verify_due_;
  const Cancelled stopping_;
  Location end_;
  const std::string reader_name_;
  std::unique_ptr<TrailWriter> writer_;
  Progress progress_;
  uint32_t newest_layout_id_ = 0;
  uint64_t bytes_ = 0;
  Status loss_;
  Location acknowledged_;
  absl::Time last_sync_;
  absl::Time last_acknowledgement_;
};

}  // namespace

Status RunMirror(const Config& config, const MirrorOptions& options) {
  DBE_ASSIGN(const std::optional<AfnRange> range, ParseRange(options.words));
  const std::stop_token stop = StopOnSignals().get_token();
  BecomeServer();
  DBE_ASSIGN(const std::shared_ptr<RemoteSource> host, ReachHost(config, options.source));
  const TrailFolder folder(FullPath(options.to));
  Mirror mirror(*host, folder, range, options, stop);
  const bool has_end = mirror.has_end();
  const Status status =
      Retry(has_end ? kUsualRetryPatience : absl::InfiniteDuration(), stop, [&] { return mirror.Attempt(); });
  if (has_end || !stop.stop_requested()) DBE_TRY(Within(Lower(options.source), status));
  DBE_ASSIGN(const TrailView view, TrailView::Read(folder));
  PrintLine("{}: copied {}; the mirror has {}", Lower(options.source), FormatBytes(mirror.bytes()), view.Summary());
  return mirror.loss();
}

}  // namespace dbe

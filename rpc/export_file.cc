#include "rpc/export_file.h"

#include "audit/record.h"
#include "platform/system.h"
#include "rpc/extract_store.h"

namespace dbe {
namespace {

bool HasLocations(const Frame& frame) { return frame.header.has_begin(); }

StatusOr<const Frame*> NextOf(FrameFileReader& file) {
  DBE_ASSIGN(const Frame* frame, file.Next());
  if (frame == nullptr) return DataLoss("{} is cut short", file.file().path().string());
  return frame;
}

StatusOr<pb::FileHeader> SectionOf(const Frame& frame) {
  pb::FileHeader section;
  if (!section.ParseFromArray(frame.body.data(), static_cast<int>(frame.body.size())))
    return DataLoss("a section of the export is malformed");
  for (const Layout& layout : section.layouts()) DBE_TRY(CheckLayout(layout));
  return section;
}

class ExportFeed final : public Feed {
 public:
  ExportFeed(const Path& path, Location from) : file_(FrameFileReader::Open(path)), next_(from) {}

  StatusOr<const Frame*> Next() override {
    DBE_TRY(file_.status());
    // This is no reason to clone unasked, as a place that a server no longer keeps would be.
    if (file_->begin().location.IsPast(next_)) {
      return Refused("{} begins at {}, and would leave a gap after {}; export the audit from file {} on",
                     file_->file().path().string(), file_->begin().location, next_, next_.afn);
    }
    next_ = std::max(next_, file_->begin().location);
    while (next_ < Location::From(file_->header().end())) {
      DBE_ASSIGN(const Frame* frame, NextOf(*file_));
      if (!HasLocations(*frame)) {
        DBE_ASSIGN(const pb::FileHeader section, SectionOf(*frame));
        for (const LayoutPtr& layout : LayoutsOf(section)) layouts_[layout->id()] = layout;
      } else if (frame->end() > next_ && frame->begin() != frame->end()) {
        if (frame->begin().IsPast(next_))
          return DataLoss("{} lacks the audit from {} on", file_->file().path().string(), next_);
        next_ = frame->end();
        return frame;
      }
    }
    return nullptr;
  }
  bool caught_up() const override { return true; }
  const LayoutMap& layouts() const override { return layouts_; }
  std::string_view tier() const override { return "export"; }

 private:
  StatusOr<FrameFileReader> file_;
  Location next_;
  LayoutMap layouts_;
};

class ExportSource final : public Source {
 public:
  ExportSource(Path path, pb::FileHeader header)
      : path_(std::move(path)),
        header_(std::move(header)),
        end_{Position::From(header_.begin()).identity, Location::From(header_.end())} {}

  StatusOr<SourceFacts> Describe() override { return SourceFacts{.end = end_, .held_back = true}; }
  StatusOr<Position> Earliest() override { return Position::From(header_.begin()); }
  StatusOr<LayoutList> Layouts(Freshness /*freshness*/) override { return LayoutsOf(header_); }
  StatusOr<Position> Barrier(const Cancelled& /*cancelled*/) override { return end_; }
  FeedPtr Follow(const Position& from, Feed::Wake /*wake*/) override {
    return std::make_unique<ExportFeed>(path_, from.location);
  }
  StatusOr<pb::SequencePositions> Sequences(const Cancelled& /*cancelled*/) override { return pb::SequencePositions(); }
  Status Acknowledge(const Identity& /*identity*/, const NamedReader& /*reader*/) override { return Ok(); }

  Status Extract(const ExtractOptions& options, ExtractSink& sink) override {
    DBE_ASSIGN(FrameFileReader file, FrameFileReader::Open(path_));
    DBE_ASSIGN(const Frame* first, NextOf(file));
    DBE_ASSIGN(const pb::FileHeader section, HasLocations(*first) ? pb::FileHeader() : SectionOf(*first));
    if (!section.has_begin()) return Refused("{} has no extract to clone from; export with --extract", path_.string());
    return SendExtractFrames(file, section, options, sink, Ok);
  }

 private:
  const Path path_;
  const pb::FileHeader header_;
  const Position end_;
};

}  // namespace

StatusOr<ExportWriter> ExportWriter::Create(const Path& path, const pb::TrailLabel& label, const Position& begin,
                                            Location end, const LayoutList& current) {
  pb::FileHeader header;
  begin.To(header.mutable_begin());
  end.To(header.mutable_end());
  *header.mutable_label() = label;
  for (const LayoutPtr& layout : current) *header.add_layouts() = *layout;
  DBE_ASSIGN(FrameFileBuilder builder, FrameFileBuilder::Create(path.string() + "." + RandomHex(4) + ".tmp", header));
  return ExportWriter(path, std::move(builder));
}

Status ExportWriter::AddSection(const Position* extract, const LayoutList& layouts) {
  pb::FileHeader section;
  if (extract != nullptr) extract->To(section.mutable_begin());
  for (const LayoutPtr& layout : layouts) *section.add_layouts() = *layout;
  std::string record;
  AppendRecord(pb::FrameHeader(), section.SerializeAsString(), record);
  return builder_.Append(record);
}

Status ExportWriter::AddAuditFrame(const Frame& frame, const LayoutMap& layouts) {
  LayoutList added;
  for (const uint32_t id : frame.header.layout_ids()) {
    if (!layouts.contains(id)) return DataLoss("layout {}, used at {}, was not sent", id, frame.begin());
    if (written_layouts_.insert(id).second) added.push_back(layouts.at(id));
  }
  if (!added.empty()) DBE_TRY(AddSection(nullptr, added));
  return builder_.Append(frame.bytes);
}

StatusOr<uint64_t> ExportWriter::Commit() {
  DBE_TRY(builder_.Append(FrameFileTrailer()));
  DBE_TRY(builder_.Commit(path_));
  return builder_.size();
}

StatusOr<SourcePtr> OpenExport(const Path& path, std::string& name) {
  DBE_ASSIGN(FrameFileReader file, FrameFileReader::Open(path));
  if (!file.header().has_end()) return Invalid("{} is not an export; `dbenterprise export` makes one", path.string());
  // It has come a long way, and none of it is applied unless all of it is sound.
  Location reached = file.begin().location;
  for (bool ended = false;;) {
    DBE_ASSIGN(const Frame* frame, file.Next());
    if (frame == nullptr && ended && reached >= Location::From(file.header().end())) break;
    if (frame == nullptr) return DataLoss("{} is cut short", path.string());
    ended = !HasLocations(*frame) && frame->body.empty();
    if (frame->begin() != frame->end()) reached = frame->end();
  }
  name = file.header().label().source();
  return std::make_shared<ExportSource>(path, file.header());
}

}  // namespace dbe

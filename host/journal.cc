#include "host/journal.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <set>

#include "platform/log.h"

namespace dbe {
namespace {

constexpr char kMarksNote[] = "marks";
// While a backlog is read, blocks are published this often, so that caches and clients work alongside.
constexpr absl::Duration kBacklogPublishInterval = absl::Milliseconds(20);

}  // namespace

Journal::Journal(TrailWriter& writer, uint64_t audit_file_bytes)
    : writer_(writer), audit_file_bytes_(audit_file_bytes), committed_state_(writer.capture_state()) {
  block_.Reset(writer.end());
  block_.capture_state = committed_state_;
  block_.clock = writer.clock();
}

Status Journal::Start(TrailWriter& writer, const std::string& lineage, const std::string& capture_state,
                      const std::vector<Table>& tables) {
  DBE_TRY(writer.Start({{lineage, ""}, {.afn = 1, .absn = 1}},
                       LabelFor(writer.folder().path().filename().string(), /*is_cache=*/false), capture_state));
  Journal journal(writer, UINT64_MAX);
  for (const Table& table : tables) DBE_TRY(CheckLayout(*journal.Remember(table)));
  return journal.SaveDataSets();
}

StatusOr<std::unique_ptr<Journal>> Journal::Open(TrailWriter& writer, uint64_t audit_file_bytes) {
  DBE_TRY(writer.OpenNextFile());
  std::unique_ptr<Journal> journal(new Journal(writer, audit_file_bytes));
  DBE_ASSIGN(journal->layouts_, writer.catalog().AllLayouts(writer.identity()));
  for (const auto& [id, layout] : journal->layouts_) journal->last_layout_id_ = std::max(journal->last_layout_id_, id);
  DBE_ASSIGN(const LayoutList current, writer.catalog().CurrentLayouts(writer.identity()));
  DBE_ASSIGN(const std::string note, writer.catalog().Note(kMarksNote));
  pb::AllCaptureMarks marks;
  // Going on without the layouts would give their ids to others.
  if (!marks.ParseFromString(note) || (journal->layouts_.empty() && writer.end().NextBlock() > 1)) {
    return DataLoss("{} is damaged or was lost", writer.folder().CatalogFile().string());
  }
  for (const LayoutPtr& layout : current)
    journal->datasets_[layout->dataset()] = {layout, (*marks.mutable_datasets())[layout->dataset()]};
  for (const auto& [name, dataset] : journal->datasets_) journal->NoteOwner(dataset);
  return journal;
}

void Journal::Begin(int64_t commit_time) {
  inside_ = true;
  has_updates_ = false;
  commit_time_ = commit_time;
  // A write must count as later than all that it could have seen, whatever the sites' clocks say.
  own_version_ = commit_time > block_.clock ? 0 : block_.clock + 1;
  SetOrigin(nullptr);
}

void Journal::SetOrigin(const pb::Origin* origin, int64_t version) {
  origin_ = origin == nullptr ? std::nullopt : std::optional(*origin);
  origin_version_ = version;
  origin_number_ = 0;
  last_stamped_ = {};
}

void Journal::StampLast(const pb::Origin& origin, int64_t version) {
  if (!has_updates_ || block_.updates.empty()) return;
  if (last_stamped_.first != &origin) last_stamped_ = {&origin, block_.OriginFor(origin)};
  block_.StampLast({last_stamped_.second, version});
  block_.clock = std::max(block_.clock, version);
}

StatusOr<Images*> Journal::Add(UpdateType type, const LayoutPtr& layout, size_t bytes) {
  // Blocks end with a transaction wherever they can, since only such ends can be published.
  if (has_updates_ && (block_.updates.size() >= 2 * kFullBatchUpdates || block_bytes_ >= 2 * kFullBatchBytes)) {
    block_.open = true;
    DBE_TRY(WriteBlock());
  }
  if (!std::exchange(has_updates_, true) || block_.transactions.empty())
    block_.transactions.push_back({0, commit_time_});
  ++block_.transactions.back().size;
  const auto [entry, added] = images_by_layout_.try_emplace(layout->id());
  if (added) entry->second = block_.ImagesFor(layout);
  Images& images = block_.images[entry->second];
  block_.updates.push_back(
      {block_.begin.NextBlock(), static_cast<uint32_t>(block_.updates.size()), entry->second, images.rows, type});
  images.rows += ImageCount(type);
  if (origin_ || block_.clock != 0) {
    // SQLite's writes of one look are one transaction, so its own may follow another site's in it.
    if (origin_version_ == 0 && std::max(own_version_, commit_time_) <= foreign_clock_) own_version_ = block_.clock + 1;
    if (origin_ && origin_number_ == 0) origin_number_ = block_.OriginFor(*origin_);
    const int64_t version = origin_version_ != 0 ? origin_version_ : own_version_;
    block_.StampLast({origin_number_, version});
    if (origin_version_ > 0) foreign_clock_ = std::max(foreign_clock_, origin_version_);
    if (origin_version_ > 0 || block_.clock != 0)
      block_.clock = std::max(block_.clock, version == 0 ? commit_time_ : version);
  }
  block_bytes_ += bytes;
  return &images;
}

Status Journal::End(std::string capture_state) {
  inside_ = false;
  if (!has_updates_) return Ok();
  block_.open = false;
  block_.capture_state = std::move(capture_state);
  const bool full = block_.updates.size() >= kFullBatchUpdates ||
                    block_bytes_ >= std::min<uint64_t>(kFullBatchBytes, audit_file_bytes_);
  if (!full && !block_.continues && !close_due_) return Ok();
  DBE_TRY(WriteBlock());
  return close_due_ || absl::Now() - last_publication_ >= kBacklogPublishInterval ? Commit() : Ok();
}

Status Journal::WriteBlock() {
  if (!block_.updates.empty())
    block_.end = {block_.begin.afn, block_.begin.NextBlock(), static_cast<uint32_t>(block_.updates.size())};
  if (block_.end == block_.begin) return Ok();
  DBE_TRY(EncodeFrame(block_, encoded_));
  DBE_TRY(writer_.Append(encoded_.frame, layouts_));
  block_.Reset(block_.end);
  images_by_layout_.clear();
  origin_number_ = 0;
  last_stamped_ = {};
  block_bytes_ = 0;
  close_due_ |= writer_.newest_file_bytes() >= audit_file_bytes_;
  return Ok();
}

Status Journal::SyncAndPublish() {
  DBE_TRY(writer_.Sync());
  committed_state_ = writer_.capture_state();
  // Marks saved before their reload was durable would let a crash lose that reload.
  if (datasets_changed_) DBE_TRY(SaveDataSets());
  last_publication_ = absl::Now();
  return writer_.Publish();
}

Status Journal::Commit() {
  DBE_CHECK(!inside_, "commit inside a transaction at {}", block_.begin);
  DBE_TRY(WriteBlock());
  return close_due_ ? CloseFile().status() : SyncAndPublish();
}

StatusOr<uint32_t> Journal::CloseFile() {
  DBE_TRY(WriteBlock());
  const uint32_t afn = block_.begin.afn;
  block_.end = {.afn = afn + 1, .absn = block_.begin.NextBlock()};
  DBE_TRY(WriteBlock());
  DBE_TRY(writer_.OpenNextFile());
  close_due_ = false;
  DBE_TRY(SyncAndPublish());
  return afn;
}

void Journal::NoteOwner(const DataSet& dataset) {
  for (const uint64_t relation : dataset.marks.relations()) owners_[relation] = dataset.layout;
}

void Journal::AddFormerNames(const LayoutPtr& last, Table& table) const {
  std::set<std::pair<std::string, std::string>> names;
  const auto inherit = [&](const Layout& earlier) {
    names.emplace(earlier.schema(), earlier.table());
    for (const Layout::TableName& name : earlier.former_names()) names.emplace(name.schema(), name.table());
  };
  if (last) inherit(*last);
  for (const auto* relations : {&table.marks.relations(), &table.marks.former_relations()}) {
    for (const uint64_t relation : *relations) {
      if (const auto owner = owners_.find(relation); owner != owners_.end()) inherit(*owner->second);
    }
  }
  names.erase({table.layout.schema(), table.layout.table()});
  table.layout.clear_former_names();
  for (const auto& [schema, name] : names) {
    Layout::TableName& former = *table.layout.add_former_names();
    former.set_schema(schema);
    former.set_table(name);
  }
}

LayoutPtr Journal::Remember(Table table) {
  DataSet& dataset = datasets_[table.layout.dataset()];
  AddFormerNames(dataset.layout, table);
  if (!dataset.layout || !SameShape(table.layout, *dataset.layout) ||
      table.layout.former_names_size() != dataset.layout->former_names_size()) {
    table.layout.set_id(++last_layout_id_);
    layouts_[last_layout_id_] = dataset.layout = Share(std::move(table.layout));
  }
  dataset.marks = std::move(table.marks);
  NoteOwner(dataset);
  datasets_changed_ = true;
  return dataset.layout;
}

StatusOr<LayoutPtr> Journal::Define(Table table) {
  DBE_TRY(CheckLayout(table.layout));
  const bool known = datasets_.contains(table.layout.dataset());
  const uint32_t last_id = last_layout_id_;
  const LayoutPtr layout = Remember(std::move(table));
  if (layout->id() > last_id) {
    DBE_TRY(Add(UpdateType::kLayout, layout).status());
    close_due_ |= known && !layout->awaits_reload();
  }
  return layout;
}

StatusOr<LayoutPtr> Journal::DefineInterim(Table table) {
  table.layout.set_awaits_reload(true);
  DBE_ASSIGN(const LayoutPtr interim, Define(std::move(table)));
  DBE_TRY(MakeReloadDue(interim->dataset()));
  return interim;
}

Status Journal::MakeReloadDue(const std::string& dataset) {
  datasets_.at(dataset).marks.clear_rows();
  return SaveMarks();
}

void Journal::SetMarks(const std::string& dataset, pb::CaptureMarks marks) {
  datasets_.at(dataset).marks = std::move(marks);
  datasets_changed_ = true;
}

Status Journal::ForgetAllBut(const std::vector<Table>& tables) {
  std::set<std::string_view> kept;
  for (const Table& table : tables) kept.insert(table.layout.dataset());
  for (const LayoutPtr& layout : CurrentLayouts()) {
    if (kept.contains(layout->dataset())) continue;
    LogInfo("{} is no longer captured: it was dropped or renamed, or left out of `tables`", layout->dataset());
    DBE_TRY(Add(UpdateType::kDrop, layout).status());
    datasets_.erase(layout->dataset());
    datasets_changed_ = true;
  }
  return Ok();
}

LayoutList Journal::CurrentLayouts() const {
  LayoutList current;
  for (const auto& [name, dataset] : datasets_) current.push_back(dataset.layout);
  return current;
}

Status Journal::SaveMarks() const {
  pb::AllCaptureMarks marks;
  for (const auto& [name, dataset] : datasets_) (*marks.mutable_datasets())[name] = dataset.marks;
  return catalog().SetNote(kMarksNote, marks.SerializeAsString());
}

Status Journal::SaveDataSets() {
  // With a crash between the two, the old marks make the table be reloaded again.
  DBE_TRY(catalog().SetCurrentLayouts(CurrentLayouts()));
  DBE_TRY(SaveMarks());
  datasets_changed_ = false;
  return Ok();
}

}  // namespace dbe

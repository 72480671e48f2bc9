#include "client/target.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "client/annotator.h"
#include "platform/log.h"
#include "platform/system.h"

namespace dbe {
namespace {

// SQLite has one writer at a time, and tracking may be waiting for its turn.
constexpr absl::Duration kLongestStagingTransaction = absl::Milliseconds(500);

}  // namespace

Status Target::Begin(bool lock) {
  if (open_ && (locked_ || !lock)) return Ok();
  DBE_TRY(Save());
  DBE_TRY(store_->Begin(lock));
  open_ = true;
  locked_ = lock;
  last_save_ = absl::Now();
  if (!lock) return Ok();
  DBE_ASSIGN(const std::optional<Position> stored, store_->ReadPosition());
  return stored == position_
             ? Ok()
             : absl::AlreadyExistsError("another sync of this source is writing to the target; run only one");
}

Status Target::Lock() {
  if (const Status status = Begin(/*lock=*/true); !locked_) return status;
  DBE_ASSIGN(position_, store_->ReadPosition());
  DBE_ASSIGN(datasets_, store_->ReadDataSets());
  writers_.clear();
  return Ok();
}

Status Target::Save() {
  if (!open_) return Ok();
  DBE_TRY(store_->Commit());
  open_ = locked_ = false;
  return Ok();
}

void Target::RollBack() {
  writers_.clear();
  store_->RollBack();
  open_ = locked_ = false;
  working_.clear();
  announced_.clear();
}

Status Target::Write(const std::string& dataset) {
  const auto found = datasets_.find(dataset);
  if (found == datasets_.end()) return store_->WriteDataSet(dataset, nullptr);
  // Nothing may point to a table that goes with this connection.
  return options_.temporary && !found->second.staging_table().empty() ? Ok()
                                                                      : store_->WriteDataSet(dataset, &found->second);
}

Place Target::RealPlace(const std::string& dataset) const {
  const pb::TargetDataSet& state = datasets_.at(dataset);
  return {state.table(), state.has_layout() ? Share(state.layout()) : nullptr,
          state.taken_over() ? Place::Kind::kTakenOver : Place::Kind::kOwn};
}

Place Target::StagedPlace(const std::string& dataset) const {
  const pb::TargetDataSet& state = datasets_.at(dataset);
  return {state.staging_table(), Share(state.staged()),
          options_.temporary ? Place::Kind::kTemporary : Place::Kind::kStaging};
}

Status Target::DiscardStaging(const std::string& dataset) {
  pb::TargetDataSet& state = datasets_[dataset];
  if (!state.staging_table().empty() && store_->tables() != nullptr) {
    writers_.erase(state.staged().id());
    DBE_TRY(store_->tables()->Drop(StagedPlace(dataset)));
  }
  state.clear_staging_table();
  state.clear_staged();
  state.clear_staged_at();
  working_.erase(dataset);
  return Ok();
}

Status Target::MarkStale(const std::string& dataset) {
  DBE_TRY(DiscardStaging(dataset));
  datasets_[dataset].set_stale(true);
  datasets_[dataset].set_dropped(false);
  writers_.clear();
  return Write(dataset);
}

Status Target::Remove(const std::string& dataset) {
  DBE_TRY(DiscardStaging(dataset));
  const Place place = RealPlace(dataset);
  if (store_->tables() != nullptr && place.layout && place.kind == Place::Kind::kOwn && !IsHistory(*place.layout)) {
    LogInfo("{} no longer passes the filter; dropping its table", dataset);
    DBE_TRY(store_->tables()->Drop(place));
  } else if (place.layout) {
    LogWarning("{} no longer passes the filter; what the target has of it stays", dataset);
    return MarkDropped(dataset);
  }
  datasets_.erase(dataset);
  return Write(dataset);
}

Status Target::MarkDropped(const std::string& dataset) {
  pb::TargetDataSet& state = datasets_[dataset];
  state.set_dropped(true);
  state.set_stale(false);
  return Write(dataset);
}

Status Target::Claim(const Layout& layout) {
  pb::TargetDataSet& state = datasets_[layout.dataset()];
  if (state.has_layout()) return Ok();
  state.clear_table();
  const std::string table = store_->tables()->TableName(layout, datasets_);
  DBE_ASSIGN(const bool exists, store_->tables()->HasTable({table, Share(layout)}));
  if (exists && !options_.take_over) {
    return Refused(
        "the target has a table {} that this sync did not create; move it away, or give --take-over to replace its "
        "rows",
        table);
  }
  state.set_table(table);
  state.set_taken_over(exists);
  return Ok();
}

Status Target::StartStaging(const LayoutPtr& layout) {
  const std::string& dataset = layout->dataset();
  if (store_->tables() != nullptr && !(options_.temporary && unfinished_.contains(layout->id())))
    DBE_TRY(Claim(*layout));
  DBE_TRY(DiscardStaging(dataset));
  pb::TargetDataSet& state = datasets_[dataset];
  // A name of its own keeps two processes from filling one table.
  state.set_staging_table(fmt::format("{}staged_{}", kOwnTablePrefix, RandomHex(6)));
  *state.mutable_staged() = *layout;
  writers_.erase(state.layout().id());
  writers_.erase(layout->id());
  announced_.erase(dataset);
  working_.insert(dataset);
  return store_->tables() == nullptr ? Ok() : store_->tables()->Create(StagedPlace(dataset));
}

Status Target::BeginStaging(const Position& position, const LayoutList& layouts) {
  DBE_TRY(Begin(/*lock=*/false));
  if (store_->tables() != nullptr) {
    DBE_ASSIGN(const bool is_origin, store_->tables()->IsOriginOf(position.identity.lineage));
    if (is_origin) return Invalid("--to names the source's own database, or a copy that has its capture tables");
  }
  staging_position_ = position;
  unfinished_ = ById(layouts);
  begun_.clear();
  for (const LayoutPtr& layout : layouts) {
    if (!options_.temporary) DBE_TRY(MarkStale(layout->dataset()));
    DBE_TRY(StartStaging(layout));
    DBE_TRY(Write(layout->dataset()));
  }
  return Save();
}

Status Target::Stage(const Batch& batch, std::span<const Update> updates) {
  const auto found =
      unfinished_.find(updates.empty() ? batch.finished_layout_id : batch.images[updates[0].images].layout->id());
  if (found == unfinished_.end()) return DataLoss("the extract has rows of a data set that it did not announce");
  const LayoutPtr layout = found->second;
  pb::TargetDataSet& state = datasets_[layout->dataset()];
  DBE_TRY(Begin(/*lock=*/false));
  EventStore* events = store_->events();
  if (begun_.insert(layout->id()).second && events != nullptr && state.has_layout()) {
    Batch purge = {.begin = batch.begin};
    DBE_TRY(events->Append(purge, {batch.begin.absn, batch.begin.index, purge.ImagesFor(layout), 0, UpdateType::kPurge},
                           0));
  }
  DBE_TRY(events != nullptr ? AppendEvents(batch, updates) : ApplyToTables(batch, updates));
  if (!updates.empty())
    return events == nullptr && absl::Now() - last_save_ > kLongestStagingTransaction ? Save() : Ok();
  if (events != nullptr) DBE_TRY(events->Touch(*layout));
  staging_position_.To(state.mutable_staged_at());
  unfinished_.erase(layout->id());
  begun_.erase(layout->id());
  working_.erase(layout->dataset());
  writers_.erase(layout->id());
  DBE_TRY(Write(layout->dataset()));
  return events == nullptr || events->commits_data_sets_apart() || begun_.empty() ? Save() : Ok();
}

void Target::Adopt(const std::string& dataset) {
  working_.insert(dataset);
  writers_.clear();
}

DataSetStates Target::SetAside() {
  std::erase_if(datasets_, [](const auto& entry) { return !entry.second.has_staged_at(); });
  return std::exchange(datasets_, {});
}

Status Target::Adopt(const std::string& dataset, const pb::TargetDataSet& aside) {
  DBE_TRY(Claim(aside.staged()));
  datasets_[dataset].set_staging_table(aside.staging_table());
  *datasets_[dataset].mutable_staged() = aside.staged();
  Adopt(dataset);
  return Ok();
}

bool Target::Tracks(const std::string& dataset) const {
  const auto found = datasets_.find(dataset);
  return working_.contains(dataset) || found == datasets_.end() || !found->second.stale();
}

Status Target::Reshape(const LayoutPtr& layout) {
  const std::string& dataset = layout->dataset();
  announced_.erase(dataset);
  pb::TargetDataSet& state = datasets_[dataset];
  const bool staged = working_.contains(dataset);
  const Place place = staged ? StagedPlace(dataset) : RealPlace(dataset);
  if (place.layout->id() == layout->id()) return Ok();
  writers_.erase(place.layout->id());
  DBE_TRY(store_->tables()->Alter(place, *layout));
  *(staged ? state.mutable_staged() : state.mutable_layout()) = *layout;
  return staged ? Ok() : Write(dataset);
}

StatusOr<TableWriter*> Target::WriterFor(const LayoutPtr& layout) {
  if (const auto known = writers_.find(layout->id()); known != writers_.end()) return known->second.get();
  const std::string& dataset = layout->dataset();
  const bool has_table = working_.contains(dataset) || (datasets_.contains(dataset) && datasets_[dataset].has_layout());
  std::unique_ptr<TableWriter> writer;
  // A data set that we have never had, and that is not reloaded first, was dropped before our clone.
  if (has_table && Tracks(dataset) && !layout->awaits_reload()) {
    DBE_TRY(Reshape(layout));
    DBE_ASSIGN(writer, store_->tables()->Open(working_.contains(dataset) ? StagedPlace(dataset) : RealPlace(dataset)));
  }
  return (writers_[layout->id()] = std::move(writer)).get();
}

Status Target::ApplyMarker(const LayoutPtr& layout, UpdateType type) {
  const std::string& dataset = layout->dataset();
  if (!Tracks(dataset) || (type != UpdateType::kDrop && layout->awaits_reload())) return Ok();
  const bool known = datasets_.contains(dataset);
  if (type == UpdateType::kDrop) {
    if (!known) return Ok();
    LogWarning("{} was dropped or renamed at the source, or is no longer captured; the target keeps what it has",
               dataset);
    // A comparison has no use for its clone any more.
    DBE_TRY(options_.temporary ? DiscardStaging(dataset) : Settle());
    return MarkDropped(dataset);
  }
  if (store_->events() != nullptr) {
    *datasets_[dataset].mutable_layout() = *datasets_[dataset].mutable_staged() = *layout;
    datasets_[dataset].set_dropped(false);
    if (!working_.contains(dataset)) datasets_[dataset].clear_staged();
    return Write(dataset);
  }
  if (type == UpdateType::kPurge) {
    if (IsHistory(*layout) && working_.contains(dataset)) DBE_TRY(Settle());
    return StartStaging(layout);
  }
  if (const auto earlier = announced_.find(dataset); earlier != announced_.end())
    DBE_TRY(Reshape(LayoutPtr(earlier->second)));
  if (known && (working_.contains(dataset) || datasets_[dataset].has_layout())) announced_[dataset] = layout;
  return Ok();
}

Status Target::ApplyToTables(const Batch& batch, std::span<const Update> updates) {
  TableWriter* writer = nullptr;
  uint32_t writer_images = UINT32_MAX;
  for (const Update& update : updates) {
    const LayoutPtr& layout = batch.images[update.images].layout;
    if (ImageCount(update.type) == 0) {
      writer_images = UINT32_MAX;
      DBE_TRY(ApplyMarker(layout, update.type));
      continue;
    }
    if (std::exchange(writer_images, update.images) != update.images) {
      DBE_ASSIGN(writer, WriterFor(layout));
    }
    if (writer != nullptr) DBE_TRY(writer->Apply(batch, update));
  }
  return Ok();
}

Status Target::AppendEvents(const Batch& batch, std::span<const Update> updates) {
  CommitTimes times(batch);
  for (const Update& update : updates) {
    const LayoutPtr& layout = batch.images[update.images].layout;
    if (!Tracks(layout->dataset())) continue;
    DBE_TRY(store_->events()->Append(batch, update, times.Of(&update - batch.updates.data())));
    if (ImageCount(update.type) == 0) DBE_TRY(ApplyMarker(layout, update.type));
  }
  return Ok();
}

Status Target::Take(const Batch& batch, std::span<const Update> updates) {
  DBE_TRY(Begin(/*lock=*/true));
  return store_->events() != nullptr ? AppendEvents(batch, updates) : ApplyToTables(batch, updates);
}

Status Target::Settle() {
  while (!announced_.empty()) DBE_TRY(Reshape(LayoutPtr(announced_.begin()->second)));
  if (working_.empty()) return Ok();
  writers_.clear();
  if (store_->tables() != nullptr) {
    std::vector<Installation> installations;
    installations.reserve(working_.size());
    for (const std::string& dataset : working_) installations.push_back({StagedPlace(dataset), RealPlace(dataset)});
    DBE_TRY(store_->tables()->Install(installations));
  }
  for (const std::string& dataset : std::exchange(working_, {})) {
    pb::TargetDataSet& state = datasets_[dataset];
    pb::TargetDataSet installed;
    *installed.mutable_layout() = state.staged();
    installed.set_table(state.table());
    installed.set_taken_over(state.taken_over());
    state = std::move(installed);
    DBE_TRY(Write(dataset));
  }
  return Ok();
}

StatusOr<std::vector<Difference>> Target::Compare(const std::string& dataset, bool keep_if_different) {
  if (announced_.contains(dataset)) DBE_TRY(Reshape(LayoutPtr(announced_[dataset])));
  const Installation pair = {StagedPlace(dataset), RealPlace(dataset)};
  std::vector<uint32_t> columns = Projection::Whole(pair.staged.layout).columns;
  std::erase_if(columns,
                [&](uint32_t column) { return IsAnnotation(pair.staged.layout->columns(static_cast<int>(column))); });
  DBE_ASSIGN(std::vector<Difference> differences, store_->tables()->Compare(pair, columns));
  if (differences.empty() || !keep_if_different) DBE_TRY(DiscardStaging(dataset));
  return differences;
}

Status Target::Commit(const Position& position) {
  if (!open_ && position_ == position) return Ok();
  DBE_TRY(Begin(/*lock=*/true));
  DBE_TRY(Settle());
  // A snapshot of a database that is not captured has no position.
  if (!position.identity.lineage.empty()) DBE_TRY(store_->WritePosition(position));
  DBE_TRY(Save());
  position_ = position;
  return Ok();
}

Status Target::AdvanceSequences(const pb::SequencePositions& positions) {
  for (const pb::SequencePositions::Entry& entry : positions.entries()) {
    const auto state = datasets_.find(entry.dataset());
    if (state == datasets_.end() || !state->second.has_layout() || state->second.stale()) continue;
    DBE_TRY(Begin(/*lock=*/false));
    DBE_TRY(store_->tables()->AdvanceSequence(RealPlace(entry.dataset()), entry.column(), entry.last_value()));
  }
  return Save();
}

}  // namespace dbe

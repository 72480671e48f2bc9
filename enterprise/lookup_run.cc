#include "enterprise/lookup_run.h"

#include <algorithm>

#include "audit/frame_codec.h"

namespace dbe {
namespace {

bool ReusesColumnName(const Layout& former, const Layout& next) {
  return std::ranges::any_of(next.columns(), [&](const pb::Column& column) {
    const auto namesake = std::ranges::find(former.columns(), column.name(), &pb::Column::name);
    return namesake != former.columns().end() && namesake->id() != column.id();
  });
}

}  // namespace

StatusOr<std::unique_ptr<LookupRun>> LookupRun::Open(const Path& folder, FilterPtr filter,
                                                     FilterRun::CurrentLayouts current) {
  size_t lookups = 0;
  for (const Select& select : filter->rules().selects) lookups += select.lookups.size();
  DBE_ASSIGN(std::unique_ptr<LookupState> state, LookupState::Open(folder, lookups));
  return std::unique_ptr<LookupRun>(new LookupRun(std::move(filter), std::move(current), std::move(state)));
}

StatusOr<LookupRoles*> LookupRun::RolesOf(const LayoutPtr& layout) {
  if (!roles_.contains(layout->id())) {
    DBE_ASSIGN(const LayoutList current, current_(layout->id()));
    DBE_ASSIGN(LookupRoles roles, LookupRoles::Of(*filter_, layout, current));
    roles_[layout->id()] = std::make_unique<LookupRoles>(std::move(roles));
  }
  return roles_[layout->id()].get();
}

Status LookupRun::Adopt(const LayoutPtr& layout, const LookupRoles& roles) {
  for (const LookupRoles::Supply& supply : roles.supplies) {
    const size_t table = state_->TableLookedIn(supply.lookup);
    const LayoutPtr former = state_->LayoutOf(table);
    if (former && former->id() == layout->id()) continue;
    // Its rows are not kept, so they cannot be counted again by another column's values.
    if (former && ReusesColumnName(*former, *layout)) return Invalid("a column of {} was replaced", layout->dataset());
    DBE_TRY(state_->SetLayout(table, layout));
  }
  const LayoutPtr& known = state_->LayoutOf(roles.first_lookup);
  if (roles.probes.empty() || (known && known->id() == layout->id())) return Ok();
  DBE_TRY(state_->CreateRows(roles));
  return state_->SetLayout(roles.first_lookup, layout);
}

Status LookupRun::Keep(const Update& update, const Images& images, const LookupRoles& roles) {
  DBE_TRY(Adopt(images.layout, roles));
  if (roles.probes.empty()) return Ok();
  if (update.type == UpdateType::kPurge || update.type == UpdateType::kDrop)
    return state_->RemoveRows(roles.first_lookup);
  if (update.type == UpdateType::kModify)
    return state_->ChangeRow(roles, images, update.before_row(), update.after_row());
  if (HasBefore(update.type)) DBE_TRY(state_->RemoveRow(roles.first_lookup, images, update.before_row()));
  return HasAfter(update.type) ? state_->AddRow(roles, images, update.after_row()) : Ok();
}

Status LookupRun::Begin(const Position& position, const LayoutList& layouts) {
  roles_.clear();
  DBE_TRY(state_->Clear());
  position_ = position;
  inside_transaction_ = false;
  extract_layouts_ = ById(layouts);
  for (const LayoutPtr& layout : layouts) {
    DBE_ASSIGN(const LookupRoles* roles, RolesOf(layout));
    DBE_TRY(Adopt(layout, *roles));
  }
  return Ok();
}

Status LookupRun::Add(const Frame& frame) {
  if (frame.header.layout_ids().empty() || !extract_layouts_.contains(frame.header.layout_ids(0))) return Ok();
  DBE_ASSIGN(LookupRoles * roles, RolesOf(extract_layouts_[frame.header.layout_ids(0)]));
  if (roles->probes.empty() && roles->supplies.empty()) return Ok();
  Batch rows;
  DBE_TRY(DecodeFrame(frame, extract_layouts_, rows));
  for (const Update& update : rows.updates) DBE_TRY(Keep(update, rows.images.front(), *roles));
  for (LookupRoles::Supply& supply : roles->supplies) {
    for (const std::string& key : SuppliedKeys(supply, rows.images.front())) {
      if (!key.empty()) DBE_TRY(state_->SetCount(supply.lookup, key, state_->CountOf(supply.lookup, key) + 1));
    }
  }
  return Ok();
}

Images& LookupRun::AddUpdate(Location at, UpdateType type, const LayoutPtr& layout, const LookupRoles& roles) {
  const uint32_t index = out_.ImagesFor(layout);
  Images& images = out_.images[index];
  images.columns.resize(layout->columns_size() + roles.probes.size());
  out_.updates.push_back({at.absn, at.index, index, images.rows, type, at.part});
  ++out_.transactions.back().size;
  images.rows += ImageCount(type);
  return images;
}

void LookupRun::AddResults(const LookupRoles& roles, Images& images, uint32_t row) const {
  for (size_t probe = 0; probe < roles.probes.size(); ++probe) {
    images.columns[images.layout->columns_size() + probe].AddWord(
        Tag::kBoolean,
        state_->Contains(roles.first_lookup + probe, LookupKey(images, roles.probes[probe], row)) ? 1 : 0);
  }
}

// `at` is the next free part of the update that changes the count.
Status LookupRun::Recount(size_t lookup, const std::string& key, int64_t count, Location& at, Emit emit) {
  const bool was_there = state_->Contains(lookup, key);
  DBE_TRY(state_->SetCount(lookup, key, count));
  size_t table = lookup;
  while (table > 0 && !state_->LayoutOf(table)) --table;
  if (was_there == (count > 0) || !state_->LayoutOf(table)) return Ok();
  const LayoutPtr layout = state_->LayoutOf(table);
  DBE_ASSIGN(const LookupRoles* roles, RolesOf(layout));
  if (lookup >= roles->first_lookup + roles->probes.size()) return Ok();  // Its own table has not been seen.
  return state_->ReadRows(table, lookup, key, [&](std::span<const Cell> cells) -> Status {
    if (out_.updates.size() % 64 == 0 && out_.full()) {
      const int64_t commit_time = out_.transactions.back().commit_time;
      out_.end = at;
      out_.open = true;
      DBE_TRY(emit(out_));
      out_.Reset(at);
      out_.transactions = {{0, commit_time}};
    }
    Images& images = AddUpdate(std::exchange(at, at.Next()), UpdateType::kModify, layout, *roles);
    for (size_t column = 0; column < cells.size(); ++column) {
      images.columns[column].Add(cells[column]);
      images.columns[column].RepeatLast();
    }
    for (const uint32_t row : {images.rows - 2, images.rows - 1}) AddResults(*roles, images, row);
    images.columns[cells.size() + lookup - table].words[images.rows - 2] = was_there ? 1 : 0;
    return Ok();
  });
}

Status LookupRun::Take(const Batch& in, const Update& update, const std::vector<Keys>& supplied, Emit emit) {
  const Images& from = in.images[update.images];
  DBE_ASSIGN(const LookupRoles* roles, RolesOf(from.layout));
  Location at = in.LocationOf(update);
  at.part = supplied.empty() ? 0 : 1;
  Images& images = AddUpdate(std::exchange(at, at.Next()), update.type, from.layout, *roles);
  for (uint32_t image = 0; image < ImageCount(update.type); ++image) {
    for (size_t column = 0; column < from.columns.size(); ++column)
      images.columns[column].Add(from.columns[column].At(update.row + image));
    AddResults(*roles, images, images.rows - ImageCount(update.type) + image);
  }
  DBE_TRY(Keep(update, from, *roles));

  for (const auto& [lookup, keys] : supplied) {
    if (update.type == UpdateType::kPurge || update.type == UpdateType::kDrop) {
      for (const std::string& key : state_->KeysOf(lookup)) DBE_TRY(Recount(lookup, key, 0, at, emit));
    }
    const std::string gone = HasBefore(update.type) ? keys[update.before_row()] : "";
    const std::string come = HasAfter(update.type) ? keys[update.after_row()] : "";
    if (gone == come) continue;
    if (!gone.empty()) DBE_TRY(Recount(lookup, gone, state_->CountOf(lookup, gone) - 1, at, emit));
    if (!come.empty()) DBE_TRY(Recount(lookup, come, state_->CountOf(lookup, come) + 1, at, emit));
  }
  return Ok();
}

Status LookupRun::Apply(const Batch& in, Emit emit) {
  std::vector<std::vector<Keys>> supplied(in.images.size());
  for (size_t index = 0; index < in.images.size(); ++index) {
    DBE_ASSIGN(LookupRoles * roles, RolesOf(in.images[index].layout));
    for (LookupRoles::Supply& supply : roles->supplies)
      supplied[index].push_back({supply.lookup, SuppliedKeys(supply, in.images[index])});
  }
  const Location from = position_->location;
  out_.open = from == in.begin && in.continues;
  out_.Reset(from);
  auto update = in.updates.begin();
  for (const Transaction& transaction : in.transactions) {
    out_.transactions.push_back({0, transaction.commit_time});
    for (const auto end = update + transaction.size; update != end; ++update) {
      if (in.LocationOf(*update) >= from) DBE_TRY(Take(in, *update, supplied[update->images], emit));
    }
  }
  position_->location = out_.end = in.end;
  inside_transaction_ = out_.open = in.open;
  return emit(out_);
}

Status LookupRun::Commit() {
  return inside_transaction_ || !position_ || position_ == committed() ? Ok() : state_->Commit(*position_);
}

Status LookupRun::RollBack() {
  DBE_TRY(state_->RollBack());
  position_ = state_->position();
  inside_transaction_ = false;
  return Ok();
}

}  // namespace dbe

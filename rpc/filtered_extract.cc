#include "rpc/filtered_extract.h"

namespace dbe {

Status LookupValues::Begin(const Position& position, const LayoutList& layouts) {
  position_ = position;
  layouts_ = ById(layouts);
  for (const LayoutPtr& layout : layouts) {
    DBE_ASSIGN(roles_[layout->id()], LookupRoles::Of(filter_, layout, layouts));
  }
  return Ok();
}

Status LookupValues::Add(const Frame& frame) {
  if (frame.header.layout_ids().empty() || roles_[frame.header.layout_ids(0)].supplies.empty()) return Ok();
  Batch rows;
  DBE_TRY(DecodeFrame(frame, layouts_, rows));
  for (LookupRoles::Supply& supply : roles_[frame.header.layout_ids(0)].supplies) {
    for (std::string& key : SuppliedKeys(supply, rows.images.front())) {
      if (!key.empty()) values_.emplace(supply.lookup, std::move(key));
    }
  }
  return Ok();
}

void LookupValues::AddResults(Images& images) const {
  const auto roles = roles_.find(images.layout->id());
  if (roles != roles_.end())
    AddLookupResults(
        roles->second, [&](size_t lookup, const std::string& key) { return values_.contains(std::pair(lookup, key)); },
        images);
}

Status FilteredExtract::Begin(const Position& position, const LayoutList& layouts) {
  if (filter_->has_lookups() && position != lookups_.position())
    return Unavailable("the extract was replaced while it was read");
  if (whole_) DBE_TRY(filter_->Project(layouts, /*base_has_before_images=*/true).status());
  layout_list_ = layouts;
  layouts_ = ById(layouts);
  LayoutList projected;
  for (const LayoutPtr& layout : layouts) {
    DBE_ASSIGN(const std::optional<BoundSelect> bound, filter_->BindTo(layout, layouts));
    if (!bound) continue;
    projected.push_back(bound->projection.layout);
    passed_[layout->id()].Reset(position.location);
  }
  Position filtered = position;
  filtered.identity.filter += filter_->fingerprint();
  return sink_.Begin(filtered, projected);
}

Status FilteredExtract::Add(const Frame& frame) {
  const uint32_t finished = frame.header.finished_layout_id();
  const auto entry = passed_.find(frame.header.layout_ids().empty() ? finished : frame.header.layout_ids(0));
  if (entry == passed_.end()) return Ok();
  Batch& passed = entry->second;
  if (finished == 0) {
    DBE_TRY(DecodeFrame(frame, layouts_, decoded_));
    for (Images& images : decoded_.images) lookups_.AddResults(images);
    DBE_TRY(run_.Apply(decoded_, passed));
    return passed.full() ? Send(passed) : Ok();
  }
  if (!passed.updates.empty()) DBE_TRY(Send(passed));
  passed.finished_layout_id = finished;
  DBE_TRY(Send(passed));
  passed_.erase(entry);
  return Ok();
}

Status FilteredExtract::Send(Batch& batch) {
  DBE_TRY(EncodeFrame(batch, encoded_));
  batch.Reset(batch.end);
  return sink_.Add(encoded_.frame);
}

}  // namespace dbe

#include "audit/batch.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace dbe {

std::string_view UpdateTypeName(UpdateType type) {
  constexpr std::array<std::string_view, 8> kNames = {"",       "extract", "create", "modify",
                                                      "delete", "purge",   "layout", "drop"};
  return kNames.at(static_cast<size_t>(type));
}

size_t Images::ByteSize() const {
  size_t size = size_t{rows} * columns.size() * sizeof(int64_t);
  for (const Column& column : columns) size += column.bytes.size();
  return size;
}

bool Images::KeepsKey(const Update& update) const {
  return std::ranges::all_of(layout->key(), [&](uint32_t column) {
    return columns[column].SameCells(update.before_row(), update.after_row());
  });
}

Projection Projection::Whole(LayoutPtr layout) {
  std::vector<uint32_t> columns(layout->columns_size());
  std::iota(columns.begin(), columns.end(), 0);
  return {std::move(layout), std::move(columns)};
}

void Batch::Reset(Location at) {
  begin = end = at;
  continues = open;
  finished_layout_id = 0;
  updates.clear();
  transactions.clear();
  origins.clear();
  stamps.clear();
  // The next batch mostly has the same data sets, so their memory is kept, unless a huge value swelled it.
  std::erase_if(images, [](const Images& entry) { return entry.rows == 0 || entry.ByteSize() > 8 * kFullBatchBytes; });
  for (Images& entry : images) {
    entry.rows = 0;
    for (Column& column : entry.columns) column.Clear();
  }
}

uint32_t Batch::ImagesFor(const LayoutPtr& layout) {
  for (uint32_t i = 0; i < images.size(); ++i) {
    if (images[i].layout->id() == layout->id()) return i;
  }
  images.push_back({layout, std::vector<Column>(layout->columns_size())});
  return static_cast<uint32_t>(images.size() - 1);
}

uint32_t Batch::OriginFor(const pb::Origin& origin) {
  const std::string wanted = origin.SerializeAsString();
  const auto found =
      std::ranges::find(origins, wanted, [](const pb::Origin& known) { return known.SerializeAsString(); }) -
      origins.begin();
  if (found == std::ssize(origins)) origins.push_back(origin);
  return static_cast<uint32_t>(found) + 1;
}

void Batch::StampLast(Stamp stamp) {
  if (stamp == Stamp() && stamps.size() < updates.size()) return;
  stamps.resize(updates.size());
  stamps.back() = stamp;
}

void Batch::AppendTransactions(const Batch& next, std::span<const Pick> picks) {
  if (begin == end) continues = next.continues;
  size_t next_updates = 0;
  size_t picked = 0;
  for (size_t i = 0; i < next.transactions.size(); ++i) {
    next_updates += next.transactions[i].size;
    const size_t first = picked;
    while (picked < picks.size() && picks[picked].update < next_updates) ++picked;
    if (i > 0 || !next.continues || transactions.empty()) transactions.push_back({0, next.transactions[i].commit_time});
    transactions.back().size += static_cast<uint32_t>(picked - first);
    // An empty piece stays if it tells where a longer transaction ends or that one is open.
    const bool still_open = next.open && i + 1 == next.transactions.size();
    if (transactions.back().size == 0 && !still_open && !(continues && transactions.size() == 1)) {
      transactions.pop_back();
    }
  }
  open = next.open;
  end = next.end;
  percent_done = next.percent_done;
}

void Batch::Append(const Batch& next, std::span<const Pick> picks, std::span<const Projection* const> projections) {
  AppendTransactions(next, picks);
  if (picks.empty()) return;
  struct Copy {
    uint32_t to = UINT32_MAX;
    std::vector<uint32_t> rows;
  };
  std::vector<Copy> copies(next.images.size());
  std::vector<uint32_t> origin_numbers(next.origins.size() + 1);
  for (const Pick& pick : picks) {
    const Update& update = next.updates[pick.update];
    Copy& copy = copies[update.images];
    if (copy.to == UINT32_MAX) copy.to = ImagesFor(projections[update.images]->layout);
    updates.push_back({update.absn, update.index, copy.to, images[copy.to].rows, pick.type, update.part});
    if (pick.update < next.stamps.size()) {
      const Stamp stamp = next.stamps[pick.update];
      if (stamp.origin != 0 && origin_numbers[stamp.origin] == 0)
        origin_numbers[stamp.origin] = OriginFor(next.origins[stamp.origin - 1]);
      StampLast({origin_numbers[stamp.origin], stamp.version});
    }
    for (uint32_t image = 0; image < ImageCount(pick.type); ++image) copy.rows.push_back(pick.row + image);
    images[copy.to].rows += ImageCount(pick.type);
  }
  for (size_t from = 0; from < copies.size(); ++from) {
    if (copies[from].rows.empty()) continue;
    std::vector<Column>& columns = images[copies[from].to].columns;
    for (size_t column = 0; column < columns.size(); ++column) {
      columns[column].AddRows(projections[from]->Source(next.images[from], column), copies[from].rows);
    }
  }
}

void Batch::Append(const Batch& next, size_t skip) {
  std::vector<Pick> picks;
  for (auto i = static_cast<uint32_t>(skip); i < next.updates.size(); ++i) {
    picks.push_back({i, next.updates[i].row, next.updates[i].type});
  }
  std::vector<Projection> whole;
  std::vector<const Projection*> projections;
  whole.reserve(next.images.size());
  projections.reserve(next.images.size());
  for (const Images& entry : next.images) projections.push_back(&whole.emplace_back(Projection::Whole(entry.layout)));
  Append(next, picks, projections);
  capture_state = next.capture_state;
  clock = next.clock;
}

void Batch::DropBeforeImages(size_t first) {
  for (const Update& update : std::span(updates).subspan(first)) {
    Images& entry = images[update.images];
    if (!HasBefore(update.type) || entry.layout->key().empty()) continue;
    for (uint32_t column = 0; column < entry.columns.size(); ++column) {
      if (IsKey(*entry.layout, column)) continue;
      entry.columns[column].tags[update.row] = Tag::kNotSent;
      entry.columns[column].words[update.row] = 0;
    }
  }
}

size_t Batch::ByteSize() const {
  size_t size = 0;
  for (const Images& entry : images) size += entry.ByteSize();
  return size;
}

}  // namespace dbe

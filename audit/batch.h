// A frame's contents in memory: updates in order, with each data set's images held as columns.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "audit/column.h"
#include "audit/layout.h"
#include "audit/location.h"

namespace dbe {

// As UpdateType in audit.proto.
enum class UpdateType : uint8_t {
  kExtract = 1,
  kCreate = 2,
  kModify = 3,
  kDelete = 4,
  kPurge = 5,
  kLayout = 6,
  kDrop = 7
};
inline constexpr UpdateType kLastUpdateType = UpdateType::kDrop;

constexpr bool HasBefore(UpdateType type) { return type == UpdateType::kModify || type == UpdateType::kDelete; }
constexpr bool HasAfter(UpdateType type) { return type <= UpdateType::kModify; }
constexpr uint32_t ImageCount(UpdateType type) { return (HasBefore(type) ? 1 : 0) + (HasAfter(type) ? 1 : 0); }
std::string_view UpdateTypeName(UpdateType type);

// Frames are cut near these sizes: large enough to compress and scan well, small enough for the processor's cache.
inline constexpr size_t kFullBatchUpdates = 4096;
inline constexpr size_t kFullBatchBytes = 512 << 10;

struct Update {
  uint64_t absn = 0;
  uint32_t index = 0;
  uint32_t images = 0;  // Into Batch::images.
  uint32_t row = 0;     // Its first image there.
  UpdateType type = UpdateType::kCreate;
  uint32_t part = 0;

  uint32_t before_row() const { return row; }
  uint32_t after_row() const { return HasBefore(type) ? row + 1 : row; }
};

struct Images {
  LayoutPtr layout;
  std::vector<Column> columns;
  uint32_t rows = 0;

  size_t ByteSize() const;
  // For a modify. True if there is no key.
  bool KeepsKey(const Update& update) const;
};

struct Transaction {
  uint32_t size = 0;  // Its updates in this batch.
  int64_t commit_time = 0;
};

// As in FrameBody.
struct Stamp {
  static constexpr int64_t kSideEffect = -1;

  uint32_t origin = 0;
  int64_t version = 0;

  bool operator==(const Stamp&) const = default;
};

// An update to copy from one batch to another, perhaps as another type with only one of its images.
struct Pick {
  uint32_t update = 0;
  uint32_t row = 0;
  UpdateType type = UpdateType::kCreate;
};

// How one entry of Batch::images is copied: `columns` are the source's indexes for the columns of `layout`.
struct Projection {
  LayoutPtr layout;
  std::vector<uint32_t> columns;
  std::vector<const Column*> computed = {};  // If not empty: for each column, what to take instead, or null.

  const Column& Source(const Images& from, size_t column) const {
    return computed.empty() || computed[column] == nullptr ? from.columns[columns[column]] : *computed[column];
  }

  static Projection Whole(LayoutPtr layout);
};

// The fields mean what FrameHeader's do.
struct Batch {
  Location begin;
  Location end;
  bool continues = false;
  bool open = false;
  std::vector<Update> updates;
  std::vector<Images> images;
  std::vector<Transaction> transactions;
  std::vector<pb::Origin> origins;
  std::vector<Stamp> stamps;  // For the first updates; the others have the plain one.
  std::string capture_state;
  int64_t clock = 0;
  uint32_t finished_layout_id = 0;
  uint32_t percent_done = 0;

  // Empties the batch, to go on from `at`.
  void Reset(Location at);

  // The index of the entry for `layout`, which is added if missing.
  uint32_t ImagesFor(const LayoutPtr& layout);

  // Extends the batch over `next`, copying only `picks`, which are in order. `projections` matches next.images;
  // an entry that no pick uses may be null. Transactions that are left with no update are dropped.
  void Append(const Batch& next, std::span<const Pick> picks, std::span<const Projection* const> projections);
  // The same for every update but the first `skip`.
  void Append(const Batch& next, size_t skip = 0);

  // Leaves only key columns in the before-images of data sets that have a key, from update `first` on.
  void DropBeforeImages(size_t first);

  Location LocationOf(const Update& update) const { return {begin.afn, update.absn, update.index, update.part}; }
  Stamp StampOf(const Update& update) const {
    const auto index = static_cast<size_t>(&update - updates.data());
    return index < stamps.size() ? stamps[index] : Stamp();
  }
  // Null for the source's own application.
  const pb::Origin* OriginOf(const Update& update) const {
    return StampOf(update).origin == 0 ? nullptr : &origins[StampOf(update).origin - 1];
  }
  // The number for a stamp.
  uint32_t OriginFor(const pb::Origin& origin);
  void StampLast(Stamp stamp);
  size_t ByteSize() const;
  bool full() const { return updates.size() >= kFullBatchUpdates || ByteSize() >= kFullBatchBytes; }

 private:
  void AppendTransactions(const Batch& next, std::span<const Pick> picks);
};

// Gives the commit time of a batch's updates, asked for in rising order.
class CommitTimes {
 public:
  explicit CommitTimes(const Batch& batch) : transactions_(batch.transactions) {}

  int64_t Of(size_t update) {
    while (!transactions_.empty() && update >= first_update_ + transactions_.front().size) {
      first_update_ += transactions_.front().size;
      transactions_ = transactions_.subspan(1);
    }
    return transactions_.empty() ? 0 : transactions_.front().commit_time;
  }

 private:
  std::span<const Transaction> transactions_;
  size_t first_update_ = 0;
};

}  // namespace dbe

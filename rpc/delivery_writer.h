// Packs frames, or their updates as plain rows, into messages that stay under gRPC's default limit.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <optional>

#include "audit/batch.h"
#include "rpc/checkpointer.h"

namespace dbe {

class DeliveryWriter {
 public:
  explicit DeliveryWriter(pb::Format format) : format_(format) {}

  void AddStart(pb::Start start);
  // Does nothing for a layout that has been sent.
  void AddLayout(const Layout& layout);
  Status AddFrame(const Frame& frame, const LayoutMap& layouts, const Cut& cut);
  void AddCheckpoint(Location location, bool caught_up);
  // Ends the message being filled, even an empty one.
  void Flush(bool caught_up = false);

  bool has_unflushed() const { return unflushed_; }
  bool has_message() const { return !ready_.empty(); }
  // Its rows are serialized already, so updates() does not show them.
  pb::Delivery TakeMessage();

 private:
  void AddCheckpoint(const Cut::Checkpoint& checkpoint);
  void AddStored(const Frame& frame, const Cut& cut);
  Status AddRows(const Frame& frame, const LayoutMap& layouts, const Cut& cut);
  void AddRow(const Batch& batch, const Update& update, int64_t commit_time);
  uint32_t AddPieces(std::string_view bytes, uint32_t number);
  void Grow(size_t bytes);

  const pb::Format format_;
  absl::flat_hash_set<uint32_t> sent_layouts_;
  Location location_;
  pb::Delivery current_;
  size_t current_bytes_ = 0;  // An estimate that errs upwards.
  uint32_t current_rows_ = 0;
  bool unflushed_ = false;
  std::deque<pb::Delivery> ready_;
};

}  // namespace dbe

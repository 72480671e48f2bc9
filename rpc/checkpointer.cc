#include "rpc/checkpointer.h"

#include <algorithm>

namespace dbe {
namespace {

uint64_t GrantOne(const CheckpointConfig::Threshold& threshold, bool given, uint64_t wanted) {
  return given ? std::clamp(wanted, threshold.min, threshold.max) : threshold.standard;
}

bool GrantOne(const CheckpointConfig::Switch& setting, bool given, bool wanted) {
  return given && !setting.locked ? wanted : setting.standard;
}

bool Reached(uint64_t amount, uint64_t threshold) { return threshold != 0 && amount >= threshold; }

}  // namespace

pb::CheckpointPolicy Grant(const CheckpointConfig& config, const pb::CheckpointPolicy& wanted) {
  pb::CheckpointPolicy granted;
  granted.set_audit_blocks(GrantOne(config.audit_blocks, wanted.has_audit_blocks(), wanted.audit_blocks()));
  granted.set_updates(GrantOne(config.updates, wanted.has_updates(), wanted.updates()));
  granted.set_transactions(GrantOne(config.transactions, wanted.has_transactions(), wanted.transactions()));
  granted.set_seconds(GrantOne(config.seconds, wanted.has_seconds(), wanted.seconds()));
  granted.set_every_quiet_point(
      GrantOne(config.every_quiet_point, wanted.has_every_quiet_point(), wanted.every_quiet_point()));
  granted.set_long_transactions(
      GrantOne(config.long_transactions, wanted.has_long_transactions(), wanted.long_transactions()));
  return granted;
}

Checkpointer::Checkpointer(pb::CheckpointPolicy policy, Location from, Limit limit)
    : policy_(std::move(policy)),
      limit_(limit),
      position_(from),
      finished_(limit.until && from >= *limit.until),
      last_checkpoint_(from) {}

bool Checkpointer::ThresholdMet(absl::Time now) const {
  return Reached(updates_, policy_.updates()) || Reached(transactions_, policy_.transactions()) ||
         Reached(position_.NextBlock() - last_checkpoint_.NextBlock(), policy_.audit_blocks()) ||
         Reached(std::max<int64_t>(absl::ToInt64Seconds(now - working_since_.value_or(now)), 0), policy_.seconds());
}

void Checkpointer::TakeCheckpoint() {
  gave_checkpoint_ = true;
  last_checkpoint_ = position_;
  updates_ = transactions_ = 0;
  working_since_.reset();
}

void Checkpointer::Mark(uint32_t after) {
  cut_.checkpoints.push_back({after, position_, inside_});
  TakeCheckpoint();
}

void Checkpointer::PassUpdates(uint32_t stop) {
  if (stop <= cut_.stop) return;
  updates_ += stop - cut_.stop;
  cut_.stop = stop;
  inside_ = true;
}

void Checkpointer::SplitLongTransaction(LocationWalker& walker, uint32_t stop) {
  while (policy_.updates() != 0 && stop > cut_.stop && updates_ + (stop - cut_.stop) > policy_.updates()) {
    PassUpdates(cut_.stop + static_cast<uint32_t>(policy_.updates() - updates_));
    position_ = walker.After(cut_.stop - 1);
    Mark(cut_.stop);
  }
}

void Checkpointer::AtQuietPoint(absl::Time now) {
  const bool ends_transaction = std::exchange(inside_, false);
  transactions_ += ends_transaction ? 1 : 0;
  if (limit_.until && position_ >= *limit_.until) return Finish();
  if ((ends_transaction && policy_.every_quiet_point()) || ThresholdMet(now)) Mark(cut_.stop);
}

void Checkpointer::Finish() {
  finished_ = true;
  if (updates_ > 0 || position_ != last_checkpoint_) Mark(cut_.stop);
}

const Cut& Checkpointer::Plan(const Frame& frame, absl::Time now) {
  const pb::FrameHeader& header = frame.header;
  cut_.checkpoints.clear();
  cut_.skip = cut_.stop = frame.CountBefore(position_);
  // A start such as 3:0:0 stands for the beginning of that file.
  if (position_ < frame.begin()) position_ = last_checkpoint_ = frame.begin();
  if (!working_since_) working_since_ = now;
  LocationWalker walker(header);
  uint32_t end = 0;
  uint64_t commit_time = 0;
  const int count = header.transaction_sizes_size();
  for (int i = 0; i < count && !finished_; ++i) {
    const uint32_t begin = std::exchange(end, end + header.transaction_sizes(i));
    commit_time += header.commit_time_steps(i);
    if (end < cut_.skip || (end == cut_.skip && !inside_ && begin < end)) continue;
    if (begin >= cut_.skip && begin < end && !inside_ && !(i == 0 && header.continues())) {
      const bool past_location = limit_.until && walker.At(begin) >= *limit_.until;
      if (past_location) position_ = std::max(position_, *limit_.until);
      if (past_location || static_cast<int64_t>(commit_time) > limit_.until_time.value_or(INT64_MAX)) {
        Finish();
        break;
      }
    }
    const bool last = i + 1 == count;
    if (policy_.long_transactions() && (inside_ || (last && header.open()) || end - begin > policy_.updates())) {
      SplitLongTransaction(walker, end);
    }
    PassUpdates(end);
    if (last) break;
    if (begin < end) position_ = std::max(position_, walker.After(end - 1));
    AtQuietPoint(now);
  }
  if (!finished_) {
    position_ = frame.end();
    if (!header.open()) {
      AtQuietPoint(now);
    } else if (policy_.long_transactions() && inside_ && updates_ > 0 && ThresholdMet(now)) {
      Mark(cut_.stop);
    }
  }
  cut_.reached = position_;
  return cut_;
}

}  // namespace dbe

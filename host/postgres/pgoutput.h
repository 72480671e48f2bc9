// Turns the messages of pgoutput, protocol version 1, into a journal's transactions.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "host/journal.h"
#include "host/postgres/wire.h"

namespace dbe {

// A table as the log describes it at some point.
struct LoggedRelation {
  struct Attribute {
    std::string name;
    uint32_t type = 0;
    int32_t modifier = 0;
  };

  uint32_t oid = 0;
  bool full_identity = false;
  std::vector<Attribute> attributes;
};

class PgoutputDecoder {
 public:
  // Gives the layout for a relation's updates, which has the same columns in some order; null drops them. It is
  // called inside the transaction of the relation's first update after each description of it.
  using Resolve = std::function<StatusOr<LayoutPtr>(const LoggedRelation&)>;

  PgoutputDecoder(Journal& journal, Resolve resolve, Lsn position)
      : journal_(journal), resolve_(std::move(resolve)), position_(position) {}

  Status Take(std::string_view message);

  // Every transaction whose commit record starts before this has been taken; any that is sent again is dropped.
  Lsn position() const { return position_; }
  void AdvanceTo(Lsn lsn) { position_ = std::max(position_, std::min(lsn, limit_)); }
  // Drops the transactions that commit at or after `lsn`.
  void SetLimit(Lsn lsn) { limit_ = lsn; }
  bool inside_transaction() const { return state_ != State::kBetween; }

  // A commit that the log must still have for the audit to go on in it.
  struct Witness {
    Lsn end = 0;       // 0 if there is none.
    std::string time;  // As pgoutput sends it.
  };

  // With the last commit taken as its witness.
  std::string CaptureState() const { return CaptureState(position_, last_commit_); }
  static std::string CaptureState(Lsn lsn, const Witness& witness);
  static Lsn LsnOf(std::string_view capture_state);
  static Witness WitnessOf(std::string_view capture_state);

 private:
  enum class State { kBetween, kTaking, kDropping };

  struct Relation {
    LoggedRelation logged;
    bool resolved = false;
    LayoutPtr layout;
    std::vector<uint32_t> columns;  // The layout's index for each attribute.
  };

  Status Begin(WireReader& in);
  Status Commit(WireReader& in);
  void Describe(WireReader& in);
  StatusOr<const Relation*> Resolved(uint32_t oid);
  Status Change(UpdateType type, WireReader& in);
  static bool ReadImage(const Relation& relation, bool may_repeat, WireReader& in, Images& images);
  Status Truncate(WireReader& in);
  void TakeMark(WireReader& in);
  void StampLast(std::string_view stamp);
  void NameWriter(std::string_view name);

  Journal& journal_;
  const Resolve resolve_;
  Lsn position_;
  Lsn limit_ = UINT64_MAX;
  Witness last_commit_;
  std::deque<pb::Origin> origins_;  // Of the open transaction.
  uint32_t stamped_oid_ = 0;
  std::string stamps_;  // For its creates, from `next_stamp_` on.
  size_t next_stamp_ = 0;
  State state_ = State::kBetween;
  absl::flat_hash_map<uint32_t, Relation> relations_;
};

}  // namespace dbe

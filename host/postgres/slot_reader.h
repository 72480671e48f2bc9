// Moves a replication slot's transactions into a decoder.
//
// Streaming has the least delay, but the server sends each message by itself. A backlog is read about three times
// faster as a COPY of pg_logical_slot_peek_binary_changes, a bounded stretch of the log at a time.
// Either way the server is told of progress only after the journal has made it durable.
#pragma once

#include <optional>

#include "host/engine.h"
#include "host/postgres/pgoutput.h"
#include "sql/postgres.h"

namespace dbe {

std::string LsnText(Lsn lsn);
Lsn ParseLsn(const std::string& text);

class SlotReader {
 public:
  // `queries` is not used while the decoder runs, so resolving a relation may use it.
  SlotReader(std::string url, std::string slot, const postgres::Connection& queries, const CaptureContext& context,
             PgoutputDecoder& decoder)
      : url_(std::move(url)),
        slot_(std::move(slot)),
        queries_(queries),
        context_(context),
        decoder_(decoder),
        noted_(StoredPosition(context.journal).value_or(0)) {}

  // How far an earlier run may have moved the slot.
  static StatusOr<Lsn> StoredPosition(const Journal& journal);

  // False if the server's log has another history than the audit, as after a restore that kept the slot.
  StatusOr<bool> LogHasLastCommit() const;

  // Takes effect between transactions.
  void UseBinary(bool binary);
  bool binary() const { return binary_; }
  // For a long pause, which the server would take for a dead client. Relations are described anew afterwards.
  void LeaveStream() { stream_.reset(); }

  // Takes some of what there is, and commits.
  Status Step(absl::Duration patience);
  // Takes the transactions that commit before `lsn` and no others, and commits. The log must be flushed that far.
  Status ReadExactlyTo(Lsn lsn);

 private:
  StatusOr<Lsn> FlushedLsn() const;
  StatusOr<Lsn> Confirmable(bool all);
  Status WhenSlotIsFree(absl::FunctionRef<Status()> work) const;
  StatusOr<postgres::Connection> OpenPeeker() const;
  std::string PeekStatement(const std::string& slot, Lsn up_to) const;
  StatusOr<postgres::Connection> StartPeekAhead(Lsn from, Lsn up_to) const;
  Status FinishPeek(const postgres::Connection& peeker, Lsn up_to);
  Status AdvanceSlot();
  Status PeekTowards(Lsn goal);
  Status StreamExactlyTo(Lsn lsn);
  Status StartStream();
  Status Drain(absl::Duration patience);
  Status TakeStreamed(std::string_view message);
  Status SendFeedback(bool all);

  const std::string url_;
  const std::string slot_;
  const postgres::Connection& queries_;
  const CaptureContext& context_;
  PgoutputDecoder& decoder_;
  bool binary_ = false;
  std::optional<postgres::Connection> stream_;
  std::optional<postgres::Connection> peeker_;
  Lsn noted_;  // The note never goes back, since the slot may be that far.
  bool reply_requested_ = false;
  absl::Time last_lag_check_;
  absl::Time last_feedback_;
  absl::Time last_note_;
};

}  // namespace dbe

#include "host/postgres/slot_reader.h"

#include <absl/strings/escaping.h>
#include <absl/time/clock.h>

#include <numeric>

#include "host/postgres/copy_rows.h"
#include "platform/system.h"

namespace dbe {
namespace {

// Each peek first reads the log again from the slot's restart point, so it pays only for a real backlog.
constexpr Lsn kPeekFromBytes = 4 << 20;
constexpr Lsn kLeaveStreamBytes = 32 << 20;
// The server gathers a peek's whole result before it sends any, in a temporary file if need be.
constexpr Lsn kPeekBytes = 256 << 20;
constexpr absl::Duration kLagCheckInterval = absl::Milliseconds(500);
constexpr absl::Duration kFeedbackInterval = absl::Seconds(1);
constexpr absl::Duration kNoteInterval = absl::Seconds(5);
constexpr absl::Duration kLongestGroupCommit = absl::Milliseconds(10);
constexpr absl::Duration kSlotPatience = absl::Seconds(5);

// Log that holds nothing for us moves the slot but not the audit. This note tells that from a gap.
constexpr char kConfirmedNote[] = "confirmed";

// A slot that is past the commit has seen it. A commit message ends with its time, from byte 19 on.
constexpr char kCommitIsMissing[] = R"(
  SELECT FROM pg_replication_slots WHERE slot_name = $1 AND CASE WHEN confirmed_flush_lsn < $2::pg_lsn THEN NOT EXISTS (
    SELECT FROM pg_logical_slot_peek_binary_changes($1, $2::pg_lsn, NULL, 'proto_version', '1', 'publication_names', $1::text, 'messages', 'true')
    WHERE lsn = $2::pg_lsn AND substring(data FROM 19) = decode($3, 'hex')) END)";

// Two slots stay free, for a snapshot and for whoever else needs one.
constexpr char kCopySlotIfSpare[] = R"(
  SELECT (pg_copy_logical_replication_slot($1, 'dbenterprise_ahead_' || pg_backend_pid(), true)).slot_name
  WHERE (SELECT count(*) FROM pg_replication_slots) + 3 <= current_setting('max_replication_slots')::int)";

}  // namespace

std::string LsnText(Lsn lsn) { return fmt::format("{:X}/{:X}", lsn >> 32, lsn & UINT32_MAX); }

Lsn ParseLsn(const std::string& text) {
  const size_t slash = text.find('/');
  return slash == std::string::npos
             ? 0
             : std::stoull(text, nullptr, 16) << 32 | std::stoull(text.substr(slash + 1), nullptr, 16);
}

StatusOr<Lsn> SlotReader::StoredPosition(const Journal& journal) {
  DBE_ASSIGN(const std::string note, journal.catalog().Note(kConfirmedNote));
  // The note holds only beside the audit that it was written after, not beside an older copy of it.
  const size_t space = note.find(' ');
  const Lsn audited = PgoutputDecoder::LsnOf(journal.capture_state());
  return space != std::string::npos && ParseLsn(note.substr(0, space)) == audited ? ParseLsn(note.substr(space + 1))
                                                                                  : audited;
}

StatusOr<Lsn> SlotReader::Confirmable(bool all) {
  const Lsn audited = PgoutputDecoder::LsnOf(context_.journal.capture_state());
  if (all && decoder_.position() > std::max(audited, noted_)) {
    DBE_TRY(context_.journal.catalog().SetNote(kConfirmedNote, LsnText(audited) + " " + LsnText(decoder_.position())));
    noted_ = decoder_.position();
  }
  return std::max(audited, std::min(noted_, decoder_.position()));
}

void SlotReader::UseBinary(bool binary) {
  if (std::exchange(binary_, binary) != binary) stream_.reset();
}

StatusOr<Lsn> SlotReader::FlushedLsn() const {
  DBE_ASSIGN(const postgres::Row row, queries_.QueryRow("SELECT pg_current_wal_flush_lsn()"));
  return ParseLsn(row[0]);
}

// The server takes a moment to notice that the slot's last user, perhaps we ourselves, has gone.
Status SlotReader::WhenSlotIsFree(absl::FunctionRef<Status()> work) const {
  const absl::Time deadline = absl::Now() + kSlotPatience;
  while (true) {
    const Status status = work();
    if (!absl::IsAborted(status)) return status;
    if (absl::Now() > deadline || !SleepUnlessStopped(context_.stop, absl::Milliseconds(5)))
      return Unavailable("{}", Message(status));
  }
}

StatusOr<bool> SlotReader::LogHasLastCommit() const {
  const PgoutputDecoder::Witness witness = PgoutputDecoder::WitnessOf(context_.journal.capture_state());
  if (witness.end == 0) return true;
  StatusOr<std::vector<postgres::Row>> missing;
  DBE_TRY(WhenSlotIsFree([&] {
    missing = queries_.Query(kCommitIsMissing, {slot_, LsnText(witness.end), absl::BytesToHexString(witness.time)});
    return missing.status();
  }));
  return missing->empty();
}

StatusOr<postgres::Connection> SlotReader::OpenPeeker() const {
  DBE_ASSIGN(postgres::Connection peeker, postgres::Connection::Open(url_));
  DBE_TRY(peeker.Run("SET work_mem = '16MB'"));
  // If we are killed, the server should not hold the slot for a result that nobody awaits. Not every system can check.
  peeker.Run("SET client_connection_check_interval = '500ms'").IgnoreError();
  return peeker;
}

std::string SlotReader::PeekStatement(const std::string& slot, Lsn up_to) const {
  return fmt::format(
      "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('{}', '{}', NULL, 'proto_version', '1', "
      "'publication_names', '{}', 'binary', '{}', 'messages', 'true')) TO STDOUT (FORMAT binary)",
      slot, LsnText(up_to), slot_, binary_);
}

// The server decodes a slot on one core, so a temporary copy of ours lets it decode a later stretch on another.
StatusOr<postgres::Connection> SlotReader::StartPeekAhead(Lsn from, Lsn up_to) const {
  DBE_ASSIGN(postgres::Connection peeker, OpenPeeker());
  DBE_ASSIGN(const postgres::Row copy, peeker.QueryRow(kCopySlotIfSpare, {slot_}));
  DBE_TRY(peeker.StartCopyOut(fmt::format("SELECT pg_replication_slot_advance('{}', '{}'); {}", copy[0], LsnText(from),
                                          PeekStatement(copy[0], up_to))));
  return peeker;
}

Status SlotReader::FinishPeek(const postgres::Connection& peeker, Lsn up_to) {
  decoder_.SetLimit(up_to);
  BinaryCopyRows rows;
  const Status status = peeker.FinishCopyOut([&](std::string_view message) -> Status {
    if (context_.stop.stop_requested()) return absl::CancelledError("stopping");
    std::optional<WireReader> row = rows.Row(message);
    return row ? decoder_.Take(row->Bytes(row->Read<uint32_t>())) : Ok();
  });
  if (absl::IsAborted(status)) return Unavailable("{}", Message(status));
  DBE_TRY(status);
  decoder_.SetLimit(UINT64_MAX);
  decoder_.AdvanceTo(up_to);
  return context_.journal.Commit();
}

Status SlotReader::AdvanceSlot() {
  DBE_ASSIGN(const Lsn confirmed, Confirmable(/*all=*/true));
  return WhenSlotIsFree([&] {
    return peeker_->Run(
        "SELECT pg_replication_slot_advance(slot_name, greatest($2, confirmed_flush_lsn)) "
        "FROM pg_replication_slots WHERE slot_name = $1",
        {slot_, LsnText(confirmed)});
  });
}

Status SlotReader::PeekTowards(Lsn goal) {
  stream_.reset();
  if (!peeker_) {
    DBE_ASSIGN(peeker_, OpenPeeker());
  }
  DBE_TRY(AdvanceSlot());
  const Lsn from = decoder_.position();
  const Lsn second_end = std::min(goal, from + 2 * kPeekBytes);
  const Lsn middle = std::midpoint(from, second_end);
  const StatusOr<postgres::Connection> ahead =
      middle - from >= kPeekFromBytes ? StartPeekAhead(middle, second_end) : absl::CancelledError();
  const Lsn first_end = ahead.ok() ? middle : std::min(goal, from + kPeekBytes);
  DBE_TRY(peeker_->StartCopyOut(PeekStatement(slot_, first_end)));
  Status status = FinishPeek(*peeker_, first_end);
  if (status.ok() && ahead.ok()) status = FinishPeek(*ahead, second_end);
  return Message(status).contains("temp_file_limit") ? StreamExactlyTo(second_end) : status;
}

// A stream needs no temporary file for its result.
Status SlotReader::StreamExactlyTo(Lsn lsn) {
  decoder_.SetLimit(lsn);
  DBE_TRY(StartStream());
  while (decoder_.position() < lsn) DBE_TRY(Drain(kLagCheckInterval));
  decoder_.SetLimit(UINT64_MAX);
  stream_.reset();
  return Ok();
}

Status SlotReader::ReadExactlyTo(Lsn lsn) {
  while (decoder_.position() < lsn) DBE_TRY(PeekTowards(lsn));
  return Ok();
}

Status SlotReader::StartStream() {
  // A stream would slowly read again all that was peeked. The first advance moves the slot's restart point one step,
  // and the second as far as it can go.
  for (int pass = 0; peeker_ && pass < 2; ++pass) DBE_TRY(AdvanceSlot());
  peeker_.reset();
  DBE_ASSIGN(postgres::Connection stream, postgres::Connection::Open(url_, postgres::Connection::Mode::kReplication));
  DBE_TRY(WhenSlotIsFree([&] {
    return stream.Run(
        fmt::format("START_REPLICATION SLOT {0} LOGICAL {1} (proto_version '1', publication_names '{0}', binary '{2}', "
                    "messages 'true')",
                    slot_, LsnText(decoder_.position()), binary_));
  }));
  stream_ = std::move(stream);
  return SendFeedback(/*all=*/true);
}

Status SlotReader::SendFeedback(bool all) {
  DBE_ASSIGN(const Lsn confirmed, Confirmable(all));
  last_feedback_ = absl::Now();
  if (all) last_note_ = last_feedback_;
  reply_requested_ = false;
  // Received, flushed and applied; then a clock, and whether we want a reply, both left at zero.
  std::string message = "r";
  for (const Lsn lsn : {decoder_.position(), confirmed, confirmed, Lsn{0}}) {
    for (int shift = 56; shift >= 0; shift -= 8) message += static_cast<char>(lsn >> shift);
  }
  return stream_->Send(message + '\0');
}

Status SlotReader::TakeStreamed(std::string_view message) {
  WireReader in(message);
  const auto kind = in.Read<char>();
  const auto lsn = in.Read<Lsn>();
  if (kind == 'w') {
    in.Bytes(sizeof(Lsn) + sizeof(int64_t));  // The end of the log, and a clock.
    return decoder_.Take(in.rest());
  }
  in.Read<int64_t>();
  reply_requested_ |= in.Read<uint8_t>() != 0;
  // A keepalive tells how far the server has decoded.
  if (kind == 'k' && in.sound() && !decoder_.inside_transaction()) decoder_.AdvanceTo(lsn);
  return Ok();
}

Status SlotReader::Drain(absl::Duration patience) {
  std::optional<absl::Time> first_message;
  bool waited = false;
  while (true) {
    if (context_.stop.stop_requested()) return absl::CancelledError("stopping");
    DBE_ASSIGN(const bool received, stream_->Receive([&](std::string_view message) { return TakeStreamed(message); }));
    if (decoder_.inside_transaction()) {
      if (reply_requested_ || (!received && absl::Now() - last_feedback_ >= kFeedbackInterval))
        DBE_TRY(SendFeedback(/*all=*/false));
      if (!received) context_.waker.Wait(kFeedbackInterval, stream_->socket());
    } else if (received) {
      const absl::Time now = absl::Now();
      if (!first_message) first_message = now;
      if (now - *first_message >= kLongestGroupCommit) break;
    } else if (first_message || std::exchange(waited, true) || !context_.waker.Wait(patience, stream_->socket())) {
      break;
    }
  }
  DBE_TRY(context_.journal.Commit());
  const absl::Time now = absl::Now();
  if (!reply_requested_ && now - last_feedback_ < kFeedbackInterval) return Ok();
  // A server that is shutting down waits until we confirm all.
  return SendFeedback(reply_requested_ || now - last_note_ >= kNoteInterval);
}

Status SlotReader::Step(absl::Duration patience) {
  if (!stream_ || absl::Now() - last_lag_check_ >= kLagCheckInterval) {
    last_lag_check_ = absl::Now();
    DBE_ASSIGN(const Lsn flushed, FlushedLsn());
    const Lsn position = decoder_.position();
    if (flushed > position + (stream_ ? kLeaveStreamBytes : kPeekFromBytes)) return PeekTowards(flushed);
  }
  if (!stream_) DBE_TRY(StartStream());
  return Drain(std::min(patience, kLagCheckInterval));
}

}  // namespace dbe

#include "rpc/delivery_writer.h"

#include "audit/frame_codec.h"
#include "audit/value_text.h"
#include "rpc/wire_fields.h"

namespace dbe {
namespace {

// A message is ended once it passes the first size, and nothing added to it at once is much over the second.
constexpr size_t kFullMessageBytes = 256 << 10;
constexpr size_t kPieceBytes = 1 << 20;
constexpr size_t kSmallestPiecedValue = 256;
constexpr size_t kItemOverheadBytes = 48;
constexpr int kMapKeyField = 1;
constexpr int kMapValueField = 2;

void WriteValue(const Cell& cell, std::string& text, WireFields& value) {
  if (cell.tag == Tag::kNull) {
    value.Unsigned(pb::Value::kNullFieldNumber, 1);
  } else if (cell.tag == Tag::kBoolean) {
    value.Unsigned(pb::Value::kBooleanFieldNumber, cell.word != 0 ? 1 : 0);
  } else if (cell.tag == Tag::kInteger) {
    value.Signed(pb::Value::kIntegerFieldNumber, cell.word);
  } else if (IsFloat(cell.tag)) {
    value.Double(pb::Value::kRealFieldNumber, cell.real());
  } else if (cell.tag == Tag::kText || cell.tag == Tag::kBytes) {
    const bool is_text = cell.tag == Tag::kText && IsUtf8(cell.bytes);
    value.Bytes(is_text ? pb::Value::kTextFieldNumber : pb::Value::kBinaryFieldNumber, cell.bytes);
  } else {
    text.clear();
    AppendText(cell, text);
    value.Bytes(cell.tag <= Tag::kTimestampTz ? pb::Value::kTimeFieldNumber : pb::Value::kDecimalFieldNumber, text);
  }
}

}  // namespace

void DeliveryWriter::Grow(size_t bytes) {
  unflushed_ = true;
  current_bytes_ += bytes;
}

void DeliveryWriter::Flush(bool caught_up) {
  location_.To(current_.mutable_location());
  current_.set_caught_up(caught_up);
  ready_.push_back(std::move(current_));
  current_ = pb::Delivery();
  current_bytes_ = 0;
  current_rows_ = 0;
  unflushed_ = false;
}

pb::Delivery DeliveryWriter::TakeMessage() {
  pb::Delivery message = std::move(ready_.front());
  ready_.pop_front();
  return message;
}

void DeliveryWriter::AddStart(pb::Start start) {
  location_ = Location::From(start.position().location());
  *current_.mutable_start() = std::move(start);
  Grow(kItemOverheadBytes);
}

void DeliveryWriter::AddLayout(const Layout& layout) {
  if (!sent_layouts_.insert(layout.id()).second) return;
  *current_.add_layouts() = layout;
  Grow(layout.ByteSizeLong());
  if (current_bytes_ >= kFullMessageBytes) Flush();
}

void DeliveryWriter::AddCheckpoint(const Cut::Checkpoint& checkpoint) {
  pb::Checkpoint& added = *current_.add_checkpoints();
  added.set_after_updates(checkpoint.after);
  checkpoint.location.To(added.mutable_location());
  added.set_inside_transaction(checkpoint.inside_transaction);
  Grow(kItemOverheadBytes);
}

void DeliveryWriter::AddCheckpoint(Location location, bool caught_up) {
  AddCheckpoint({current_.update_count() + current_rows_, location});
  current_.mutable_checkpoints()->rbegin()->set_caught_up(caught_up);
}

Status DeliveryWriter::AddFrame(const Frame& frame, const LayoutMap& layouts, const Cut& cut) {
  for (const uint32_t id : frame.header.layout_ids()) {
    const auto layout = layouts.find(id);
    if (layout == layouts.end()) return DataLoss("layout {}, used at {}, is missing", id, frame.begin());
    AddLayout(*layout->second);
  }
  if (format_ == pb::FORMAT_FRAMES) {
    AddStored(frame, cut);
  } else {
    DBE_TRY(AddRows(frame, layouts, cut));
  }
  location_ = cut.reached;
  Grow(0);
  if (current_bytes_ >= kFullMessageBytes) Flush();
  return Ok();
}

void DeliveryWriter::AddStored(const Frame& frame, const Cut& cut) {
  std::string_view bytes = frame.bytes;
  if (!current_.frames().empty() && (cut.skip > 0 || bytes.size() > kPieceBytes)) Flush();
  for (; bytes.size() > kPieceBytes; bytes.remove_prefix(kPieceBytes)) {
    current_.set_frames(bytes.data(), kPieceBytes);
    current_.set_frames_incomplete(true);
    Flush();
  }
  if (cut.skip > 0) current_.set_skip(cut.skip);
  for (Cut::Checkpoint checkpoint : cut.checkpoints) {
    checkpoint.after += current_.update_count() - cut.skip;
    AddCheckpoint(checkpoint);
  }
  current_.mutable_frames()->append(bytes);
  current_.set_update_count(current_.update_count() + cut.stop - cut.skip);
  Grow(bytes.size());
}

Status DeliveryWriter::AddRows(const Frame& frame, const LayoutMap& layouts, const Cut& cut) {
  Batch batch;
  DBE_TRY(DecodeFrame(frame, layouts, batch));
  CommitTimes times(batch);
  auto checkpoint = cut.checkpoints.begin();
  for (uint32_t i = cut.skip;; ++i) {
    for (; checkpoint != cut.checkpoints.end() && checkpoint->after == i; ++checkpoint) {
      AddCheckpoint({current_rows_, checkpoint->location, checkpoint->inside_transaction});
    }
    if (i == cut.stop) return Ok();
    location_ = batch.LocationOf(batch.updates[i]);
    if (current_bytes_ >= kFullMessageBytes) Flush();
    AddRow(batch, batch.updates[i], times.Of(i));
  }
}

uint32_t DeliveryWriter::AddPieces(std::string_view bytes, uint32_t number) {
  // Numbers start again with each update, so pieces never share a message with an earlier one.
  if (current_rows_ > 0) Flush();
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    pb::Piece& piece = *current_.add_pieces();
    piece.set_number(number);
    piece.set_data(std::string(bytes.substr(at, kPieceBytes)));
    Grow(piece.data().size() + kItemOverheadBytes);
    if (current_bytes_ >= kFullMessageBytes) Flush();
  }
  return number;
}

void DeliveryWriter::AddRow(const Batch& batch, const Update& update, int64_t commit_time) {
  const Images& images = batch.images[update.images];
  size_t value_bytes = 0;
  for (uint32_t image = 0; image < ImageCount(update.type); ++image) {
    for (const Column& column : images.columns) value_bytes += column.At(update.row + image).bytes.size();
  }
  thread_local WireFields row;
  WireFields entry;
  WireFields value;
  std::string text;
  uint32_t pieces = 0;
  const auto write_image = [&](int field, uint32_t at) {
    for (int column = 0; column < images.layout->columns_size(); ++column) {
      const Cell cell = images.columns[column].At(at);
      if (cell.tag == Tag::kNotSent) continue;
      value.Clear();
      if (value_bytes <= kPieceBytes || cell.bytes.size() < kSmallestPiecedValue) {
        WriteValue(cell, text, value);
      } else {
        const bool is_text = cell.tag != Tag::kBytes && IsUtf8(cell.bytes);
        value.Unsigned(is_text ? pb::Value::kTextPiecesFieldNumber : pb::Value::kBinaryPiecesFieldNumber,
                       AddPieces(cell.bytes, ++pieces));
      }
      entry.Clear();
      entry.Bytes(kMapKeyField, images.layout->columns(column).name());
      entry.Bytes(kMapValueField, value.bytes());
      row.Bytes(field, entry.bytes());
    }
  };
  row.Clear();
  row.Unsigned(pb::Update::kTypeFieldNumber, static_cast<uint64_t>(update.type));
  row.Bytes(pb::Update::kDatasetFieldNumber, images.layout->dataset());
  row.Unsigned(pb::Update::kLayoutIdFieldNumber, images.layout->id());
  pb::Location location;
  batch.LocationOf(update).To(&location);
  row.Bytes(pb::Update::kLocationFieldNumber, location.SerializeAsString());
  if (HasBefore(update.type)) write_image(pb::Update::kBeforeFieldNumber, update.before_row());
  if (HasAfter(update.type)) write_image(pb::Update::kAfterFieldNumber, update.after_row());
  row.Unsigned(pb::Update::kCommitTimeFieldNumber, commit_time);
  if (const pb::Origin* origin = batch.OriginOf(update)) {
    row.Bytes(pb::Update::kOriginFieldNumber, origin->SerializeAsString());
    row.Unsigned(pb::Update::kVersionFieldNumber, batch.StampOf(update).version);
  }
  // An unknown field is sent as it is, and the receiver knows it.
  *pb::Delivery::GetReflection()->MutableUnknownFields(&current_)->AddLengthDelimited(
      pb::Delivery::kUpdatesFieldNumber) = row.bytes();
  ++current_rows_;
  Grow(row.bytes().size() + kItemOverheadBytes);
}

}  // namespace dbe

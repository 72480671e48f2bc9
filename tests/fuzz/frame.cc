// The input is a header's size as one byte, the header and the body. It gets good checksums, as a hostile peer would
// give it.
#include "audit/frame_codec.h"
#include "audit/record.h"
#include "rpc/delivery_writer.h"
#include "tests/fuzz/fuzz.h"

void dbe::Fuzz(const std::string& input) {
  Frame frame;
  frame.Parse(input).IgnoreError();
  pb::FrameHeader header;
  const size_t header_size = input.empty() ? 0 : static_cast<uint8_t>(input[0]);
  if (input.size() <= header_size || !header.ParseFromString(input.substr(1, header_size))) return;
  if (header.plain_body_size() > 1 << 24) return;  // Allowed, and only slow.
  std::string bytes;
  AppendRecord(header, input.substr(1 + header_size), bytes);
  if (!frame.Parse(bytes).ok()) return;

  Layout narrow = EveryType();
  narrow.set_id(2);
  narrow.mutable_columns()->DeleteSubrange(2, narrow.columns_size() - 2);
  const LayoutMap layouts = ById({Share(EveryType()), Share(narrow)});
  pb::CheckpointPolicy policy;
  policy.set_updates(2);
  policy.set_long_transactions(true);
  Checkpointer checkpointer(policy, frame.begin(), {});
  DeliveryWriter(pb::FORMAT_ROWS).AddFrame(frame, layouts, checkpointer.Plan(frame, absl::UnixEpoch())).IgnoreError();

  Batch batch;
  if (!DecodeFrame(frame, layouts, batch).ok()) return;
  const std::string printed = Printed(batch);
  OwnedFrame again;
  DBE_CHECK(EncodeFrame(batch, again).ok() && DecodeFrame(again.frame, layouts, batch).ok(), "{}", printed);
  DBE_CHECK(batch.begin == batch.end || Printed(batch) == printed, "{}", printed);
}

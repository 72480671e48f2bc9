// Small frames of one table, for tests below the level of programs.
#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <vector>

#include "audit/frame_codec.h"
#include "cache/trail_reader.h"

namespace dbe {

MATCHER(IsOk, "") { return arg.ok(); }
MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << arg.ToString();
  return arg.code() == code && Message(arg).contains(text);
}

inline LayoutPtr NumbersLayout() {
  Layout layout = NewLayout("sqlite", "", "numbers");
  layout.set_id(1);
  pb::Column& column = *layout.add_columns();
  column.set_name("n");
  column.set_type(pb::COLUMN_TYPE_INT64);
  return Share(layout);
}

// The block after `begin`, holding one transaction, or a part of one, that creates `values`.
inline Batch Block(Location begin, const std::vector<int64_t>& values, bool open = false, bool continues = false) {
  Batch batch = {.begin = begin, .continues = continues, .open = open};
  Images& images = batch.images[batch.ImagesFor(NumbersLayout())];
  for (const int64_t value : values) {
    batch.updates.push_back({begin.NextBlock(), images.rows, 0, images.rows, UpdateType::kCreate});
    images.columns[0].AddWord(Tag::kInteger, value);
    ++images.rows;
  }
  batch.transactions.push_back({images.rows, 1000});
  batch.end = {begin.afn, begin.NextBlock(), images.rows};
  return batch;
}

inline std::unique_ptr<OwnedFrame> Encoded(const Batch& batch) {
  auto encoded = std::make_unique<OwnedFrame>();
  EXPECT_THAT(EncodeFrame(batch, *encoded), IsOk());
  return encoded;
}

inline StatusOr<std::vector<int64_t>> ReadNumbers(TrailReader& reader) {
  std::vector<int64_t> values;
  Batch batch;
  while (true) {
    const Location from = reader.position();
    DBE_ASSIGN(const Frame* frame, reader.Next());
    if (frame == nullptr) return values;
    DBE_TRY(DecodeFrame(*frame, reader.layouts(), batch));
    for (const Update& update : std::span(batch.updates).subspan(frame->CountBefore(from))) {
      values.push_back(batch.images[0].columns[0].words[update.row]);
    }
  }
}

}  // namespace dbe

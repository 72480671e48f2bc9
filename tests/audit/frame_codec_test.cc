#include <absl/strings/escaping.h>

#include <random>

#include "audit/record.h"
#include "tests/support/frames.h"

namespace dbe {
namespace {

LayoutPtr WideLayout(uint32_t id) {
  Layout layout;
  layout.set_id(id);
  for (uint32_t i = 0; i < id + 2; ++i) layout.add_columns();
  return Share(layout);
}

void AddRandomCell(std::mt19937_64& random, size_t style, Column& column) {
  const std::array tags = {Tag::kInteger, Tag::kText,  Tag::kNull,   Tag::kNotSent,
                           Tag::kFloat64, Tag::kBytes, DecimalTag(2)};
  const Tag tag = tags.at(style < 2 ? style : random() % tags.size());
  if (column.size() > 0 && random() % 4 == 0) return column.RepeatLast();
  if (HasBytes(tag)) return column.AddBytes(tag, std::string(random() % 300, static_cast<char>(random())));
  column.AddWord(tag, tag <= Tag::kNotSent ? 0 : static_cast<int64_t>(random()) >> (random() % 64));
}

Batch RandomBatch(std::mt19937_64& random, const LayoutList& layouts) {
  Batch batch = {.begin = {3, 10, 2}};
  Location at = batch.begin;
  for (size_t left = random() % 400; left > 0; --left) {
    if (random() % 20 == 0) at = {3, at.absn + 1 + random() % 3};
    at.index += random() % 4 == 0 ? random() % 5 : 0;
    const auto type = static_cast<UpdateType>(1 + random() % 6);
    const uint32_t index = batch.ImagesFor(layouts[random() % layouts.size()]);
    Images& images = batch.images[index];
    batch.updates.push_back({at.absn, at.index++, index, images.rows, type});
    for (uint32_t image = 0; image < ImageCount(type); ++image, ++images.rows) {
      for (size_t column = 0; column < images.columns.size(); ++column)
        AddRandomCell(random, column, images.columns[column]);
    }
    if (batch.transactions.empty() || random() % 5 == 0)
      batch.transactions.push_back({0, static_cast<int64_t>(random() >> 12)});
    ++batch.transactions.back().size;
  }
  batch.end = {3, at.absn + 1, 1};
  return batch;
}

using Flat = std::vector<std::tuple<Location, UpdateType, uint32_t, int64_t, std::vector<Cell>>>;

Flat Flatten(const Batch& batch) {
  Flat flat;
  CommitTimes times(batch);
  for (const Update& update : batch.updates) {
    const Images& images = batch.images[update.images];
    std::vector<Cell> cells;
    for (uint32_t image = 0; image < ImageCount(update.type); ++image) {
      for (const Column& column : images.columns) cells.push_back(column.At(update.row + image));
    }
    flat.emplace_back(batch.LocationOf(update), update.type, images.layout->id(), times.Of(flat.size()), cells);
  }
  return flat;
}

TEST(FrameCodec, RandomBatchesComeBackTheSame) {
  const LayoutList layouts = {WideLayout(1), WideLayout(2), WideLayout(7)};
  Batch decoded;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const Batch batch = RandomBatch(random, layouts);
    const auto encoded = Encoded(batch);
    Frame frame;
    ASSERT_THAT(frame.Parse(encoded->storage), IsOk()) << "seed " << seed;
    ASSERT_THAT(DecodeFrame(frame, ById(layouts), decoded), IsOk()) << "seed " << seed;
    ASSERT_TRUE(Flatten(decoded) == Flatten(batch)) << "seed " << seed;
    for (uint32_t i = 0; i < batch.updates.size(); i += 7)
      ASSERT_EQ(frame.CountBefore(batch.LocationOf(batch.updates[i])), i);
  }
}

TEST(FrameCodec, BytesAreAsTheFormatPageSays) {
  EXPECT_EQ(absl::BytesToHexString(Encoded(Block({1, 1, 0}, {1000, 1000, 1258}))->storage),
            "230000001c0000001e03f5ab616ef956100978ed"                                // The prefix.
            "0a0408011001120608011001180318032201012a01003201003a01034201034a02d00f"  // The header.
            "0a0302020212001a130a110a01021201031a0908d00f120400020001");
}

TEST(FrameCodec, EveryFlippedBitAndCutIsNoticed) {
  const std::string bytes = Encoded(Block({1, 1, 0}, {1, 2, 3}))->storage;
  Frame frame;
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string damaged = bytes;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << (bit % 8));
    ASSERT_THAT(frame.Parse(damaged), FailsWith(StatusCode::kDataLoss, "checksum")) << bit;
    ASSERT_THAT(frame.Parse(bytes.substr(0, bit / 8)), FailsWith(StatusCode::kDataLoss, "cut short"));
  }
}

TEST(FrameCodec, MalformedBodyWithGoodChecksumsIsAnErrorOrStaysInBounds) {
  const LayoutList layouts = {WideLayout(1)};
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    std::mt19937_64 random(seed % 50);
    const auto encoded = Encoded(RandomBatch(random, layouts));
    std::string body(encoded->frame.body);
    if (body.empty()) continue;
    random.seed(seed);
    body[random() % body.size()] = static_cast<char>(random());
    std::string bytes;
    AppendRecord(encoded->frame.header, body, bytes);
    Frame frame;
    Batch batch;
    ASSERT_THAT(frame.Parse(bytes), IsOk());
    if (!DecodeFrame(frame, ById(layouts), batch).ok()) {
      ++refused;
      continue;
    }
    for (const Column& column : batch.images.at(0).columns) {
      for (size_t row = 0; row < column.size(); ++row) {
        if (HasBytes(column.tags[row])) {
          ASSERT_LE(column.BytesAt(row).end(), std::string_view(column.bytes).end());
        }
      }
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace dbe

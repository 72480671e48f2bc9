#include "audit/frame_codec.h"

#include <zstd.h>

#include <algorithm>
#include <memory>

#include "audit/column_codec.h"
#include "audit/record.h"

namespace dbe {
namespace {

// Below zero there is no entropy coding of literals, which would take most of a reader's time.
constexpr int kCompressionLevel = -1;
// Smaller bodies come from live traffic, where delay counts and repacking will compress them later.
constexpr size_t kSmallestCompressedBody = 2048;

// Buffers that a thread keeps from one frame to the next.
struct Scratch {
  std::unique_ptr<pb::FrameBody> body = std::make_unique<pb::FrameBody>();
  std::string plain;
  std::string packed;
  std::vector<int64_t> words;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor{nullptr, &ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> expander{nullptr, &ZSTD_freeDCtx};

  static Scratch& Get() {
    thread_local Scratch scratch;
    return scratch;
  }

  void ReleaseIfHuge() {
    if (plain.size() < 16 * kFullBatchBytes) return;
    body = std::make_unique<pb::FrameBody>();
    std::string().swap(plain);
    std::string().swap(packed);
  }
};

void EncodeRuns(const Batch& batch, pb::FrameHeader& header) {
  const bool has_parts = std::ranges::any_of(batch.updates, [](const Update& update) { return update.part != 0; });
  Location next = batch.begin;
  for (const Update& update : batch.updates) {
    if (header.run_sizes().empty() || batch.LocationOf(update) != next) {
      header.add_run_blocks(update.absn - next.absn);
      header.add_run_gaps(update.absn == next.absn ? update.index - next.index : update.index);
      header.add_run_sizes(0);
      if (has_parts) header.add_run_parts(update.part);
    }
    ++*header.mutable_run_sizes()->rbegin();
    next = batch.LocationOf(update).Next();
  }
}

void EncodeStamps(const Batch& batch, pb::FrameBody& body, std::vector<int64_t>& words) {
  body.mutable_origins()->Assign(batch.origins.begin(), batch.origins.end());
  words.assign(batch.updates.size(), 0);
  std::ranges::transform(batch.stamps, words.begin(), &Stamp::origin);
  EncodeWords(words, *body.mutable_update_origins());
  std::ranges::transform(batch.stamps, words.begin(), &Stamp::version);
  EncodeWords(words, *body.mutable_update_versions());
}

bool DecodeStamps(const pb::FrameBody& body, std::vector<int64_t>& words, Batch& batch) {
  batch.origins.assign(body.origins().begin(), body.origins().end());
  batch.stamps.resize(body.has_update_origins() ? words.size() : 0);
  if (batch.stamps.empty()) return true;
  if (!DecodeWords(body.update_origins(), words) ||
      std::ranges::any_of(words, [&](uint64_t origin) { return origin > batch.origins.size(); }))
    return false;
  for (size_t i = 0; i < words.size(); ++i) batch.stamps[i].origin = static_cast<uint32_t>(words[i]);
  if (!DecodeWords(body.update_versions(), words)) return false;
  for (size_t i = 0; i < words.size(); ++i) batch.stamps[i].version = words[i];
  return true;
}

void EncodeHeader(const Batch& batch, pb::FrameHeader& header) {
  header.Clear();
  batch.begin.To(header.mutable_begin());
  batch.end.To(header.mutable_end());
  header.set_update_count(static_cast<uint32_t>(batch.updates.size()));
  header.set_continues(batch.continues);
  header.set_open(batch.open);
  header.set_capture_state(batch.capture_state);
  header.set_clock(batch.clock);
  header.set_finished_layout_id(batch.finished_layout_id);
  header.set_percent_done(batch.percent_done);
  if (batch.begin != batch.end) EncodeRuns(batch, header);
  int64_t time = 0;
  for (const Transaction& transaction : batch.transactions) {
    header.add_transaction_sizes(transaction.size);
    header.add_commit_time_steps(transaction.commit_time - std::exchange(time, transaction.commit_time));
  }
}

// Stores only the data sets that have updates, in the order of their first.
void EncodeBody(const Batch& batch, pb::FrameHeader& header, Scratch& scratch) {
  pb::FrameBody& body = *scratch.body;
  body.Clear();
  if (batch.updates.empty()) return;
  std::vector<int64_t> stored_as(batch.images.size(), -1);
  std::string& types = *body.mutable_update_types();
  scratch.words.clear();
  for (const Update& update : batch.updates) {
    if (stored_as[update.images] < 0) {
      stored_as[update.images] = body.images_size();
      header.add_layout_ids(batch.images[update.images].layout->id());
      pb::Images& images = *body.add_images();
      for (const Column& column : batch.images[update.images].columns) EncodeColumn(column, *images.add_columns());
    }
    types.push_back(static_cast<char>(update.type));
    scratch.words.push_back(stored_as[update.images]);
  }
  EncodeWords(scratch.words, *body.mutable_update_images());
  if (!batch.stamps.empty()) EncodeStamps(batch, body, scratch.words);
}

std::string_view Compress(pb::FrameHeader& header, Scratch& scratch) {
  const std::string& plain = scratch.plain;
  if (plain.size() < kSmallestCompressedBody) return plain;
  if (!scratch.compressor) scratch.compressor.reset(ZSTD_createCCtx());
  if (scratch.packed.size() < plain.size()) scratch.packed.resize(plain.size());
  // With no more room than the plain body takes, compression that does not pay fails.
  const size_t size = ZSTD_compressCCtx(scratch.compressor.get(), scratch.packed.data(), plain.size(), plain.data(),
                                        plain.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0) return plain;
  header.set_plain_body_size(static_cast<uint32_t>(plain.size()));
  return {scratch.packed.data(), size};
}

bool ParseBody(const Frame& frame, Scratch& scratch) {
  std::string_view plain = frame.body;
  if (const size_t size = frame.header.plain_body_size(); size != 0) {
    if (ZSTD_getFrameContentSize(plain.data(), plain.size()) != size) return false;
    if (!scratch.expander) scratch.expander.reset(ZSTD_createDCtx());
    if (scratch.plain.size() < size) scratch.plain.resize(size);
    if (ZSTD_decompressDCtx(scratch.expander.get(), scratch.plain.data(), size, plain.data(), plain.size()) != size) {
      return false;
    }
    plain = {scratch.plain.data(), size};
  }
  return scratch.body->ParseFromArray(plain.data(), static_cast<int>(plain.size()));
}

bool DecodeUpdates(const pb::FrameHeader& header, Scratch& scratch, Batch& batch) {
  const std::string& types = scratch.body->update_types();
  scratch.words.resize(header.update_count());
  if (types.size() != header.update_count() || !DecodeWords(scratch.body->update_images(), scratch.words)) return false;
  batch.updates.resize(types.size());
  LocationWalker locations(header);
  for (uint32_t i = 0; i < types.size(); ++i) {
    const auto type = static_cast<UpdateType>(types[i]);
    const auto images = static_cast<uint64_t>(scratch.words[i]);
    if (type < UpdateType::kExtract || type > kLastUpdateType || images >= batch.images.size()) return false;
    const Location location = locations.At(i);
    batch.updates[i] = {location.absn, location.index, static_cast<uint32_t>(images), batch.images[images].rows,
                        type,          location.part};
    batch.images[images].rows += ImageCount(type);
  }
  return true;
}

bool DecodeImages(pb::FrameBody& body, Batch& batch) {
  if (body.images_size() != std::ssize(batch.images)) return false;
  for (int i = 0; i < body.images_size(); ++i) {
    Images& images = batch.images[i];
    pb::Images& stored = *body.mutable_images(i);
    if (stored.columns_size() != images.layout->columns_size()) return false;
    images.columns.resize(stored.columns_size());
    for (int column = 0; column < stored.columns_size(); ++column) {
      if (!DecodeColumn(*stored.mutable_columns(column), images.rows, images.columns[column])) return false;
    }
  }
  return true;
}

}  // namespace

Status EncodeFrame(const Batch& batch, OwnedFrame& out) {
  DBE_CHECK(batch.updates.size() <= kMaxFrameUpdates, "{} updates", batch.updates.size());
  Scratch& scratch = Scratch::Get();
  pb::FrameHeader& header = out.frame.header;
  EncodeHeader(batch, header);
  EncodeBody(batch, header, scratch);
  const size_t plain_size = scratch.body->ByteSizeLong();
  if (plain_size > kMaxPlainBodyBytes) {
    return Refused("the images of an update before {} exceed the limit of {} bytes", batch.end, kMaxPlainBodyBytes);
  }
  scratch.plain.resize(plain_size);
  scratch.body->SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(scratch.plain.data()));
  const std::string_view body = Compress(header, scratch);
  if (out.storage.capacity() > 16 * kFullBatchBytes) std::string().swap(out.storage);
  out.storage.clear();
  AppendRecord(header, body, out.storage);
  out.frame.bytes = out.storage;
  out.frame.body = out.frame.bytes.substr(out.storage.size() - body.size());
  scratch.ReleaseIfHuge();
  return Ok();
}

Status DecodeFrame(const Frame& frame, const LayoutMap& layouts, Batch& batch) {
  const pb::FrameHeader& header = frame.header;
  batch.begin = frame.begin();
  batch.end = frame.end();
  batch.continues = header.continues();
  batch.open = header.open();
  batch.capture_state = header.capture_state();
  batch.clock = header.clock();
  batch.finished_layout_id = header.finished_layout_id();
  batch.percent_done = header.percent_done();
  batch.transactions.resize(header.transaction_sizes_size());
  uint64_t time = 0;
  for (int i = 0; i < header.transaction_sizes_size(); ++i) {
    time += header.commit_time_steps(i);
    batch.transactions[i] = {header.transaction_sizes(i), static_cast<int64_t>(time)};
  }
  batch.images.resize(header.layout_ids_size());
  for (int i = 0; i < header.layout_ids_size(); ++i) {
    const auto layout = layouts.find(header.layout_ids(i));
    if (layout == layouts.end())
      return DataLoss("layout {}, used at {}, is missing", header.layout_ids(i), batch.begin);
    if (batch.images[i].layout != layout->second) batch.images[i].layout = layout->second;
    batch.images[i].rows = 0;
  }
  Scratch& scratch = Scratch::Get();
  bool sound = ParseBody(frame, scratch) && DecodeUpdates(header, scratch, batch) &&
               DecodeStamps(*scratch.body, scratch.words, batch);
  uint64_t cells = 0;
  for (const Images& images : batch.images)
    cells += uint64_t{std::max(images.rows, 1U)} * images.layout->columns_size();
  if (cells > kMaxFrameCells)
    return DataLoss("the frame at {} is past the limit of {} cells", batch.begin, kMaxFrameCells);
  sound = sound && DecodeImages(*scratch.body, batch);
  scratch.ReleaseIfHuge();
  return sound ? Ok() : DataLoss("the frame at {} is malformed", batch.begin);
}

}  // namespace dbe

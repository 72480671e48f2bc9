#include <boost/filesystem/operations.hpp>
#include <numeric>

#include "audit/record.h"
#include "cache/frame_file.h"
#include "cache/trail_reader.h"
#include "cache/trail_writer.h"
#include "platform/system.h"
#include "tests/support/frames.h"

namespace dbe {
namespace {

using testing::ElementsAre;

class Trail : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_THAT(Reopen(), IsOk());
    ASSERT_THAT(writer_->Start(start_), IsOk());
  }

  void TearDown() override {
    writer_.reset();
    EXPECT_THAT(Remove(folder_.path()), IsOk());
  }

  // As after a kill: nothing is flushed.
  Status Reopen(TrailWriter::Repacking repacking = TrailWriter::Repacking::kNever) {
    writer_.reset();
    DBE_ASSIGN(writer_, TrailWriter::Open(folder_, repacking));
    return Ok();
  }

  void Append(const Batch& batch) {
    ASSERT_THAT(writer_->Append(Encoded(batch)->frame, ById({NumbersLayout()})), IsOk());
  }

  void Publish(const std::vector<int64_t>& values, bool open = false) {
    Append(Block(writer_->end(), values, open));
    ASSERT_THAT(writer_->Publish(), IsOk());
  }

  void Commit(const std::vector<int64_t>& values) {
    Append(Block(writer_->end(), values));
    ASSERT_THAT(writer_->Sync(), IsOk());
    ASSERT_THAT(writer_->Publish(), IsOk());
  }

  void CloseFile() { Append({.begin = writer_->end(), .end = {writer_->end().afn + 1, writer_->end().NextBlock()}}); }

  StatusOr<std::vector<int64_t>> ReadFrom(Location from = {1}) const {
    TrailReader reader(folder_, {start_.identity, from});
    return ReadNumbers(reader);
  }

  File Raw(uint32_t afn = 1) const { return *File::Open(folder_.AuditFile(afn), File::Mode::kWrite); }

  const TrailFolder folder_{boost::filesystem::temp_directory_path() / ("trail-" + RandomHex(8))};
  const Position start_ = {{"lineage", ""}, {1, 1, 0}};
  std::unique_ptr<TrailWriter> writer_;
};

TEST_F(Trail, ReadersSeeWholeTransactionsOnly) {
  Publish({1});
  Publish({2}, /*open=*/true);
  TrailReader reader(folder_, start_);
  EXPECT_THAT(*ReadNumbers(reader), ElementsAre(1));
  Publish({3});
  EXPECT_THAT(*ReadNumbers(reader), ElementsAre(2, 3));
}

TEST_F(Trail, RecoveryDropsAnOpenTransactionEvenUnderAReader) {
  Commit({1});
  Publish({2}, /*open=*/true);
  ASSERT_THAT(writer_->RollBack(), IsOk());
  Append(Block(writer_->end(), {4}));
  Publish({5}, /*open=*/true);
  TrailReader reader(folder_, start_);
  EXPECT_THAT(*ReadNumbers(reader), ElementsAre(1, 4));
  ASSERT_THAT(Reopen(), IsOk());
  Commit({6});
  EXPECT_THAT(*ReadNumbers(reader), ElementsAre(6));
}

TEST_F(Trail, TailTornAtAnyByteIsTrimmed) {
  Commit({1});
  const uint64_t synced_size = writer_->newest_file_bytes();
  const std::string next = Encoded(Block(writer_->end(), {2}))->storage;
  for (size_t kept = 0; kept < next.size(); ++kept) {
    ASSERT_THAT(Raw().WriteAt(synced_size, next.substr(0, kept) + std::string(kept % 2 * 100, '\xff')), IsOk());
    ASSERT_THAT(Reopen(), IsOk()) << kept;
    ASSERT_EQ(*Raw().Size(), synced_size);
  }
  EXPECT_THAT(*ReadFrom(), ElementsAre(1));
}

TEST_F(Trail, DamageToSyncedAuditIsNeverTrimmedOrSkipped) {
  Commit({1});
  const uint64_t size = writer_->newest_file_bytes();
  Commit({2});
  ASSERT_THAT(Raw().WriteAt(size - 1, "\xff"), IsOk());
  EXPECT_THAT(ReadFrom().status(), FailsWith(StatusCode::kDataLoss, "00000001.audit: bad checksum at byte"));
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kDataLoss, "bad checksum"));
}

TEST_F(Trail, AnyFlippedBitOrCutOfAnAuditFileIsNoticed) {
  Commit({1, 2});
  CloseFile();
  Commit({3});
  for (const uint32_t afn : {1, 2}) {
    const std::string whole = *ReadFile(folder_.AuditFile(afn));
    for (size_t bit = 0; bit < 9 * whole.size(); ++bit) {
      std::string damaged = whole;
      damaged[bit / 9] = static_cast<char>(damaged[bit / 9] ^ (1 << (bit % 9)));
      if (bit % 9 == 8) damaged.resize(bit / 9);
      ASSERT_THAT(ReplaceFile(folder_.AuditFile(afn), damaged, /*durable=*/false), IsOk());
      ASSERT_THAT(ReadFrom().status(), FailsWith(StatusCode::kDataLoss, folder_.AuditFile(afn).string())) << bit;
    }
    ASSERT_THAT(ReplaceFile(folder_.AuditFile(afn), whole), IsOk());
  }
}

TEST_F(Trail, DamagedCatalogNeverGivesAnotherLayout) {
  Commit({1});
  writer_.reset();
  const std::string whole = *ReadFile(folder_.CatalogFile());
  size_t noticed = 0;
  for (size_t byte = 0; byte < whole.size(); ++byte) {
    if (whole[byte] == 0 && byte % 97 != 0) continue;  // Most of it is unused.
    std::string damaged = whole;
    damaged[byte] = static_cast<char>(damaged[byte] ^ (1 << (byte % 8)));
    for (const char* suffix : {"-wal", "-shm"}) ASSERT_THAT(Remove(folder_.CatalogFile().string() + suffix), IsOk());
    ASSERT_THAT(ReplaceFile(folder_.CatalogFile(), damaged, /*durable=*/false), IsOk());
    TrailReader reader(folder_, start_);
    const Status status = ReadNumbers(reader).status();
    if (status.ok()) {
      ASSERT_TRUE(SameShape(*reader.layouts().at(1), *NumbersLayout())) << byte;
    } else {
      ASSERT_THAT(status, FailsWith(StatusCode::kDataLoss, "catalog.db")) << byte;
      ++noticed;
    }
  }
  EXPECT_GT(noticed, 100);
}

TEST_F(Trail, FileCutBetweenFramesIsNoticed) {
  Commit({1});
  const uint64_t size = writer_->newest_file_bytes();
  Commit({2});
  ASSERT_THAT(Raw().Truncate(size), IsOk());
  EXPECT_THAT(ReadFrom().status(), FailsWith(StatusCode::kDataLoss, "lacks the audit from 1:1:1"));
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kDataLoss, "ends at 1:1:1"));
}

TEST_F(Trail, RemovedFileIsToldFromAMissingOne) {
  for (const int64_t value : {1, 2, 3}) {
    Commit({value});
    CloseFile();
  }
  ASSERT_THAT(folder_.RemoveAuditFile(2), IsOk());
  EXPECT_THAT(ReadFrom().status(), FailsWith(StatusCode::kDataLoss, "00000002.audit is missing"));
  ASSERT_THAT(folder_.RemoveAuditFile(1), IsOk());
  EXPECT_THAT(ReadFrom().status(), FailsWith(StatusCode::kDataLoss, "00000001.audit is missing"));
  ASSERT_THAT(folder_.SetFirstAfn(3), IsOk());
  EXPECT_THAT(ReadFrom().status(), FailsWith(StatusCode::kOutOfRange, "this server has is 3"));
}

TEST_F(Trail, GapAndSecondWriterAreRefused) {
  EXPECT_THAT(TrailWriter::Open(folder_, TrailWriter::Repacking::kNever).status(),
              FailsWith(StatusCode::kAborted, "holds"));
  EXPECT_THAT(writer_->Append(Encoded(Block({1, 5, 1}, {1}))->frame, {}),
              FailsWith(StatusCode::kDataLoss, "1:1:0 was due"));
  EXPECT_FALSE(writer_->Publish().ok());
}

TEST_F(Trail, OtherFormatVersionNamesBoth) {
  ASSERT_THAT(Raw().WriteAt(7, "\x02"), IsOk());
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kDataLoss, "version is damaged"));
  pb::FileHeader later;
  later.set_version(2);
  std::string preamble = "DBEAUDT\x02";
  AppendRecord(later, {}, preamble);
  ASSERT_THAT(Raw().WriteAt(0, preamble), IsOk());
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kFailedPrecondition, "version 2; this program reads version 1"));
}

TEST_F(Trail, SeekingDoesNotReadWhatComesBeforeAndSurvivesALostIndex) {
  for (int64_t value = 1; value < 10'000; ++value) Append(Block(writer_->end(), {value}));
  Commit({10'000});
  const std::string whole = *ReadFile(folder_.AuditFile(1));
  ASSERT_THAT(Raw().WriteAt(1000, "damage that a scan would meet"), IsOk());
  EXPECT_THAT(*ReadFrom({1, 9'999}), ElementsAre(9'999, 10'000));
  ASSERT_THAT(Raw().WriteAt(0, whole), IsOk());
  ASSERT_THAT(ReplaceFile(folder_.IndexFile(1), std::string(320, 'x')), IsOk());
  EXPECT_THAT(*ReadFrom({1, 9'999}), ElementsAre(9'999, 10'000));
}

TEST_F(Trail, RepackingKeepsLocationsUnderAReader) {
  ASSERT_THAT(Reopen(TrailWriter::Repacking::kWhenWorthwhile), IsOk());
  TrailReader reader(folder_, start_);
  std::vector<int64_t> seen;
  std::vector<int64_t> written(6000);
  std::iota(written.begin(), written.end(), 1);
  for (const int64_t value : written) {
    Publish({value});
    if (value == 5000) CloseFile();
    if (value % 700 == 0 || value == written.back()) std::ranges::copy(*ReadNumbers(reader), std::back_inserter(seen));
  }
  ASSERT_THAT(writer_->Finish(), IsOk());
  EXPECT_EQ(seen, written);
  EXPECT_EQ(*ReadFrom(), written);
  EXPECT_EQ(ReadFrom({1, 4321})->front(), 4321);
  EXPECT_LT(*folder_.AuditBytes(), 20 * written.size());
  ASSERT_THAT(Reopen(), IsOk());
  EXPECT_EQ(writer_->end(), (Location{2, 6000, 1}));
}

}  // namespace
}  // namespace dbe

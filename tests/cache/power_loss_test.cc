// Cuts the power after each I/O step of a trail's life, and checks that recovery keeps all that was promised by then.
#include <numeric>

#include <boost/filesystem/operations.hpp>
#include <set>

#include "cache/damage.h"
#include "cache/retention.h"
#include "cache/trail_reader.h"
#include "cache/trail_writer.h"
#include "enterprise/cache_range.h"
#include "platform/system.h"
#include "platform/text.h"
#include "tests/support/frames.h"
#include "tests/support/volatile_disk.h"

namespace dbe {
namespace {

// What must hold after any crash from some moment on. The trail holds the values 0, 1, 2, ..., two a transaction.
struct Promise {
  int64_t durable_values = 0;
  int64_t first_needed_value = 0;  // Retention may remove what comes before.
  uint32_t last_afn = 0;           // LastAFN.txt holds this or more.
};

class PowerLoss : public testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(Remove(root_), IsOk()); }

  void Promised() { promises_[disk_->moment_count()] = promise_; }

  Status Add(const Batch& batch) { return writer_->Append(Encoded(batch)->frame, ById({NumbersLayout()})); }

  // Every third transaction spans two frames.
  Status Append(int transactions, bool publish) {
    for (; transactions > 0; --transactions, next_value_ += 2) {
      if (next_value_ % 3 == 0) {
        DBE_TRY(Add(Block(writer_->end(), {next_value_}, /*open=*/true)));
        DBE_TRY(Add(Block(writer_->end(), {next_value_ + 1}, /*open=*/false, /*continues=*/true)));
      } else {
        DBE_TRY(Add(Block(writer_->end(), {next_value_, next_value_ + 1})));
      }
      if (publish) DBE_TRY(writer_->Publish());
    }
    return Ok();
  }

  Status Commit() {
    DBE_TRY(writer_->Sync());
    promise_.durable_values = next_value_;
    Promised();
    DBE_TRY(writer_->Publish());
    if (promise_.last_afn != writer_->newest_afn())
      DBE_TRY(WriteLastAfn(folder_, promise_.last_afn = writer_->newest_afn()));
    Promised();
    return Ok();
  }

  Status Close() { return Add({.begin = writer_->end(), .end = {writer_->end().afn + 1, writer_->end().NextBlock()}}); }

  Status Live(TrailWriter::Repacking repacking) {
    const bool is_cache = repacking != TrailWriter::Repacking::kNever;
    DBE_ASSIGN(writer_, TrailWriter::Open(folder_, repacking));
    DBE_TRY(writer_->Start(start_));
    for (uint32_t afn = 1; afn <= 4; ++afn) {
      const int64_t first_value = next_value_;
      for (int commit = 0; commit < 3; ++commit) {
        DBE_TRY(Append(3, /*publish=*/is_cache));
        DBE_TRY(Commit());
      }
      // Enough small frames for a repack, of a closed file and of the open one.
      if (afn % 2 == 0) DBE_TRY(Append(70, /*publish=*/false));
      if (afn == 3) {
        promise_.first_needed_value = first_value;
        Promised();
        DBE_TRY(ApplyRetention(folder_, {.remove_through_afn = 2}).status());
      }
      if (afn < 4) DBE_TRY(Close());
      DBE_TRY(Commit());
    }
    DBE_TRY(writer_->Finish());
    writer_.reset();
    return Ok();
  }

  // Recovers, goes on writing, and reads all.
  Status Check(const TrailFolder& folder, const Promise& promise) const {
    DBE_ASSIGN(const std::unique_ptr<TrailWriter> writer, TrailWriter::Open(folder, TrailWriter::Repacking::kNever));
    DBE_ASSIGN(const std::optional<uint32_t> last_afn, ReadLastAfn(folder));
    if (last_afn.value_or(0) < promise.last_afn || last_afn > writer->newest_afn())
      return DataLoss("LastAFN.txt is wrong");
    if (!writer->started()) return promise.durable_values == 0 ? Ok() : DataLoss("the trail is gone");
    DBE_TRY(writer->Append(Encoded(Block(writer->end(), {-1}))->frame, ById({NumbersLayout()})));
    DBE_TRY(writer->Publish());
    DBE_TRY(CheckCatalog(folder, start_.identity));
    DBE_ASSIGN(const uint32_t first_afn, folder.FirstAfn());
    TrailReader reader(folder, {start_.identity, Location::StartOfFile(first_afn)});
    DBE_ASSIGN(std::vector<int64_t> values, ReadNumbers(reader));
    if (values.empty() || values.back() != -1) return DataLoss("what was written after recovery is missing");
    values.pop_back();
    std::vector<int64_t> expected(values.size());
    const int64_t first = values.empty() ? 0 : values.front();
    std::iota(expected.begin(), expected.end(), first);
    if (values != expected || values.size() % 2 != 0) return DataLoss("a value is out of place, or a transaction torn");
    if (first > promise.first_needed_value || first + std::ssize(values) < promise.durable_values)
      return DataLoss("durable values are lost");
    return Ok();
  }

  // The first broken promise, if any.
  Status CrashEverywhere(TrailWriter::Repacking repacking, const std::string& removed_sync = "none") {
    DBE_TRY(MakeDirectories(folder_.path()));
    disk_.emplace(folder_.path(),
                  [&](const std::string& call) { return testing::Value(call, testing::MatchesRegex(removed_sync)); });
    DBE_TRY(Live(repacking));
    const std::vector<VolatileDisk::Moment> moments = disk_->TakeMoments();
    const int mixes = ParseNumber<int>(Environment("POWER_LOSS_MIXES").value_or("")).value_or(2);
    std::mt19937 random(1);
    const TrailFolder crashed(root_ / "crashed");
    for (size_t i = 0; i < moments.size(); ++i) {
      calls_.insert(moments[i].call);
      const Promise& promise = std::prev(promises_.upper_bound(i + 1))->second;
      for (int way = 0; way < 2 + mixes; ++way) {
        DBE_TRY(VolatileDisk::Restore(moments[i], static_cast<VolatileDisk::Crash>(std::min(way, 2)), random,
                                      crashed.path()));
        DBE_TRY(Within(fmt::format("crash {} after step {}, {}", way, i, moments[i].call), Check(crashed, promise)));
      }
    }
    fmt::print("{} steps, {} crashes\n", moments.size(), moments.size() * (2 + mixes));
    return Ok();
  }

  const Path root_ = boost::filesystem::canonical(boost::filesystem::temp_directory_path()) / ("power-" + RandomHex(8));
  const TrailFolder folder_{root_ / "live"};
  const Position start_ = {{"lineage", ""}, {1, 1, 0}};
  std::optional<VolatileDisk> disk_;
  std::unique_ptr<TrailWriter> writer_;
  int64_t next_value_ = 0;
  Promise promise_;
  std::map<size_t, Promise> promises_ = {{0, {}}};  // By how many moments came before.
  std::set<std::string> calls_;
};

TEST_F(PowerLoss, HostKeepsAllThatItPublished) { EXPECT_THAT(CrashEverywhere(TrailWriter::Repacking::kNever), IsOk()); }

TEST_F(PowerLoss, CacheKeepsAllThatItAcknowledged) {
  EXPECT_THAT(CrashEverywhere(TrailWriter::Repacking::kWhenWorthwhile), IsOk());
  EXPECT_THAT(calls_, testing::IsSupersetOf({"write repack.tmp", "remove 00000002.audit", "rename to LastAFN.txt",
                                             "write catalog.db-wal"}));
}

class RemovedSync : public PowerLoss, public testing::WithParamInterface<const char*> {};

TEST_P(RemovedSync, IsCaught) {
  EXPECT_THAT(CrashEverywhere(TrailWriter::Repacking::kWhenWorthwhile, GetParam()).message(),
              testing::ResultOf([](auto text) { return std::string(text); }, testing::StartsWith("crash ")));
}

INSTANTIATE_TEST_SUITE_P(Of, RemovedSync,
                         testing::Values("sync .*audit", "sync folder", "sync next.tmp", "sync repack.tmp",
                                         "sync LastAFN.*", "sync catalog.db-wal"));

}  // namespace
}  // namespace dbe

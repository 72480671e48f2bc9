#include <sqlite3.h>

#include <atomic>
#include <thread>

#include "platform/file_watch.h"
#include "platform/sqlite_files.h"
#include "platform/subtree.h"
#include "platform/volumes.h"
#include "tests/platform/support.h"

namespace dbe {
namespace {

using Files = InFolder;
using Strings = std::vector<std::string>;

std::string Through(const File& file) {
  std::string text(100, '\0');
  text.resize(file.ReadAt(0, text.data(), text.size()).value());
  return text;
}

TEST_F(Files, AreReadAndWrittenAtAnyOffset) {
  const File file = File::Open(folder_ / "f", File::Mode::kWrite).value();
  ASSERT_OK(file.WriteAt(0, "one\ntwo\x1a"));
  ASSERT_OK(file.WriteAt(uint64_t{5} << 30, "far"));
  EXPECT_EQ(file.Size().value(), (uint64_t{5} << 30) + 3);
  ASSERT_OK(file.Truncate(8));
  ASSERT_OK(file.Sync());
  EXPECT_EQ(Through(file), "one\ntwo\x1a");
  EXPECT_TRUE(absl::IsNotFound(File::Open(folder_ / "no" / "f", File::Mode::kRead).status()));
}

TEST_F(Files, KeepTheTimeThatIsSet) {
  ASSERT_OK(ReplaceFile(folder_ / "f", ""));
  const absl::Time time = absl::FromUnixMicros(1'700'000'000'123'456);
  ASSERT_OK(File::Open(folder_ / "f", File::Mode::kRead)->SetModified(time));
  EXPECT_EQ(Inspect(folder_ / "f")->modified, time);
}

TEST_F(Files, AReaderKeepsAFileThatIsReplacedOrRemoved) {
  ASSERT_OK(ReplaceFile(folder_ / "f", "first"));
  const File first = File::Open(folder_ / "f", File::Mode::kRead).value();
  ASSERT_OK(RewriteFile(folder_ / "f", "second"));
  const File second = File::Open(folder_ / "f", File::Mode::kRead).value();
  EXPECT_EQ(Names(), Strings{"f"});
  EXPECT_NE(first.Facts()->identity, second.Facts()->identity);
  ASSERT_OK(Remove(folder_ / "f"));
  EXPECT_EQ(Names(), Strings{});
  ASSERT_OK(ReplaceFile(folder_ / "f", "third"));
  EXPECT_EQ((Strings{Through(first), Through(second), Text("f")}), (Strings{"first", "second", "third"}));
}

TEST_F(Files, AFolderIsRemovedWhileItsFilesAreOpen) {
  ASSERT_OK(Touch(folder_ / "trail" / "f"));
  const File reader = File::Open(folder_ / "trail" / "f", File::Mode::kRead).value();
  const FileWatch watch(folder_ / "trail" / "f", [] {});
  sqlite3* database = nullptr;
  sqlite3_open_v2(NameForLibrary(folder_ / "trail" / "db").c_str(), &database,
                  SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, SqliteVfs());
  ASSERT_EQ(sqlite3_exec(database, "PRAGMA journal_mode = WAL; CREATE TABLE t (a)", nullptr, nullptr, nullptr),
            SQLITE_OK);
  ASSERT_OK(Remove(folder_ / "trail"));
  EXPECT_EQ(Names(), Strings{});
  ASSERT_OK(Touch(folder_ / "trail" / "g"));
  EXPECT_EQ(ListDirectory(folder_ / "trail").value(), Strings{"g"});
  sqlite3_close(database);
}

TEST_F(Files, AFileThatIsBeingReplacedIsNeverMissing) {
  ASSERT_OK(ReplaceFile(folder_ / "f", "text"));
  std::atomic<int> writing = 2;
  const auto write = [&] {
    for (int i = 0; i < 150; ++i) EXPECT_EQ(ReplaceFile(folder_ / "f", "text", /*durable=*/false), Ok());
    --writing;
  };
  const std::jthread one(write);
  const std::jthread other(write);
  while (writing > 0) {
    const StatusOr<File> file = File::Open(folder_ / "f", File::Mode::kRead);
    ASSERT_OK(file.status());
    ASSERT_EQ(Through(*file), "text");
  }
  EXPECT_EQ(Names(), Strings{"f"});
}

TEST_F(Files, LongUnicodePathsWork) {
  Path deep = folder_;
  for (int i = 0; i < 8; ++i) deep /= "größe 😀 " + std::string(50, 'x');
  ASSERT_OK(MakeDirectories(deep));
  ASSERT_OK(ReplaceFile(deep / "данные", "text"));
  ASSERT_OK(Rename(deep / "данные", deep / "データ"));
  EXPECT_EQ(ListDirectory(deep).value(), Strings{"データ"});
  EXPECT_GT(FreeBytes(deep / "later").value(), 0U);
  FILE* file = std::fopen(NameForLibrary(deep / "データ").c_str(), "rb");
  ASSERT_NE(file, nullptr);
  EXPECT_EQ(std::fgetc(file), 't');
  std::fclose(file);
}

TEST_F(Files, ALinkStandsForItsTarget) {
  ASSERT_OK(MakeDirectories(folder_ / "away"));
  ASSERT_OK(ReplaceFile(folder_ / "away" / "f", "copy"));
  ASSERT_OK(ReplaceFile(folder_ / "f", "original"));
  EXPECT_EQ(LinkTarget(folder_ / "f"), std::nullopt);
  ASSERT_OK(ReplaceWithLink(folder_ / "f", folder_ / "away" / "f"));
  EXPECT_EQ(LinkTarget(folder_ / "f"), folder_ / "away" / "f");
  EXPECT_EQ(Text("f"), "copy");
  EXPECT_EQ(Inspect(folder_ / "f")->size, 4U);
  EXPECT_EQ(Names(), (Strings{"away", "f"}));
  ASSERT_OK(ReplaceFile(folder_ / "f", "again"));
  ASSERT_OK(Remove(folder_ / "f"));
  EXPECT_EQ(Names(), Strings{"away"});
  EXPECT_EQ(Text("away/f"), "copy");
}

TEST_F(Files, ALockHasOneHolderAndLeavesTheFileReadable) {
  std::optional<File> lock = LockFile(folder_ / "lock").value();
  ASSERT_OK(lock->WriteAt(0, "text"));
  EXPECT_TRUE(IsLocked(folder_ / "lock"));
  EXPECT_TRUE(absl::IsAborted(LockFile(folder_ / "lock").status()));
  EXPECT_EQ(Text("lock"), "text");
  lock.reset();
  EXPECT_FALSE(IsLocked(folder_ / "lock"));
}

TEST_F(Files, LookingAtALockDoesNotKeepAnyoneFromIt) {
  const std::jthread looker([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) IsLocked(folder_ / "lock");
  });
  for (int i = 0; i < 300; ++i) ASSERT_OK(LockFile(folder_ / "lock").status());
}

TEST_F(Files, AWriterIsSeen) {
  std::optional<File> writer = File::Open(folder_ / "f", File::Mode::kWrite).value();
  const File reader = File::Open(folder_ / "f", File::Mode::kRead).value();
  EXPECT_NE(reader.HasWriter(), false);
  writer.reset();
  EXPECT_NE(reader.HasWriter(), true);
}

TEST_F(Files, AWatchSeesWritesAndFollowsANewFileOfThatName) {
  std::atomic<int> calls = 0;
  FileWatch watch(folder_ / "trail" / "tip", [&] { ++calls; });
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(Touch(folder_ / "trail" / "tip"));
    const File file = File::Open(folder_ / "trail" / "tip", File::Mode::kWrite).value();
    ASSERT_TRUE(Eventually([&] { return watch.Renew(); }));
    const int before = calls;
    ASSERT_OK(file.WriteAt(0, "x"));
    file.Announce();
    EXPECT_TRUE(Eventually([&] { return calls > before; }));
    ASSERT_OK(Remove(folder_ / "trail"));
  }
}

TEST_F(Files, ASubtreeCannotBeLeft) {
  ASSERT_OK(MakeDirectories(folder_ / "share"));
  ASSERT_OK(ReplaceFile(folder_ / "secret", "secret"));
  ASSERT_OK(ReplaceWithLink(folder_ / "share" / "link", folder_ / "secret"));
  Subtree tree = Subtree::Open(folder_ / "share").value();
  ASSERT_OK(tree.MakeFolder("a", 0700));
  ASSERT_OK(tree.OpenFile("a/part", File::Mode::kWrite)->WriteAt(0, "text"));
  ASSERT_OK(tree.SyncAll());
  ASSERT_OK(tree.Rename("a/part", "a/whole"));
  ASSERT_OK(tree.SyncFolderOf("a/whole"));
  EXPECT_EQ(tree.List("a").value(), Strings{"whole"});
  EXPECT_EQ(tree.Inspect("a/whole")->size, 4U);
  for (const std::string& path :
       Strings{"../secret", "a/../../secret", "..\\secret", "link", (folder_ / "secret").string()})
    EXPECT_FALSE(tree.OpenFile(path, File::Mode::kRead).ok()) << path;
}

TEST(Volumes, OneHasSpace) {
  EXPECT_TRUE(std::ranges::any_of(
      ListVolumes(), [](const Volume& volume) { return SpaceOf(volume).value_or(VolumeSpace()).bytes > 0; }));
}

}  // namespace
}  // namespace dbe

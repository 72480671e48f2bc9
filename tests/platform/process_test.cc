#include <absl/strings/str_join.h>

#include "tests/platform/support.h"

namespace dbe {
namespace {

using Processes = InFolder;

TEST_F(Processes, ArgumentsArriveAsTheyAre) {
  const std::vector<std::string> words = {"echo", "a b", "\"quoted\"",  "C:\\folder\\",
                                          "\\\"", "",    "%PATH% & $x", "é😀"};
  Process child = StartChild(words);
  EXPECT_EQ(Finish(child), 0);
  EXPECT_EQ(Text("words"), absl::StrJoin(words.begin() + 1, words.end(), "|"));
}

TEST_F(Processes, AMissingProgramIsNamed) {
  const Status status = Process::Start({"no-such-program"}, folder_).status();
  EXPECT_EQ(Message(status), "cannot run no-such-program: it is not on the PATH");
}

TEST_F(Processes, AChildStopsInOrderWhenAsked) {
  Process child = StartChild({"hold"});
  ASSERT_TRUE(Eventually([&] { return IsLocked(folder_ / "lock"); }));
  Process second = StartChild({"hold"});
  EXPECT_EQ(Finish(second), 3);
  child.RequestStop();
  EXPECT_EQ(Finish(child), 0);
  EXPECT_EQ(Text("stopped"), "in order");
}

TEST_F(Processes, AChildEndsWithItsParentAndLetsGoOfItsLock) {
  Process parent = StartChild({"parent"});
  ASSERT_TRUE(Eventually([&] { return IsLocked(folder_ / "lock") && IsLocked(folder_ / "parent.lock"); }));
  parent.RequestStop();
  EXPECT_TRUE(Eventually([&] { return !IsLocked(folder_ / "lock"); }));
}

}  // namespace
}  // namespace dbe

#include <aclapi.h>

#include <thread>

#include "platform/subtree.h"
#include "tests/platform/support.h"

namespace dbe {
namespace {

using Windows = InFolder;
using Strings = std::vector<std::string>;

TEST_F(Windows, AThreadsObjectsAreStillThereWhenTheirDestructorsRun) {
  static bool was_there = false;
  struct Local {
    static Local& Get() {
      thread_local Local local;
      return local;
    }
    ~Local() {
      if (used) was_there = Get().used && &Get() == this;
    }
    bool used = false;
  };
  std::thread([] { Local::Get().used = true; }).join();
  EXPECT_TRUE(was_there);
}

TEST_F(Windows, AReplacementThatACrashCutShortIsFinishedByTheNextReader) {
  ASSERT_OK(ReplaceFile(folder_ / "f.dbe-new", "new"));
  ASSERT_OK(ReplaceFile(folder_ / "0123.dbe-gone", "old"));
  EXPECT_EQ(Names(), Strings{"f"});
  EXPECT_EQ(File::Open(folder_ / "f", File::Mode::kWrite)->Size().value(), 3U);
  EXPECT_EQ(std::distance(boost::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(Windows, AReplacementThatNeverTookPlaceDoesNotOutliveTheFile) {
  ASSERT_OK(ReplaceFile(folder_ / "f", "old"));
  ASSERT_OK(ReplaceFile(folder_ / "f.dbe-new", "new"));
  EXPECT_EQ(Text("f"), "old");
  ASSERT_OK(Remove(folder_ / "f"));
  EXPECT_FALSE(Exists(folder_ / "f"));
}

TEST_F(Windows, NewFilesAreClosedToOtherUsers) {
  ASSERT_OK(ReplaceFile(folder_ / "f", ""));
  for (const Path& path : {folder_, folder_ / "f"}) {
    ACL* list = nullptr;
    PSECURITY_DESCRIPTOR rights = nullptr;
    ASSERT_EQ(::GetNamedSecurityInfoW(path.c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr, &list,
                                      nullptr, &rights),
              0U);
    ASSERT_TRUE(list != nullptr && list->AceCount > 0);
    void* entry = nullptr;
    for (DWORD i = 0; ::GetAce(list, i, &entry); ++i) {
      for (const WELL_KNOWN_SID_TYPE others : {WinWorldSid, WinBuiltinUsersSid, WinAuthenticatedUserSid})
        EXPECT_FALSE(::IsWellKnownSid(&static_cast<ACCESS_ALLOWED_ACE*>(entry)->SidStart, others)) << path;
    }
    ::LocalFree(rights);
  }
}

TEST_F(Windows, ASubtreeRefusesNamesThatMeanSomethingElse) {
  Subtree tree = Subtree::Open(folder_).value();
  for (const char* name : {"f:stream", "C:f", "nul", "COM1.txt", "f.", "f ", "a\\b", "f.dbe-link", "\xff"})
    EXPECT_TRUE(absl::IsInvalidArgument(tree.OpenFile(name, File::Mode::kWrite).status())) << name;
  ASSERT_OK(ReplaceFile(folder_ / "report", "one"));
  ASSERT_OK(ReplaceFile(folder_ / "part", "another"));
  EXPECT_FALSE(tree.Rename("part", "Report").ok());
  EXPECT_EQ(Text("report"), "one");
}

TEST_F(Windows, ABatchFileGetsItsArgumentsAsText) {
  ASSERT_OK(ReplaceFile(folder_ / "hook.bat", "@echo %1>words\r\n@exit /b 4\r\n"));
  Process hook = Process::Start({"./hook.bat", "a & b"}, folder_).value();
  EXPECT_EQ(Finish(hook), 4);
  EXPECT_EQ(Text("words"), "\"a & b\"\r\n");
  EXPECT_FALSE(Process::Start({"./hook.bat", "%PATH%"}, folder_).ok());
}

TEST_F(Windows, TheEventLogFindsItsMessageInTheProgram) {
  std::string text(100, '\0');
  text.resize(::FormatMessageA(FORMAT_MESSAGE_FROM_HMODULE | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, 1, 0, text.data(),
                               text.size(), nullptr));
  EXPECT_EQ(text, "%1\r\n");
}

}  // namespace
}  // namespace dbe

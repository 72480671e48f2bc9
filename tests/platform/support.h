// These tests run on Linux and, through Wine, on Windows. The test program is its own child process.
#pragma once

#include <absl/time/clock.h>
#include <gtest/gtest.h>

#include <boost/filesystem/operations.hpp>

#include "platform/process.h"
#include "platform/system.h"

#define ASSERT_OK(expression) ASSERT_EQ(expression, ::dbe::Ok())

namespace dbe {

template <typename Condition>
bool Eventually(Condition condition) {
  for (const absl::Time deadline = absl::Now() + absl::Seconds(60); !condition();
       absl::SleepFor(absl::Milliseconds(2))) {
    if (absl::Now() > deadline) return false;
  }
  return true;
}

class InFolder : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(MakeDirectories(folder_)); }
  void TearDown() override { EXPECT_EQ(Remove(folder_), Ok()); }

  std::string Text(const std::string& name) const { return ReadFile(folder_ / name).value_or("(missing)"); }
  std::vector<std::string> Names() const { return ListDirectory(folder_).value(); }

  // See main.cc for the words.
  Process StartChild(std::vector<std::string> words, const Descriptor* input = nullptr) const {
    words.insert(words.begin(), {SiblingProgram("platform_tests").string(), "child"});
    return Process::Start(words, folder_, input).value();
  }

  const Path folder_ = boost::filesystem::temp_directory_path() / ("dbe é 日本 " + RandomHex(4));
};

inline int Finish(Process& process) {
  EXPECT_TRUE(Eventually([&] { return process.ExitStatus().has_value(); }));
  return process.ExitStatus().value_or(-1);
}

}  // namespace dbe

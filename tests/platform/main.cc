#include <absl/strings/str_join.h>

#include "platform/connection.h"
#include "platform/waker.h"
#include "tests/platform/support.h"

namespace dbe {
namespace {

Status TakeConnections() {
  DBE_ASSIGN(const SocketChannel parent, SocketChannel::FromStandardInput());
  while (true) {
    if (!Waker().Wait(absl::Seconds(60), parent.socket())) continue;
    const Descriptor connection = parent.Receive();
    if (!connection.valid()) return Ok();
    DBE_TRY(ReplaceFile("peer", PeerOf(connection).ToString()));
  }
}

Status ActAsChild(const std::vector<std::string>& words) {
  const std::stop_token stop = StopOnSignals().get_token();
  if (words[0] == "echo") return ReplaceFile("words", absl::StrJoin(words.begin() + 1, words.end(), "|"));
  if (words[0] == "connections") return TakeConnections();
  if (words[0] == "parent") {
    DBE_ASSIGN(const Process child, Process::Start({SiblingProgram("platform_tests").string(), "child", "hold"}, "."));
    DBE_ASSIGN(const File lock, LockFile("parent.lock"));
    SleepUnlessStopped(stop, absl::Minutes(5));
    std::_Exit(0);  // As in a crash, no destructor ends the child.
  }
  DBE_ASSIGN(const File lock, LockFile("lock"));
  SleepUnlessStopped(stop, absl::Minutes(5));
  return ReplaceFile("stopped", "in order");
}

}  // namespace
}  // namespace dbe

int main(int argc, char** argv) {
  const dbe::Status prepared = dbe::PrepareProcess();
  DBE_CHECK(prepared.ok(), "{}", dbe::Message(prepared));
  if (argc > 2 && std::string_view(argv[1]) == "child") return dbe::ActAsChild({argv + 2, argv + argc}).ok() ? 0 : 3;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

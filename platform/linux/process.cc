#include "platform/process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Boost 1.74 uses std::exchange without including its header.
#include <utility>
// Keeps the formatter from sorting the line above away.
#include <boost/process/args.hpp>
#include <boost/process/child.hpp>
#include <boost/process/exe.hpp>
#include <boost/process/extend.hpp>
#include <boost/process/io.hpp>
#include <boost/process/search_path.hpp>
#include <boost/process/start_dir.hpp>
#include <csignal>

namespace dbe {

namespace bp = boost::process;

struct Process::Child {
  bp::child process;

  ~Child() {
    std::error_code ignored;
    if (!process.running(ignored)) return;
    ::kill(process.id(), SIGKILL);
    process.wait(ignored);
  }
};

Process::Process(std::unique_ptr<Child> child) : child_(std::move(child)) {}
Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

StatusOr<Process> Process::Start(const std::vector<std::string>& command, const Path& directory,
                                 const Descriptor* input) {
  const Path program = Path(command.front()).has_parent_path() ? Path(command.front()) : bp::search_path(command[0]);
  if (program.empty()) return NotFound("cannot run {}: it is not on the PATH", command.front());
  const pid_t parent = ::getpid();
  const auto set_up_child = [&](const auto&) {
    // Every program survives a kill, and an orphan that lingered would hold locks that its successor needs.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
    // Ctrl-C is for the parent alone, which stops its children in order.
    ::setsid();
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    if (input != nullptr) ::dup2(input->get(), STDIN_FILENO);
    // Libraries open files that would otherwise be inherited.
    ::close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
  };
  std::error_code error;
  auto child = std::make_unique<Child>();
  child->process = bp::child(bp::exe = program, bp::args = std::vector(command.begin() + 1, command.end()),
                             bp::start_dir = directory.string(), bp::std_in < bp::null,
                             bp::extend::on_exec_setup = set_up_child, error);
  if (error) return SystemError(error.value(), "run", command.front());
  return Process(std::move(child));
}

std::optional<int> Process::ExitStatus() {
  std::error_code ignored;
  if (child_->process.running(ignored)) return std::nullopt;
  const int status = child_->process.native_exit_code();
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void Process::RequestStop() {
  if (!ExitStatus()) ::kill(id(), SIGTERM);
}

int Process::id() const { return child_->process.id(); }

}  // namespace dbe

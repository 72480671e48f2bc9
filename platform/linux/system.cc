#include "platform/system.h"

#include <malloc.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <boost/filesystem/operations.hpp>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace dbe {
namespace {

std::stop_source WatchSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source stop;
  std::thread([signals, stop] {
    int number = 0;
    sigwait(&signals, &number);
    stop.request_stop();
    sigwait(&signals, &number);
    std::_Exit(1);
  }).detach();
  return stop;
}

}  // namespace

Status PrepareProcess() {
  // Buffers of a few megabytes come and go all the time, and taking each from the kernel anew costs more than filling
  // it.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
  return Ok();
}

void BecomeServer() {
  ::umask(S_IRWXG | S_IRWXO);
  std::signal(SIGPIPE, SIG_IGN);
  rlimit limit = {};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
}

std::stop_source StopOnSignals() {
  static const std::stop_source stop = WatchSignals();
  return stop;
}

uint64_t RandomWord() {
  uint64_t word = 0;
  DBE_CHECK(::getrandom(&word, sizeof word, 0) == sizeof word, "error {}", errno);
  return word;
}

std::string HostName() {
  std::array<char, 256> name = {};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

absl::TimeZone LocalZone() { return absl::LocalTimeZone(); }

int ProcessId() { return ::getpid(); }

bool ErrorStreamIsTerminal() { return ::isatty(STDERR_FILENO) == 1; }

Path SiblingProgram(const std::string& name) {
  boost::system::error_code ignored;
  return boost::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / name;
}

Path InstalledConfigPath() { return "/etc/dbenterprise/dbenterprise.toml"; }

}  // namespace dbe

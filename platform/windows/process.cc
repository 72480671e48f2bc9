#include "platform/process.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "platform/full_path.h"
#include "platform/system.h"
#include "platform/text.h"
#include "platform/windows/win32.h"

namespace dbe {
namespace {

using win32::HandleOf;
using win32::Outcome;
using win32::Own;
using win32::widen;

constexpr DWORD kKilledStatus = 137;
constexpr DWORD_PTR kJobListAttribute = 0x2000D;  // MinGW-w64 10 lacks the name.

StatusOr<Path> FindProgram(const std::string& name, const Path& directory) {
  const bool is_placed = Path(name).has_parent_path();
  const Path given = is_placed ? FullPath(name, directory) : name;
  const std::wstring places = widen(Environment("PATH").value_or(";"));
  std::wstring found(UNICODE_STRING_MAX_CHARS, L'\0');
  found.resize(::SearchPathW(places.c_str(), given.c_str(), L".exe", found.size(), found.data(), nullptr));
  if (!found.empty()) return Path(found);
  return NotFound("cannot run {}: {}", name, is_placed ? "there is no such file" : "it is not on the PATH");
}

// cmd.exe reads a batch file's arguments by rules of its own, and no quoting keeps some characters from it.
StatusOr<std::wstring> BatchCommandLine(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (word.find_first_of("\"%\r\n") != std::string::npos)
      return Refused("cannot run {}: a batch file cannot be given \"{}\" safely", words.front(), word);
  }
  return widen(fmt::format(R"(cmd.exe /d /v:off /s /c ""{}"")", absl::StrJoin(words, "\" \"")));
}

Path Shell() {
  std::array<wchar_t, MAX_PATH> folder = {};
  ::GetSystemDirectoryW(folder.data(), folder.size());
  return Path(folder.data()) / "cmd.exe";
}

// A copy that a child can inherit, or the null device.
Descriptor ForChild(HANDLE handle) {
  const Descriptor nothing = win32::Open("NUL", GENERIC_READ | GENERIC_WRITE);
  HANDLE self = ::GetCurrentProcess();
  HANDLE copy = nullptr;
  const bool given = handle != nullptr && handle != INVALID_HANDLE_VALUE;
  ::DuplicateHandle(self, given ? handle : HandleOf(nothing), self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
  return Own(copy);
}

// Closing it, as this process's death does too, ends the processes in it.
Descriptor NewJob() {
  Descriptor job = Own(::CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
  return ::SetInformationJobObject(HandleOf(job), JobObjectExtendedLimitInformation, &limits, sizeof limits)
             ? std::move(job)
             : Descriptor();
}

}  // namespace

struct Process::Child {
  Descriptor job = NewJob();
  Descriptor stop;
  Descriptor process;

  ~Child() {
    if (process.valid() && ::TerminateJobObject(HandleOf(job), kKilledStatus))
      ::WaitForSingleObject(HandleOf(process), INFINITE);
  }
};

Process::Process(std::unique_ptr<Child> child) : child_(std::move(child)) {}
Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

StatusOr<Process> Process::Start(const std::vector<std::string>& command, const Path& directory,
                                 const Descriptor* input) {
  DBE_ASSIGN(const Path program, FindProgram(command.front(), directory));
  std::vector<std::string> words = command;
  words.front() = program.string();
  const std::string extension = Lower(program.extension().string());
  const bool is_batch = extension == ".bat" || extension == ".cmd";
  DBE_ASSIGN(std::wstring line, is_batch ? BatchCommandLine(words) : win32::CommandLine(words));

  auto child = std::make_unique<Child>();
  const std::string stop_name = "dbenterprise-" + RandomHex(16);
  child->stop = Own(::CreateEventA(nullptr, TRUE, FALSE, stop_name.c_str()));
  const std::array<Descriptor, 3> streams = {ForChild(input == nullptr ? nullptr : HandleOf(*input)),
                                             ForChild(::GetStdHandle(STD_OUTPUT_HANDLE)),
                                             ForChild(::GetStdHandle(STD_ERROR_HANDLE))};
  STARTUPINFOEXW start = {{.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES}};
  std::array<HANDLE, 3> inherited = {start.StartupInfo.hStdInput = HandleOf(streams[0]),
                                     start.StartupInfo.hStdOutput = HandleOf(streams[1]),
                                     start.StartupInfo.hStdError = HandleOf(streams[2])};
  HANDLE job = HandleOf(child->job);
  SIZE_T size = 0;
  ::InitializeProcThreadAttributeList(nullptr, 2, 0, &size);
  std::string attributes(size, '\0');
  start.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data());

  static std::mutex environment;
  const std::lock_guard lock(environment);
  PROCESS_INFORMATION started = {};
  // In a group of its own it gets no Ctrl-C. That is for the parent, which stops its children in order.
  DBE_TRY(Outcome(child->job.valid() && child->stop.valid() &&
                      ::SetEnvironmentVariableA(win32::kStopEventVariable, stop_name.c_str()) &&
                      ::InitializeProcThreadAttributeList(start.lpAttributeList, 2, 0, &size) &&
                      ::UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                                  inherited.data(), sizeof inherited, nullptr, nullptr) &&
                      ::UpdateProcThreadAttribute(start.lpAttributeList, 0, kJobListAttribute, &job, sizeof job,
                                                  nullptr, nullptr) &&
                      ::CreateProcessW((is_batch ? Shell() : program).c_str(), line.data(), nullptr, nullptr, TRUE,
                                       EXTENDED_STARTUPINFO_PRESENT | CREATE_NEW_PROCESS_GROUP, nullptr,
                                       directory.c_str(), &start.StartupInfo, &started),
                  "run", command.front()));
  ::DeleteProcThreadAttributeList(start.lpAttributeList);
  ::CloseHandle(started.hThread);
  child->process = Own(started.hProcess);
  return Process(std::move(child));
}

std::optional<int> Process::ExitStatus() {
  DWORD status = 0;
  if (::WaitForSingleObject(HandleOf(child_->process), 0) == WAIT_TIMEOUT) return std::nullopt;
  ::GetExitCodeProcess(HandleOf(child_->process), &status);
  return static_cast<int>(status);
}

void Process::RequestStop() { ::SetEvent(HandleOf(child_->stop)); }

int Process::id() const { return static_cast<int>(::GetProcessId(HandleOf(child_->process))); }

}  // namespace dbe

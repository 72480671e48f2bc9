// The service manager's view of the process that it has started.

#include <array>
#include <mutex>
#include <thread>

#include "platform/service.h"
#include "platform/system.h"
#include "platform/text.h"
#include "platform/windows/win32.h"

namespace dbe {
namespace {

constexpr DWORD kMessageId = 1;  // As in program.rc.
constexpr DWORD kPendingMilliseconds = 60'000;
constexpr size_t kLongestEvent = 16 << 10;

// The manager's callbacks take no argument of ours.
const std::function<Status(const std::function<void()>&)>* service_work = nullptr;
SERVICE_STATUS_HANDLE manager = nullptr;

void Report(DWORD state, DWORD exit_status = 0) {
  static std::mutex mutex;
  static DWORD last = 0;
  const std::lock_guard lock(mutex);
  if (std::exchange(last, state) == SERVICE_STOPPED) return;
  const bool pending = state == SERVICE_START_PENDING || state == SERVICE_STOP_PENDING;
  SERVICE_STATUS status = {
      .dwServiceType = SERVICE_WIN32_OWN_PROCESS,
      .dwCurrentState = state,
      .dwControlsAccepted = state == SERVICE_RUNNING ? DWORD{SERVICE_ACCEPT_STOP | SERVICE_ACCEPT_PRESHUTDOWN} : 0,
      .dwWin32ExitCode = exit_status == 0 ? 0 : DWORD{ERROR_SERVICE_SPECIFIC_ERROR},
      .dwServiceSpecificExitCode = exit_status,
      .dwCheckPoint = pending,
      .dwWaitHint = pending ? kPendingMilliseconds : 0};
  ::SetServiceStatus(manager, &status);
}

void LogEvent(WORD type, std::string_view text) {
  static HANDLE log = ::RegisterEventSourceW(nullptr, win32::kServiceName);
  const std::wstring wide = win32::widen(Trimmed(text));
  const wchar_t* texts = wide.c_str();
  ::ReportEventW(log, type, 0, kMessageId, nullptr, 1, 0, &texts, nullptr);
}

// A line of our logs has its level after the time. Any other is a program's last words, or a hook's.
WORD TypeOf(std::string_view line) {
  const std::string_view level = line.substr(line.find(' ') + 1);
  return level.starts_with("info ")    ? EVENTLOG_INFORMATION_TYPE
         : level.starts_with("error ") ? EVENTLOG_ERROR_TYPE
                                       : EVENTLOG_WARNING_TYPE;
}

void ForwardLines(HANDLE pipe) {
  std::string pending;
  std::array<char, 4096> buffer = {};
  for (DWORD got = 0; ::ReadFile(pipe, buffer.data(), buffer.size(), &got, nullptr);) {
    for (const char c : std::string_view(buffer.data(), got)) {
      pending += c;
      if (c != '\n' && pending.size() < kLongestEvent) continue;
      LogEvent(TypeOf(pending), pending);
      pending.clear();
    }
  }
}

// Returns the pipe's writing end.
HANDLE SendErrorStreamToEventLog() {
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  if (!::CreatePipe(&reading, &writing, nullptr, 0)) return nullptr;
  std::thread(ForwardLines, reading).detach();

  ::SetStdHandle(STD_ERROR_HANDLE, writing);
  return writing;
}

DWORD WINAPI OnControl(DWORD control, DWORD /*type*/, void* /*data*/, void* /*context*/) {
  if (control != SERVICE_CONTROL_STOP && control != SERVICE_CONTROL_PRESHUTDOWN)
    return control == SERVICE_CONTROL_INTERROGATE ? NO_ERROR : ERROR_CALL_NOT_IMPLEMENTED;
  Report(SERVICE_STOP_PENDING);
  StopOnSignals().request_stop();
  return NO_ERROR;
}

void WINAPI Serve(DWORD /*count*/, wchar_t** /*arguments*/) {
  manager = ::RegisterServiceCtrlHandlerExW(win32::kServiceName, OnControl, nullptr);
  Report(SERVICE_START_PENDING);
  HANDLE errors = SendErrorStreamToEventLog();
  const Status status = (*service_work)([] { Report(SERVICE_RUNNING); });
  ::FlushFileBuffers(errors);  // Waits until all is read.
  status.ok() ? LogEvent(EVENTLOG_INFORMATION_TYPE, "stopped") : LogEvent(EVENTLOG_ERROR_TYPE, Message(status));
  Report(SERVICE_STOPPED, status.ok() ? 0 : absl::IsInvalidArgument(status) ? 2 : 1);
}

}  // namespace

Status RunAsService(const std::function<Status(const std::function<void()>&)>& serve) {
  service_work = &serve;
  std::wstring name = win32::kServiceName;
  const std::array<SERVICE_TABLE_ENTRYW, 2> services = {{{name.data(), Serve}, {}}};
  return ::StartServiceCtrlDispatcherW(services.data())
             ? Ok()
             : Invalid("only the service manager runs this command; use `dbdirector start` or `dbdirector run`");
}

}  // namespace dbe

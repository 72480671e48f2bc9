// Tells the service manager what to do with our service.
#include <absl/time/clock.h>

#include <array>
#include <memory>

#include "platform/service.h"
#include "platform/system.h"
#include "platform/windows/rights.h"
#include "platform/windows/win32.h"

namespace dbe {
namespace {

using Service = std::unique_ptr<SC_HANDLE__, decltype(&::CloseServiceHandle)>;

constexpr wchar_t kEventSourceKey[] = L"SYSTEM\\CurrentControlSet\\Services\\EventLog\\Application\\dbenterprise";
constexpr DWORD kRestartMilliseconds = 5000;
constexpr DWORD kShutdownMilliseconds = 40'000;
constexpr absl::Duration kServicePatience = absl::Seconds(90);

Status Outcome(bool succeeded, std::string_view action) {
  if (succeeded) return Ok();
  switch (::GetLastError()) {
    case ERROR_ACCESS_DENIED:
      return Refused("only an administrator can {} the service; use a prompt that is run as one", action);
    case ERROR_SERVICE_DOES_NOT_EXIST:
      return NotFound("the service is not installed; see `dbdirector install --help`");
    default:
      return win32::Outcome(false, action, "the service");
  }
}

StatusOr<Service> Manager(DWORD access, std::string_view action) {
  Service manager(::OpenSCManagerW(nullptr, nullptr, access), &::CloseServiceHandle);
  DBE_TRY(Outcome(manager != nullptr, action));
  return manager;
}

StatusOr<Service> Open(DWORD access, std::string_view action) {
  DBE_ASSIGN(const Service manager, Manager(SC_MANAGER_CONNECT, action));
  Service service(::OpenServiceW(manager.get(), win32::kServiceName, access | SERVICE_QUERY_STATUS),
                  &::CloseServiceHandle);
  DBE_TRY(Outcome(service != nullptr, action));
  return service;
}

// Returns whether it runs, once it is neither starting nor stopping.
StatusOr<bool> Settle(const Service& service) {
  for (const absl::Time deadline = absl::Now() + kServicePatience; absl::Now() < deadline;
       absl::SleepFor(absl::Milliseconds(20))) {
    SERVICE_STATUS status = {};
    DBE_TRY(Outcome(::QueryServiceStatus(service.get(), &status), "watch"));
    if (status.dwCurrentState == SERVICE_RUNNING || status.dwCurrentState == SERVICE_STOPPED)
      return status.dwCurrentState == SERVICE_RUNNING;
  }
  return Unavailable("the service is still starting or stopping; see the Application event log");
}

bool SetValue(const wchar_t* key, const wchar_t* name, const Path& value) {
  ::SetLastError(::RegSetKeyValueW(HKEY_LOCAL_MACHINE, key, name, REG_SZ, value.c_str(),
                                   static_cast<DWORD>((value.size() + 1) * sizeof(wchar_t))));
  return ::GetLastError() == ERROR_SUCCESS;
}

bool Describe(const Service& service) {
  std::wstring text = L"Caches change data and serves it to clients.";
  SERVICE_DESCRIPTIONW description = {text.data()};
  std::array<SC_ACTION, 1> actions = {{{SC_ACTION_RESTART, kRestartMilliseconds}}};  // The last one repeats.
  SERVICE_FAILURE_ACTIONSW after_crash = {INFINITE, nullptr, nullptr, actions.size(), actions.data()};
  SERVICE_PRESHUTDOWN_INFO shutdown = {kShutdownMilliseconds};
  return ::ChangeServiceConfig2W(service.get(), SERVICE_CONFIG_DESCRIPTION, &description) &&
         ::ChangeServiceConfig2W(service.get(), SERVICE_CONFIG_FAILURE_ACTIONS, &after_crash) &&
         ::ChangeServiceConfig2W(service.get(), SERVICE_CONFIG_PRESHUTDOWN_INFO, &shutdown);
}

}  // namespace

const char* const kDirectorInBackground =
    "dbdirector start, if this is the service's configuration; or start dbdirector run";

Status InstallService(const Path& config) {
  DBE_ASSIGN(const Service manager, Manager(SC_MANAGER_CONNECT | SC_MANAGER_CREATE_SERVICE, "install"));
  DBE_TRY(MakeDirectories(config.parent_path()));
  DBE_TRY(win32::CheckOwnerIsTrusted(config.parent_path()));
  if (Exists(config)) DBE_TRY(win32::CheckOwnerIsTrusted(config));
  const Path program = SiblingProgram("dbdirector");
  const std::wstring command = win32::CommandLine({program.string(), "service", "--config", config.string()});
  Service service(::CreateServiceW(manager.get(), win32::kServiceName, L"dbenterprise director", SERVICE_ALL_ACCESS,
                                   SERVICE_WIN32_OWN_PROCESS, SERVICE_AUTO_START, SERVICE_ERROR_NORMAL, command.c_str(),
                                   nullptr, nullptr, nullptr, win32::kServiceAccount, nullptr),
                  &::CloseServiceHandle);
  if (!service && ::GetLastError() == ERROR_SERVICE_EXISTS) {
    // An account that the operator has chosen stays.
    DBE_ASSIGN(service, Open(SERVICE_ALL_ACCESS, "install"));
    DBE_TRY(Outcome(::ChangeServiceConfigW(service.get(), SERVICE_NO_CHANGE, SERVICE_NO_CHANGE, SERVICE_NO_CHANGE,
                                           command.c_str(), nullptr, nullptr, nullptr, nullptr, nullptr, nullptr),
                    "install"));
  }
  return Outcome(service && Describe(service) && SetValue(win32::kServiceKey, L"Config", config) &&
                     SetValue(kEventSourceKey, L"EventMessageFile", program),
                 "install");
}

Status UninstallService() {
  DBE_TRY(StopInstalledService());
  DBE_ASSIGN(const Service service, Open(DELETE, "remove"));
  for (const wchar_t* key : {win32::kServiceKey, kEventSourceKey}) ::RegDeleteKeyW(HKEY_LOCAL_MACHINE, key);
  return Outcome(::DeleteService(service.get()), "remove");
}

Status StartInstalledService() {
  DBE_ASSIGN(const Service service, Open(SERVICE_START, "start"));
  DBE_ASSIGN(bool running, Settle(service));
  if (running) return Ok();
  const Path config = InstalledConfigPath();
  if (absl::IsNotFound(Inspect(config).status()))
    return Invalid("the service's configuration, {}, does not exist; write it with `dbenterprise init` in its folder",
                   config.string());
  const Status started = Outcome(::StartServiceW(service.get(), 0, nullptr), "start");
  DBE_ASSIGN(running, Settle(service));
  return running ? Ok()
                 : Refused("{}. The Application event log says why, and so may `dbdirector run --config \"{}\"`",
                           started.ok() ? "the service stopped as it started" : Message(started), config.string());
}

Status StopInstalledService() {
  DBE_ASSIGN(const Service service, Open(SERVICE_STOP, "stop"));
  DBE_ASSIGN(const bool running, Settle(service));
  SERVICE_STATUS status = {};
  if (running) DBE_TRY(Outcome(::ControlService(service.get(), SERVICE_CONTROL_STOP, &status), "stop"));
  return Settle(service).status();
}

}  // namespace dbe

#include "platform/system.h"

#include <bcrypt.h>
#include <fcntl.h>
#include <io.h>
#include <timeapi.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "platform/windows/win32.h"

namespace dbe {
namespace {

BOOL WINAPI OnConsoleEvent(DWORD event) {
  // A service is told when anyone logs off.
  if (event == CTRL_LOGOFF_EVENT) return TRUE;
  if (!StopOnSignals().request_stop() && event <= CTRL_BREAK_EVENT) std::_Exit(1);
  // After the other events, returning would end the process.
  if (event > CTRL_BREAK_EVENT) ::Sleep(INFINITE);
  return TRUE;
}

std::stop_source WatchSignals() {
  std::stop_source stop;
  ::SetConsoleCtrlHandler(OnConsoleEvent, TRUE);
  const std::optional<std::string> name = Environment(win32::kStopEventVariable);
  if (HANDLE event = name ? ::OpenEventA(SYNCHRONIZE, FALSE, name->c_str()) : nullptr) {
    std::thread([event, stop] {
      ::WaitForSingleObject(event, INFINITE);
      stop.request_stop();
    }).detach();
  }
  return stop;
}

}  // namespace

Status PrepareProcess() {
  // The manifest asks for this. It makes arguments, variables and the names that libraries open UTF-8.
  if (::GetACP() != CP_UTF8) return Refused("this program needs Windows 10 1903, Windows Server 2022 or later");
  WSADATA sockets = {};
  ::WSAStartup(MAKEWORD(2, 2), &sockets);
  ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  ::timeBeginPeriod(1);  // Or each short wait takes 16 ms.
  for (FILE* stream : {stdin, stdout, stderr}) ::_setmode(::_fileno(stream), _O_BINARY);
  ::SetConsoleOutputCP(CP_UTF8);
  if (DWORD mode = 0; ::GetConsoleMode(::GetStdHandle(STD_ERROR_HANDLE), &mode))
    ::SetConsoleMode(::GetStdHandle(STD_ERROR_HANDLE), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  return Ok();
}

// Files that libraries create take the rights of our folders, and sockets have no limit to raise.
void BecomeServer() {}

std::stop_source StopOnSignals() {
  static const std::stop_source stop = WatchSignals();
  return stop;
}

uint64_t RandomWord() {
  uint64_t word = 0;
  const NTSTATUS status =
      ::BCryptGenRandom(nullptr, reinterpret_cast<PUCHAR>(&word), sizeof word, BCRYPT_USE_SYSTEM_PREFERRED_RNG);
  DBE_CHECK(status == 0, "error {}", status);
  return word;
}

std::string HostName() {
  std::array<char, 256> name = {};
  DWORD size = name.size();
  ::GetComputerNameExA(ComputerNameDnsHostname, name.data(), &size);
  return name.data();
}

// Windows has no zoneinfo files, so the C library must say.
absl::TimeZone LocalZone() {
  absl::TimeZone zone;
  absl::LoadTimeZone("libc:localtime", &zone);
  return zone;
}

int ProcessId() { return static_cast<int>(::GetCurrentProcessId()); }

bool ErrorStreamIsTerminal() {
  DWORD mode = 0;
  return ::GetConsoleMode(::GetStdHandle(STD_ERROR_HANDLE), &mode);
}

Path SiblingProgram(const std::string& name) {
  std::wstring own(UNICODE_STRING_MAX_CHARS, L'\0');
  own.resize(::GetModuleFileNameW(nullptr, own.data(), own.size()));
  return Path(own).parent_path() / (name + ".exe");
}

// Not a fixed place under ProgramData, which any user could fill first.
Path InstalledConfigPath() {
  std::wstring path(UNICODE_STRING_MAX_CHARS, L'\0');
  DWORD size = path.size() * sizeof(wchar_t);
  ::RegGetValueW(HKEY_LOCAL_MACHINE, win32::kServiceKey, L"Config", RRF_RT_REG_SZ, nullptr, path.data(), &size);
  return path.c_str();
}

}  // namespace dbe

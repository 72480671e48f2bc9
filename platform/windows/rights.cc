#include "platform/windows/rights.h"

#include <aclapi.h>
#include <sddl.h>
#include <shlobj.h>

#include <array>
#include <memory>

#include "platform/native.h"
#include "platform/windows/win32.h"

namespace dbe {
namespace win32 {
namespace {

// What `sc showsid dbenterprise` prints. It follows from the name, so it can be used before the service exists.
constexpr char kServiceSid[] = "S-1-5-80-2620707635-358711960-322759875-4270436286-780725068";

using LocalMemory = std::unique_ptr<void, decltype(&::LocalFree)>;

std::string TextOf(PSID sid) {
  char* text = nullptr;
  DBE_CHECK(::ConvertSidToStringSidA(sid, &text), "error {}", ::GetLastError());
  const LocalMemory owned(text, &::LocalFree);
  return text;
}

std::string ThisUser() {
  HANDLE opened = nullptr;
  DBE_CHECK(::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &opened), "error {}", ::GetLastError());
  const Descriptor token = Own(opened);
  alignas(TOKEN_USER) std::array<char, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> user = {};
  DWORD size = 0;
  DBE_CHECK(::GetTokenInformation(opened, TokenUser, user.data(), user.size(), &size), "error {}", ::GetLastError());
  return TextOf(reinterpret_cast<TOKEN_USER*>(user.data())->User.Sid);
}

}  // namespace

SECURITY_ATTRIBUTES* PrivateRights() {
  static SECURITY_ATTRIBUTES rights = [] {
    std::string text = fmt::format("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;BA)(A;OICI;FA;;;SY)", ThisUser());
    if (::IsUserAnAdmin()) text += fmt::format("(A;OICI;FA;;;{})", kServiceSid);
    SECURITY_ATTRIBUTES made = {sizeof made};
    DBE_CHECK(::ConvertStringSecurityDescriptorToSecurityDescriptorA(text.c_str(), SDDL_REVISION_1,
                                                                     &made.lpSecurityDescriptor, nullptr),
              "error {}", ::GetLastError());
    return made;
  }();
  return &rights;
}

Status CheckOwnerIsTrusted(const Path& path) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR rights = nullptr;
  const DWORD error = ::GetNamedSecurityInfoW(LongName(path).c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION,
                                              &owner, nullptr, nullptr, nullptr, &rights);
  if (error != ERROR_SUCCESS) return SystemError(static_cast<int>(error), "inspect", path.string());
  const LocalMemory owned(rights, &::LocalFree);
  const std::string name = TextOf(owner);
  if (name == ThisUser() || name.starts_with("S-1-5-80-") /* a service */ ||
      ::IsWellKnownSid(owner, WinBuiltinAdministratorsSid) || ::IsWellKnownSid(owner, WinLocalSystemSid)) {
    return Ok();
  }
  return Refused("{} belongs to another user; look at what it holds, then take it over with `takeown /a /r /f`",
                 path.string());
}

}  // namespace win32

Status native::CopyRights(const Path& from, const Path& to) {
  const std::wstring source = win32::LongName(from);
  const std::wstring target = win32::LongName(to);
  constexpr SECURITY_INFORMATION kParts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
  DWORD size = 0;
  ::GetFileSecurityW(source.c_str(), kParts, nullptr, 0, &size);
  std::string rights(size, '\0');
  DBE_TRY(win32::Outcome(::GetFileSecurityW(source.c_str(), kParts, rights.data(), size, &size), "replace", from));
  ::SetFileSecurityW(target.c_str(), OWNER_SECURITY_INFORMATION, rights.data());
  return win32::Outcome(::SetFileSecurityW(target.c_str(), DACL_SECURITY_INFORMATION, rights.data()), "replace", from);
}

}  // namespace dbe

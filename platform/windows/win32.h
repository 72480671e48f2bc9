// Conversions between our types and those of Win32.
#pragma once

#include <absl/time/time.h>

#include <boost/nowide/convert.hpp>
#include <string>

#include "platform/file.h"

namespace dbe::win32 {

using boost::nowide::narrow;
using boost::nowide::widen;

inline HANDLE HandleOf(const Descriptor& descriptor) { return LongToHandle(descriptor.get()); }
inline Descriptor Own(HANDLE handle) { return handle == nullptr ? Descriptor() : Descriptor(HandleToLong(handle)); }
inline Descriptor Own(SOCKET socket) { return Descriptor(static_cast<int>(socket), Descriptor::Kind::kSocket); }

// Of file times.
inline constexpr absl::Time kEpoch = absl::FromUnixSeconds(-11'644'473'600);
inline constexpr absl::Duration kTick = absl::Nanoseconds(100);

// With the calling thread's last error.
Status Outcome(bool succeeded, std::string_view action, const Path& subject);

// In the form that has no limit on length and no special names.
std::wstring LongName(const Path& path);

// Others may read, write, rename and remove it meanwhile, unless `sharing` says otherwise. A new file is private.
// Folders open too.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
Descriptor Open(const Path& path, DWORD access, DWORD disposition = OPEN_EXISTING, DWORD flags = 0,
                DWORD sharing = kShareAll);
StatusOr<FileFacts> FactsOf(const Descriptor& file, const Path& path);
// As they are on the disk, in no order.
StatusOr<std::vector<std::string>> NamesInFolder(const Path& folder);

// As a program's C runtime will split it again.
std::wstring CommandLine(const std::vector<std::string>& words);

// Names the event by which a parent asks this process to stop.
inline constexpr char kStopEventVariable[] = "DBENTERPRISE_STOP_EVENT";

inline constexpr wchar_t kServiceName[] = L"dbenterprise";
inline constexpr wchar_t kServiceAccount[] = L"NT SERVICE\\dbenterprise";
inline constexpr wchar_t kServiceKey[] = L"SYSTEM\\CurrentControlSet\\Services\\dbenterprise\\Parameters";

}  // namespace dbe::win32

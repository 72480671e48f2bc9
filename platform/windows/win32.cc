#include "platform/windows/win32.h"

#include <boost/system/error_code.hpp>

#include "platform/windows/rights.h"

namespace dbe {

Descriptor::~Descriptor() {
  if (!valid()) return;
  const DWORD error = ::GetLastError();
  kind_ == Kind::kSocket ? ::closesocket(number_) : ::CloseHandle(LongToHandle(number_));
  ::SetLastError(error);
}

Status SystemError(int number, std::string_view action, std::string_view subject) {
  constexpr int kOverQuota = 1295;  // MinGW-w64 10 lacks the name.
  StatusCode code = StatusCode::kFailedPrecondition;
  if (number == ERROR_FILE_NOT_FOUND || number == ERROR_PATH_NOT_FOUND || number == ERROR_DELETE_PENDING)
    code = StatusCode::kNotFound;
  if (number == ERROR_DISK_FULL || number == ERROR_HANDLE_DISK_FULL || number == kOverQuota)
    code = StatusCode::kResourceExhausted;
  if (number == ERROR_SHARING_VIOLATION || number == ERROR_LOCK_VIOLATION)
    return Unavailable("cannot {} {}: another program has it open", action, subject);
  return Error(code, "cannot {} {}: {}", action, subject, boost::system::system_category().message(number));
}

namespace win32 {

Status Outcome(bool succeeded, std::string_view action, const Path& subject) {
  const auto error = static_cast<int>(::GetLastError());
  return succeeded ? Ok() : SystemError(error, action, subject.string());
}

std::wstring LongName(const Path& path) {
  if (path.native().starts_with(LR"(\\?\)")) return path.native();
  std::wstring full(::GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  full.resize(::GetFullPathNameW(path.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr));
  if (full.starts_with(LR"(\\.\)")) return full;  // A device, such as NUL.
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

Descriptor Open(const Path& path, DWORD access, DWORD disposition, DWORD flags, DWORD sharing) {
  const bool creates = disposition != OPEN_EXISTING;
  return Own(::CreateFileW(LongName(path).c_str(), access, sharing, creates ? PrivateRights() : nullptr, disposition,
                           flags | (creates ? 0 : FILE_FLAG_BACKUP_SEMANTICS), nullptr));
}

StatusOr<FileFacts> FactsOf(const Descriptor& file, const Path& path) {
  BY_HANDLE_FILE_INFORMATION facts = {};
  FILE_BASIC_INFO times = {};
  DBE_TRY(Outcome(file.valid() && ::GetFileInformationByHandle(HandleOf(file), &facts) &&
                      ::GetFileInformationByHandleEx(HandleOf(file), FileBasicInfo, &times, sizeof times),
                  "inspect", path));
  const auto time = [](LARGE_INTEGER ticks) { return kEpoch + ticks.QuadPart * kTick; };
  const bool is_folder = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileFacts{.size = uint64_t{facts.nFileSizeHigh} << 32 | facts.nFileSizeLow,
                   .modified = time(times.LastWriteTime),
                   .changed = time(times.ChangeTime.QuadPart == 0 ? times.LastWriteTime : times.ChangeTime),
                   .identity = fmt::format("{}-{}", facts.nFileIndexHigh, facts.nFileIndexLow),
                   .is_regular = !is_folder,
                   .is_folder = is_folder,
                   .mode = is_folder ? 0700U : 0600U,
                   .names = facts.nNumberOfLinks};
}

// FindFirstFile would keep others from removing the folder meanwhile.
StatusOr<std::vector<std::string>> NamesInFolder(const Path& folder) {
  const Descriptor opened = Open(folder, FILE_LIST_DIRECTORY);
  DBE_TRY(Outcome(opened.valid(), "list", folder));
  std::vector<std::string> names;
  std::string entries(64 << 10, '\0');
  while (::GetFileInformationByHandleEx(HandleOf(opened), FileIdBothDirectoryInfo, entries.data(), entries.size())) {
    for (size_t at = 0, step = 1; step != 0; at += step) {
      const auto& entry = reinterpret_cast<const FILE_ID_BOTH_DIR_INFO&>(entries[at]);
      std::string name = narrow(entry.FileName, entry.FileNameLength / sizeof(wchar_t));
      if (name != "." && name != "..") names.push_back(std::move(name));
      step = entry.NextEntryOffset;
    }
  }
  DBE_TRY(Outcome(::GetLastError() == ERROR_NO_MORE_FILES || ::GetLastError() == ERROR_FILE_NOT_FOUND, "list", folder));
  return names;
}

std::wstring CommandLine(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    line += line.empty() ? "\"" : " \"";
    size_t backslashes = 0;  // They are doubled only before a quote.
    for (const char c : word) {
      if (c == '"') line.append(backslashes + 1, '\\');
      backslashes = c == '\\' ? backslashes + 1 : 0;
      line += c;
    }
    line.append(backslashes, '\\') += '"';
  }
  return widen(line);
}

}  // namespace win32
}  // namespace dbe

#include "platform/sqlite_files.h"

#include <sqlite3.h>

namespace dbe {
namespace {

HANDLE WINAPI OpenRemovable(LPCWSTR name, DWORD access, DWORD sharing, LPSECURITY_ATTRIBUTES rights, DWORD disposition,
                            DWORD flags, HANDLE like) {
  return ::CreateFileW(name, access, sharing | FILE_SHARE_DELETE, rights, disposition, flags, like);
}

}  // namespace

const char* SqliteVfs() {
  static const char* const name = [] {
    sqlite3_vfs* vfs = sqlite3_vfs_find("win32-longpath");
    vfs->xSetSystemCall(vfs, "CreateFileW", reinterpret_cast<sqlite3_syscall_ptr>(&OpenRemovable));
    return vfs->zName;
  }();
  return name;
}

}  // namespace dbe

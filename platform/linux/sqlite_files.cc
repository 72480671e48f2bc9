#include "platform/sqlite_files.h"

namespace dbe {

const char* SqliteVfs() { return "unix"; }

}  // namespace dbe

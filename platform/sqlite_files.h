#pragma once

namespace dbe {

// The VFS with which SQLite treats files as this folder does: any path will do, and an open file can be removed.
const char* SqliteVfs();

}  // namespace dbe

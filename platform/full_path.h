#pragma once

#include <boost/filesystem/operations.hpp>

#include "platform/file.h"

namespace dbe {

// Absolute, without ".", ".." or a final separator, and with the system's own separator. Links are not looked at.
inline Path FullPath(const Path& path, const Path& from = boost::filesystem::current_path()) {
  const Path full = boost::filesystem::absolute(path, from).lexically_normal().make_preferred();
  return full.filename_is_dot() ? full.parent_path() : full;
}

}  // namespace dbe

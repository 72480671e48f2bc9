#pragma once

#include <boost/filesystem/operations.hpp>

#include "platform/file.h"

namespace dbe {

// Absolute, without "." and "..", and with the system's own separator. Links are not looked at.
inline Path FullPath(const Path& path, const Path& from = boost::filesystem::current_path()) {
  return boost::filesystem::absolute(path, from).lexically_normal().make_preferred();
}

}  // namespace dbe

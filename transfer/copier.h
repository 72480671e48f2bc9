// Makes one end like another, sending only the files, and the parts of files, that it lacks.
#pragma once

#include <stop_token>

#include "transfer/file_end.h"

namespace dbe {

struct Copied {
  uint64_t files = 0;
  uint64_t unchanged_files = 0;  // By size and time.
  uint64_t sent_bytes = 0;
  uint64_t resumed_bytes = 0;
};

// It outlasts a short break of the link.
StatusOr<Copied> Copy(FileEnd& from, FileEnd& to, const std::stop_token& stop);

}  // namespace dbe

#include "client/target.h"

#include <boost/filesystem/operations.hpp>

#include "client/sqlite/sqlite_target.h"
#include "sql/sqlite.h"

namespace dbe {

StatusOr<std::unique_ptr<Target>> OpenTarget(const std::string& url, const std::string& source) {
  if (const std::optional<Path> file = sqlite::FileOfUrl(url, boost::filesystem::current_path()))
    return OpenSqliteTarget(*file, source);
  return Invalid("--to takes sqlite:FILE");
}

}  // namespace dbe

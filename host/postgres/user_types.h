#pragma once

#include <map>
#include <vector>

#include "audit/layout.h"
#include "dbenterprise/v1/storage.pb.h"
#include "sql/postgres.h"

namespace dbe {

// The enums, domains, ranges, composites and extension types of a database.
class UserTypes {
 public:
  static StatusOr<UserTypes> Read(const postgres::Connection& connection);

  // Gives the column all that its type needs, and the marks what would change its values without a trace in the log.
  void Describe(uint32_t oid, pb::Column& column, pb::CaptureMarks& marks) const;

 private:
  struct Type {
    pb::UserType definition;  // Without `create` for an array, which comes with its element.
    std::vector<uint32_t> parts;
    std::vector<std::string> marks;
  };

  std::map<uint32_t, Type> types_;
};

}  // namespace dbe

// What the console's page can ask for, once it has signed in.
#pragma once

#include <mutex>

#include "audit/json.h"
#include "dbenterprise/v1/console.pb.h"
#include "director/children.h"
#include "director/config_keeper.h"

namespace dbe {

class ConsoleCalls {
 public:
  ConsoleCalls(const ConfigKeeper& keeper, OrderedCaching& caching) : keeper_(keeper), caching_(caching) {}

  // Gives a JSON object. Any thread may call it.
  StatusOr<std::string> Answer(const std::string& name, const pb::ConsoleRequest& request);

 private:
  Status Perform(const std::string& name, const pb::ConsoleRequest& request, JsonLines& out);
  Status StartCaching(const Config& config, const pb::ConsoleRequest& request);
  Status Save(const Config& config, const pb::ConsoleRequest& request);

  const ConfigKeeper& keeper_;
  OrderedCaching& caching_;
  std::mutex saving_;
};

}  // namespace dbe

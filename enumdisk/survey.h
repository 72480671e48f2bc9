// What enumdisk finds.
#pragma once

#include <map>
#include <optional>

#include "config/config.h"
#include "enumdisk/trail_search.h"
#include "platform/volumes.h"

namespace dbe {

struct Survey {
  struct VolumeRow {
    Volume volume;
    StatusOr<VolumeSpace> space;
    bool searched_in_part = false;
  };
  std::vector<VolumeRow> volumes;
  std::map<Path, FoundTrail> trails;
  std::map<Path, std::vector<std::string>> direct_readers;  // The base sources that read each folder directly.
};

// Without `folders`, it looks at those of the configuration, and at each volume for a moment.
Survey TakeSurvey(const std::optional<Config>& config, const std::vector<std::string>& folders);

void PrintSurvey(const Survey& survey);
Status PrintSurveyAsJson(const Survey& survey);

}  // namespace dbe

#include "cli/program.h"
#include "enumdisk/survey.h"
#include "platform/log.h"

int main(int argc, char** argv) {
  dbe::Program program("enumdisk",
                       "Lists this machine's volumes and the audit trails that can be read on them. It writes nothing.",
                       {"enumdisk", "enumdisk --json /mnt/db1"});
  std::vector<std::string> folders;
  bool json = false;
  program
      .Only([&]() -> dbe::Status {
        const dbe::StatusOr<dbe::Config> config = program.Load();
        if (!config.ok() && program.config_was_given()) return config.status();
        if (!config.ok() && dbe::Exists(program.config_file()))
          dbe::LogWarning("going on without the configuration: {}", dbe::Message(config.status()));
        const dbe::Survey survey = TakeSurvey(config.ok() ? std::optional(*config) : std::nullopt, folders);
        if (json) return PrintSurveyAsJson(survey);
        PrintSurvey(survey);
        return dbe::Ok();
      })
      .Arguments("DIR", folders, "Search only these for trails, and whole")
      .Flag("--json", json, "For scripts");
  return program.Run(argc, argv);
}

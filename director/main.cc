#include "cli/output.h"
#include "cli/program.h"
#include "director/director.h"
#include "platform/log.h"
#include "platform/service.h"
#include "platform/system.h"

namespace dbe {
namespace {

// A service can tell its reason for stopping only to the event log.
Status Start() {
  const Status started = StartInstalledService();
  if (absl::IsFailedPrecondition(started) && Exists(InstalledConfigPath())) {
    if (const Status loaded = LoadConfig(InstalledConfigPath()).status(); absl::IsInvalidArgument(loaded))
      return loaded;
  }
  return started;
}

void AddServiceCommands(Program& program) {
  program
      .Add("install", "Windows: make it a service that starts at boot",
           [&]() -> Status {
             DBE_TRY(InstallService(program.config_file()));
             if (const Status status = program.Load().status(); !status.ok())
               LogWarning("the service cannot start yet: {}", Message(status));
             PrintLine("the service reads {}", program.config_file().string());
             return Ok();
           })
      .Examples({R"(dbdirector install --config D:\shop\dbenterprise.toml)"});
  program.Add("uninstall", "Windows: stop and remove the service. Its files stay", UninstallService)
      .Examples({"dbdirector uninstall"});
  program.Add("start", "Windows: start the service, and wait until it listens", Start).Examples({"dbdirector start"});
  program.Add("stop", "Windows: stop the service at quiet points", StopInstalledService).Examples({"dbdirector stop"});
  const auto serve = [&](const std::function<void()>& ready) -> Status {
    DBE_ASSIGN(const Config config, program.Load());
    return RunDirector(config, ready);
  };
  program.Add("service", "", [serve] { return RunAsService(serve); }).Hidden();
}

}  // namespace
}  // namespace dbe

int main(int argc, char** argv) {
  dbe::Program program(
      "dbdirector",
      "The director: owns the port, hands clients to workers, and keeps the host and the caching running.",
      {"dbdirector run"});
  program
      .Add("run", "Run in the foreground. SIGTERM or Ctrl-C stops it at quiet points",
           [](const dbe::Config& config) { return dbe::RunDirector(config, [] {}); })
      .Examples({"dbdirector run", "dbdirector run --config /srv/shop/dbenterprise.toml"});
  dbe::AddServiceCommands(program);
  return program.Run(argc, argv);
}

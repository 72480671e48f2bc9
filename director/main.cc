#include "cli/program.h"
#include "director/director.h"
#include "platform/service.h"

namespace dbe {
namespace {

void AddServiceCommands(Program& program) {
  program
      .Add("install", "Windows: make it a service that starts at boot",
           [&] { return InstallService(program.config_file()); })
      .Examples({R"(dbdirector install --config D:\shop\dbenterprise.toml)"});
  program.Add("uninstall", "Windows: stop and remove the service. Its files stay", UninstallService)
      .Examples({"dbdirector uninstall"});
  program.Add("start", "Windows: start the service, and wait until it listens", StartInstalledService)
      .Examples({"dbdirector start"});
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

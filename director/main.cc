#include "cli/program.h"
#include "director/director.h"

int main(int argc, char** argv) {
  dbe::Program program(
      "dbdirector",
      "The director: owns the port, hands clients to workers, and keeps the host and the caching running.",
      {"dbdirector run"});
  program.Add("run", "Run in the foreground. SIGTERM or Ctrl-C stops it at quiet points", dbe::RunDirector)
      .Examples({"dbdirector run", "dbdirector run --config /srv/shop/dbenterprise.toml"});
  return program.Run(argc, argv);
}

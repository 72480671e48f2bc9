#include "platform/service.h"

namespace dbe {
namespace {

Status UseSystemd(std::string_view verb) {
  return Invalid("this command is for Windows; here, use the package's unit: systemctl {} dbdirector", verb);
}

}  // namespace

const char* const kDirectorInBackground = "dbdirector run &";

Status InstallService(const Path& /*config*/) { return UseSystemd("enable"); }
Status UninstallService() { return UseSystemd("disable --now"); }
Status StartInstalledService() { return UseSystemd("start"); }
Status StopInstalledService() { return UseSystemd("stop"); }
Status RunAsService(const std::function<Status(const std::function<void()>&)>& /*serve*/) {
  return UseSystemd("start");
}

}  // namespace dbe

// The director as a Windows service. On Linux, where systemd does this, each call only says so.
#pragma once

#include <functional>
#include <string>

#include "platform/file.h"

namespace dbe {

// What a user types to that end.
extern const char* const kDirectorInBackground;

// It starts at boot, under an account of its own, and again after a crash. Programs then find `config` by themselves.
Status InstallService(const Path& config);
// Stops it first, and leaves all files.
Status UninstallService();
// Both wait until it is so.
Status StartInstalledService();
Status StopInstalledService();

// For the process that the service manager starts. `serve` calls its argument once it takes connections, and must
// return after a request through StopOnSignals. Standard error, that of children too, goes to the event log.
Status RunAsService(const std::function<Status(const std::function<void()>& ready)>& serve);

}  // namespace dbe

// Facts about this process and machine.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "platform/file.h"

namespace dbe {

// Each program calls it first.
Status PrepareProcess();

// For servers: files that libraries create are private too, and as many sockets may be open as the system allows.
void BecomeServer();

// Turns SIGTERM and Ctrl-C into a stop request; a second one ends the process. Call it first before any thread
// starts; later calls give the same source.
std::stop_source StopOnSignals();

// False if a stop was requested first.
bool SleepUnlessStopped(const std::stop_token& stop, absl::Duration duration);

// From the system's secure generator.
uint64_t RandomWord();
std::string RandomHex(size_t bytes);

std::optional<std::string> Environment(const std::string& name);
std::string HostName();
absl::TimeZone LocalZone();
int ProcessId();
bool ErrorStreamIsTerminal();
// One of the product's programs, in the folder of the running one.
Path SiblingProgram(const std::string& name);
// Where the installed servers have theirs. It need not exist.
Path InstalledConfigPath();

}  // namespace dbe

// Comes first in every file that is compiled for Windows. gRPC includes windows.h anyway, and its macros would
// otherwise rename our functions in some files and not in others.
#pragma once

#define NOGDI
#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <winsock2.h>

#undef GetMessage
#undef ReplaceFile
#undef Yield

# Cross-compiles for 64-bit Windows with MinGW-w64. CMAKE_FIND_ROOT_PATH names the folder that libraries.sh fills.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
# The group spares us the order of some hundred static libraries.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -s -Wl,--start-group")
set(CMAKE_CXX_STANDARD_LIBRARIES "-Wl,--end-group" CACHE STRING "")
set(CMAKE_C_STANDARD_LIBRARIES "-Wl,--end-group" CACHE STRING "")

list(APPEND CMAKE_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_FIND_ROOT_PATH)
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_FIND_ROOT_PATH}/lib/pkgconfig)

cmake_minimum_required(VERSION 4.4)
project(dbenterprise VERSION 0.1.0 LANGUAGES C CXX)

# Debian's MinGW is older, so the code keeps to the part of C++23 that GCC 12 has too.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT MINGW AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "This needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
option(DBE_WARNINGS_ARE_ERRORS "Fail the build on a compiler warning" OFF)
option(DBE_TESTS "Build the unit tests" ON)
option(DBE_ONLY_PLATFORM "Build platform/ and its tests alone, which need few libraries" OFF)

set(DBE_SANITIZE "" CACHE STRING "Clang's sanitizers to build with. With fuzzer-no-link among them, the fuzzers are built too")
if(DBE_SANITIZE)
  add_compile_options(-fsanitize=${DBE_SANITIZE} -fno-sanitize-recover=all -O1 -gline-tables-only
    -fno-sanitize=pointer-overflow  # RapidJSON adds to a null pointer to size its first buffer.
    -U__SANITIZE_THREAD__  # It would give the maps of Protobuf another layout than its library has.
    -w -DFMT_HEADER_ONLY)  # Clang names some of fmt's templates otherwise than GCC, which built the library.
  add_link_options(-fsanitize=${DBE_SANITIZE})
endif()

include(cmake/libraries.cmake)

if(WIN32)
  enable_language(RC)
  add_compile_definitions(_WIN32_WINNT=0x0A00 U_STATIC_IMPLEMENTATION)
  # Without a futex, libstdc++ 12's own semaphore loses wake-ups, and a std::stop_callback could wait for ever.
  add_compile_definitions(_GLIBCXX_USE_POSIX_SEMAPHORE=1)
  # MinGW cannot align the stack for wide vectors. Threads get the stack that they have on Linux.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include platform/windows/prelude.h>"
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wa,-muse-unaligned-vector-move>")
  add_link_options($<IF:$<BOOL:${MINGW}>,LINKER:--stack=8388608,LINKER:/STACK:8388608>)
  # From C++23 on, MinGW 12 has type_info's operator== both inline and in its static library.
  add_link_options($<$<BOOL:${MINGW}>:LINKER:--allow-multiple-definition>)
else()
  # The client library is linked from the same objects as the programs. gRPC brings -pthread to some targets, and all
  # must agree with the precompiled header.
  add_compile_options(-fPIC -fno-semantic-interposition -pthread)
  add_link_options(LINKER:--as-needed)  # Each library that is loaded slows every start.
endif()

add_compile_options(-Wno-cpp)  # Debian's Abseil includes <ciso646>.

include(GNUInstallDirs)
include_directories(${PROJECT_SOURCE_DIR})
if(NOT DBE_ONLY_PLATFORM)
  add_subdirectory(proto)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${DBE_WARNINGS_ARE_ERRORS}>:-Werror>)
# GCC gives these falsely, inside std::string and std::optional.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
if(MINGW)
  add_compile_options(-Wno-restrict -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
endif()

# Without this, ccache cannot cache what uses a precompiled header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)

if(WIN32)
  set(other_system linux)
else()
  set(other_system windows)
endif()

# One library from the sources in the calling folder, and the program from its main.cc if PROGRAM is given.
function(dbe_folder name)
  cmake_parse_arguments(ARG "" "PROGRAM" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/(main|library/client)\\.cc$|/platform/${other_system}/")
  add_library(dbe_${name} STATIC ${sources})
  target_link_libraries(dbe_${name} PUBLIC ${ARG_USES})
  if(name STREQUAL "audit")
    target_precompile_headers(dbe_audit PRIVATE <algorithm> <functional> <map> <memory> <optional> <span> <thread>
      <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/time/clock.h> <boost/filesystem/path.hpp>
      <fmt/core.h> <google/protobuf/message.h> <google/protobuf/map_field_inl.h> <google/protobuf/repeated_field.h>)
  elseif(TARGET dbe_audit)
    target_precompile_headers(dbe_${name} REUSE_FROM dbe_audit)
  endif()
  if(ARG_PROGRAM)
    add_executable(${ARG_PROGRAM} main.cc)
    target_link_libraries(${ARG_PROGRAM} PRIVATE dbe_${name})
    install(TARGETS ${ARG_PROGRAM})
  endif()
endfunction()

# A folder includes only from those before it.
set(folders platform sql audit filter records cache config rpc cli transfer host enterprise director client enumdisk)
if(DBE_ONLY_PLATFORM)
  set(folders platform)
endif()
foreach(folder ${folders})
  add_subdirectory(${folder})
endforeach()

if(DBE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

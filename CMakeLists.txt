cmake_minimum_required(VERSION 3.25)
project(dbenterprise VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
option(DBE_WARNINGS_ARE_ERRORS "Fail the build on a compiler warning" OFF)
option(DBE_TESTS "Build the unit tests" ON)

set(DBE_SANITIZE "" CACHE STRING "Clang's sanitizers to build with. With fuzzer-no-link among them, the fuzzers are built too")
if(DBE_SANITIZE)
  add_compile_options(-fsanitize=${DBE_SANITIZE} -fno-sanitize-recover=all -O1 -gline-tables-only
    -fno-sanitize=pointer-overflow  # RapidJSON adds to a null pointer to size its first buffer.
    -U__SANITIZE_THREAD__  # It would give the maps of Protobuf another layout than its library has.
    -w -DFMT_HEADER_ONLY)  # Clang names some of fmt's templates otherwise than GCC, which built the library.
  add_link_options(-fsanitize=${DBE_SANITIZE})
endif()

find_package(absl REQUIRED)
find_package(Boost 1.74 REQUIRED COMPONENTS filesystem)
find_package(ICU REQUIRED COMPONENTS uc data)
find_package(pegtl 3 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET libcrypto libssl)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_library(PG_QUERY libpg_query.a REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# The client library is linked from the same objects as the programs.
add_compile_options(-fPIC -fno-semantic-interposition)

include(GNUInstallDirs)
include_directories(${PROJECT_SOURCE_DIR})
add_subdirectory(proto)

# GCC 12 gives those that are turned off falsely, inside std::string and std::optional.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized;-Wno-array-bounds;-Wno-stringop-overflow;-Wno-stringop-overread>"
  $<$<BOOL:${DBE_WARNINGS_ARE_ERRORS}>:-Werror>)

# Without this, ccache cannot cache what uses a precompiled header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
# gRPC brings this to some targets, and all must agree with the precompiled header.
add_compile_options(-pthread)

# One library from the sources in the calling folder, and the program from its main.cc if PROGRAM is given.
function(dbe_folder name)
  cmake_parse_arguments(ARG "" "PROGRAM" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/(main|library/client)\\.cc$")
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
foreach(folder platform sql audit filter records cache config rpc cli transfer host enterprise director client enumdisk)
  add_subdirectory(${folder})
endforeach()

if(DBE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

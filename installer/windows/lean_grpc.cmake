# Included in gRPC's own build, which it shortens by more than half: no service mesh, and common headers compiled once.
add_compile_definitions(GRPC_NO_XDS GRPC_NO_RLS GRPC_ARES=0)

function(make_lean)
  foreach(target grpc grpc++)
    get_target_property(sources ${target} SOURCES)
    set(load_reports ${sources})  # Every channel can parse these.
    list(FILTER load_reports INCLUDE REGEX "upb-generated/xds/.*/orca/")
    list(FILTER sources EXCLUDE REGEX "xds|rbac|envoy|rls|google_c2p|upbdefs-generated|transport/binder")
    list(APPEND sources ${load_reports})
    set_target_properties(${target} PROPERTIES SOURCES "${sources}")
    set(headers <grpc/support/port_platform.h> <algorithm> <functional> <map> <memory> <set> <vector>
      <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
      <src/core/lib/config/core_configuration.h> <src/core/lib/transport/transport.h>)
    list(TRANSFORM headers REPLACE "<(.*)>" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
    target_precompile_headers(${target} PRIVATE ${headers})
  endforeach()
endfunction()
cmake_language(DEFER CALL make_lean)

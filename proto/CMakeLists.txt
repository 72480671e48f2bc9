set(protos "")
set(generated "")
foreach(name audit storage replication control record_files transfer console)
  list(APPEND protos ${CMAKE_CURRENT_SOURCE_DIR}/dbenterprise/v1/${name}.proto)
  foreach(suffix pb.h pb.cc grpc.pb.h grpc.pb.cc)
    list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/dbenterprise/v1/${name}.${suffix})
  endforeach()
endforeach()

add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. --grpc_out=.
          --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${protos}
  DEPENDS ${protos})
add_custom_target(dbe_proto_sources DEPENDS ${generated})

list(FILTER generated EXCLUDE REGEX "(audit|storage|record_files|console)\\.grpc")  # They have no service.
add_library(dbe_proto STATIC ${generated})
set_target_properties(dbe_proto PROPERTIES UNITY_BUILD OFF)
add_dependencies(dbe_proto dbe_proto_sources)
target_include_directories(dbe_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dbe_proto PUBLIC protobuf::libprotobuf PkgConfig::GRPC)
install(DIRECTORY dbenterprise DESTINATION ${CMAKE_INSTALL_DATADIR}/dbenterprise/proto)

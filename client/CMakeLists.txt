dbe_folder(client USES dbe_host PkgConfig::RDKAFKA PROGRAM dbclient)
if(WIN32)
  return()
endif()

# The installed library. It shows only what its one header declares, so its users need none of our dependencies' headers.
add_library(client SHARED library/client.cc)
target_link_libraries(client PRIVATE dbe_client)
target_link_options(client PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(client PUBLIC cxx_std_23)
target_sources(client PUBLIC FILE_SET HEADERS BASE_DIRS library FILES library/dbenterprise/client.h)
set_target_properties(client PROPERTIES OUTPUT_NAME dbenterprise_client CXX_VISIBILITY_PRESET hidden
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/dbenterprise)
write_basic_package_version_file(dbenterpriseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS client EXPORT dbenterprise FILE_SET HEADERS)
install(EXPORT dbenterprise NAMESPACE dbenterprise:: FILE dbenterpriseConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dbenterpriseConfigVersion.cmake DESTINATION ${package})

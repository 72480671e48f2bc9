dbe_folder(platform USES absl::statusor absl::strings absl::time absl::flat_hash_map absl::flat_hash_set
  Boost::filesystem spdlog::spdlog SQLite3::SQLite3 Threads::Threads)

if(DBE_ONLY_PLATFORM)
  # OpenSSL would take longer to build than all the rest.
  set_source_files_properties(digest.cc PROPERTIES HEADER_FILE_ONLY ON)
else()
  target_link_libraries(dbe_platform PUBLIC PkgConfig::OPENSSL)
endif()

if(WIN32)
  target_link_libraries(dbe_platform PUBLIC bcrypt mpr mswsock winmm ws2_32)
  target_sources(dbe_platform INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${CMAKE_CURRENT_SOURCE_DIR}/windows/program.rc>)
endif()

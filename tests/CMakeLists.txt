# Unit tests. The tests that drive the real programs are the Python files beside them; `./dev test` runs both.
find_package(GTest REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE dbe_enterprise GTest::gmock GTest::gtest_main)
target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h> <absl/status/statusor.h> <fmt/core.h>
  <google/protobuf/message.h> <google/protobuf/map_field_inl.h>)
target_compile_options(unit_tests PRIVATE -O1)
add_test(NAME unit_tests COMMAND unit_tests)

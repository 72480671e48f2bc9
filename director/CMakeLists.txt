dbe_folder(director USES dbe_enterprise httplib prometheus-cpp::core PROGRAM dbdirector)

file(GLOB web_files CONFIGURE_DEPENDS console/web/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web_files})
set(entries "")
foreach(file ${web_files})
  get_filename_component(name ${file} NAME)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"web(${text})web\"},\n")
endforeach()
file(CONFIGURE OUTPUT web_files.cc @ONLY CONTENT [[
#include "director/console/web_files.h"
std::vector<dbe::WebFile> dbe::WebFiles() { return {@entries@}; }
]])
target_sources(dbe_director PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/web_files.cc)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/web_files.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)

add_executable(tensorctl_cli ${sources})
set_target_properties(tensorctl_cli PROPERTIES OUTPUT_NAME tensorctl)
target_link_libraries(tensorctl_cli PRIVATE tensorctl::tensorctl CLI11::CLI11 fmt::fmt)
set_source_files_properties(parse.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORCTL_VERSION="${PROJECT_VERSION}")
tensorctl_warnings(tensorctl_cli)

install(TARGETS tensorctl_cli RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

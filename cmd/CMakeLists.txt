find_package(CLI11 REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

add_executable(tensorctl_cli ${sources})
set_target_properties(tensorctl_cli PROPERTIES OUTPUT_NAME tensorctl INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(tensorctl_cli PRIVATE tensorctl::tensorctl CLI11::CLI11 fmt::fmt)
# Each shared library adds to the time of every command, and Highway's, which only assertions call,
# adds 5 ms. Those that parse others' files stay shared, as they need the system's updates.
target_link_options(tensorctl_cli PRIVATE LINKER:--as-needed)
if(TENSORCTL_QUICK_START AND NOT TENSORCTL_SANITIZE)
  target_link_options(tensorctl_cli PRIVATE -static-libstdc++ -static-libgcc)
  target_compile_definitions(tensorctl_cli PRIVATE TENSORCTL_QUICK_START)
  foreach(name deflate pcre2-8 utf8proc)
    find_library(tensorctl_static_${name} lib${name}.a)
    if(tensorctl_static_${name})
      target_link_libraries(tensorctl_cli PRIVATE ${tensorctl_static_${name}})
    endif()
  endforeach()
endif()
target_include_directories(tensorctl_cli PRIVATE .)
target_compile_definitions(tensorctl_cli PRIVATE TENSORCTL_VERSION="${PROJECT_VERSION}")
# The first takes as long as all the others together, so it is compiled beside them.
set_source_files_properties(options/parse.cpp static_fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tensorctl_compile(tensorctl_cli)

if(NOT TENSORCTL_INSTALL)
  return()
endif()
install(TARGETS tensorctl_cli)
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()

# Installs in `folder`, as `file`, what the program prints when it is given the other arguments.
function(install_printed file folder)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/printed/${file})
  add_custom_command(OUTPUT ${path} COMMAND tensorctl_cli ${ARGN} > ${path} DEPENDS tensorctl_cli)
  target_sources(tensorctl_printed PRIVATE ${path})
  install(FILES ${path} DESTINATION ${folder})
endfunction()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/printed)
add_custom_target(tensorctl_printed ALL)
install_printed(tensorctl.1 ${CMAKE_INSTALL_MANDIR}/man1 manual)
install_printed(tensorctl ${CMAKE_INSTALL_DATADIR}/bash-completion/completions completions bash)
install_printed(_tensorctl ${CMAKE_INSTALL_DATADIR}/zsh/site-functions completions zsh)
install_printed(tensorctl.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d completions fish)
# Under /usr, Debian's zsh looks only here.
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/printed/_tensorctl
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

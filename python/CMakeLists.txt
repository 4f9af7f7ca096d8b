find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${sources} ../cmd/static_fmt.cpp)
target_link_libraries(_core PRIVATE tensorctl::tensorctl fmt::fmt)
target_compile_definitions(_core PRIVATE TENSORCTL_QUICK_START TENSORCTL_VERSION="${PROJECT_VERSION}")
# The C++ runtime that a conda Python loads is often older than the compiler's. Nothing is exported
# but the entry point, so that ours meets no other.
target_link_options(_core PRIVATE -static-libstdc++ LINKER:--as-needed LINKER:-Bsymbolic
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_source_files_properties(../cmd/static_fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tensorctl_compile(_core)

if(NOT SKBUILD)
  return()
endif()

find_program(PATCHELF patchelf REQUIRED)
find_library(CURL_LIBRARY libcurl.so.4 REQUIRED)
find_library(EXPAT_LIBRARY libexpat.so.1 REQUIRED)
find_library(CRYPTO_LIBRARY libcrypto.so.3 REQUIRED)

# The program cannot know where site-packages is, and people copy site-packages alone into images,
# so each of the two has its own libraries.
install(TARGETS _core DESTINATION ${SKBUILD_PLATLIB_DIR}/tensorctl)
install(TARGETS tensorctl_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(CODE "
  set(PATCHELF [[${PATCHELF}]])
  set(LOADED_ON_USE [[${CURL_LIBRARY};${EXPAT_LIBRARY};${CRYPTO_LIBRARY}]])
  include([[${CMAKE_CURRENT_SOURCE_DIR}/carry_libraries.cmake]])
  carry_libraries([[${SKBUILD_PLATLIB_DIR}/tensorctl/$<TARGET_FILE_NAME:_core>]]
    [[${SKBUILD_PLATLIB_DIR}/tensorctl/libs]] libs)
  carry_libraries([[${SKBUILD_SCRIPTS_DIR}/tensorctl]]
    [[${SKBUILD_DATA_DIR}/libexec/tensorctl]] ../libexec/tensorctl)")

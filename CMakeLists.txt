cmake_minimum_required(VERSION 3.25)
project(tensorctl VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "jq for tensor files")

option(TENSORCTL_BUILD_CLI "Build the command-line tool" ${PROJECT_IS_TOP_LEVEL})
option(TENSORCTL_BUILD_PYTHON "Build the Python module; pip sets this" OFF)
option(TENSORCTL_INSTALL "Make the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TENSORCTL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENSORCTL_WERROR "Treat compiler warnings as errors" OFF)
option(TENSORCTL_UNITY "Compile each folder as one file, for a quicker full build" ON)
option(TENSORCTL_QUICK_START "Link most of the program's libraries statically" ON)
set(TENSORCTL_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=: address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  # The kernels ask for -O3 themselves. Elsewhere it would only slow the build.
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
endif()
set(CMAKE_CXX_EXTENSIONS OFF)

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(tensorctl_deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(tensorctl_text REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)
pkg_check_modules(tensorctl_zstd REQUIRED IMPORTED_TARGET libzstd)
# These are loaded on first use, so only their headers are needed here.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
find_path(EXPAT_INCLUDE_DIR expat.h REQUIRED)
find_path(OPENSSL_INCLUDE_DIR openssl/evp.h REQUIRED)
# These are headers alone.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/version.hpp REQUIRED)

if(TENSORCTL_SANITIZE)
  add_compile_options(-fsanitize=${TENSORCTL_SANITIZE} -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TENSORCTL_SANITIZE})
endif()

# Call it once the target has its sources.
function(tensorctl_compile target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  # Designated initialisers leave fields to their defaults on purpose. GCC 12 reports overlaps
  # that cannot happen in std::string's operator+ (its bug 105329), and takes a source file that
  # is compiled with others for a header. Clang 19 reports what GCC 12's std::stable_sort calls.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-subobject-linkage>"
    $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>
    $<$<BOOL:${TENSORCTL_WERROR}>:-Werror>)

  # Most of a file's time goes on the standard headers. A file with flags of its own stays apart.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TENSORCTL_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

add_subdirectory(lib)
add_subdirectory(formats)
if(TENSORCTL_BUILD_CLI)
  add_subdirectory(cmd)
endif()
if(TENSORCTL_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(TENSORCTL_BUILD_TESTS AND TENSORCTL_BUILD_CLI)
  enable_testing()
  add_subdirectory(tests)
endif()

if(TENSORCTL_INSTALL)
  install(FILES README.md TYPE DOC)
  install(DIRECTORY docs TYPE DOC)
endif()

if(TENSORCTL_INSTALL AND PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The tensorctl maintainers")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Inspects, checks, compares, repacks, converts and compresses tensors in
safetensors, PyTorch, NumPy, GGUF and ONNX files, in bounded memory.")
  # The program's libraries are read off the binary. Only users of the C++ library need the rest.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4, libexpat1, libssl3")
  string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS libdeflate-dev libfmt-dev libhwy-dev libjpeg-dev libpcre2-dev
    libpng-dev libutf8proc-dev libzstd-dev pkg-config zlib1g-dev)
  include(CPack)
endif()

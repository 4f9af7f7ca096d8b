file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS src/kernels/*.cpp)

add_library(tensorctl STATIC ${sources})
add_library(tensorctl::tensorctl ALIAS tensorctl)
target_compile_features(tensorctl PUBLIC cxx_std_20)
target_include_directories(tensorctl PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(tensorctl PRIVATE src)
target_include_directories(tensorctl SYSTEM PRIVATE
  ${CURL_INCLUDE_DIR} ${EXPAT_INCLUDE_DIR} ${OPENSSL_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(tensorctl PRIVATE
  Threads::Threads ${CMAKE_DL_LIBS} fmt::fmt hwy::hwy ZLIB::ZLIB PNG::PNG JPEG::JPEG
  PkgConfig::tensorctl_deflate PkgConfig::tensorctl_text PkgConfig::tensorctl_zstd)
target_link_libraries(tensorctl PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
tensorctl_compile(tensorctl)

# Results must not depend on the CPU, so no multiply and add is fused. No floating-point trap is
# ever enabled, and saying so lets the compiler vectorise comparisons.
target_compile_options(tensorctl PRIVATE -ffp-contract=off)
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno;$<$<NOT:$<CONFIG:Debug>>:-O3>")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_property(SOURCE src/kernels/xxh3_avx2.cpp APPEND PROPERTY COMPILE_OPTIONS -mavx2)
endif()

# So that it can be linked into a shared library, such as a Python module, and be no slower for it.
set_target_properties(tensorctl PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(tensorctl PRIVATE -fno-semantic-interposition)

if(TENSORCTL_INSTALL)
  include(CMakePackageConfigHelpers)
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tensorctl)
  write_basic_package_version_file(tensorctl-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(TARGETS tensorctl EXPORT tensorctl-targets)
  install(EXPORT tensorctl-targets NAMESPACE tensorctl:: DESTINATION ${package})
  install(FILES tensorctl-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/tensorctl-config-version.cmake
    DESTINATION ${package})
  install(DIRECTORY include/ TYPE INCLUDE)
endif()

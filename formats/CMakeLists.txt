file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# Compiled apart, so that lib/ cannot include a format, and then made part of the one library.
add_library(tensorctl_formats OBJECT ${sources})
target_compile_features(tensorctl_formats PRIVATE cxx_std_20)
target_include_directories(tensorctl_formats PRIVATE . ../lib/include ../lib/src)
target_include_directories(tensorctl_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tensorctl_formats PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB PkgConfig::libzstd)
tensorctl_warnings(tensorctl_formats)

target_sources(tensorctl PRIVATE $<TARGET_OBJECTS:tensorctl_formats>)

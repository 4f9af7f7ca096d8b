file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# Compiled apart, so that lib/ cannot include a format, and then made part of the one library.
add_library(tensorctl_formats OBJECT ${sources})
set_target_properties(tensorctl_formats PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(tensorctl_formats PRIVATE -fno-semantic-interposition)
target_include_directories(tensorctl_formats PRIVATE . ../lib/include ../lib/src)
target_include_directories(tensorctl_formats SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tensorctl_formats PRIVATE
  fmt::fmt JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::tensorctl_zstd)
tensorctl_compile(tensorctl_formats)

target_sources(tensorctl PRIVATE $<TARGET_OBJECTS:tensorctl_formats>)

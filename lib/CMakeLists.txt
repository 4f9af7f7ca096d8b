file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS src/kernels/*.cpp)

add_library(tensorctl STATIC ${sources})
add_library(tensorctl::tensorctl ALIAS tensorctl)
target_compile_features(tensorctl PUBLIC cxx_std_20)
target_include_directories(tensorctl PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(tensorctl PRIVATE src)
target_link_libraries(tensorctl PRIVATE
  Threads::Threads fmt::fmt hwy::hwy ZLIB::ZLIB PNG::PNG PkgConfig::libdeflate PkgConfig::libzstd)
tensorctl_warnings(tensorctl)

# Results must not depend on the CPU, so no multiply and add is fused. No floating-point trap is
# ever enabled, and saying so lets the compiler vectorise comparisons.
target_compile_options(tensorctl PRIVATE -ffp-contract=off)
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-fno-trapping-math;$<$<NOT:$<CONFIG:Debug>>:-O3>")

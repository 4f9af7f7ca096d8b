find_package(doctest REQUIRED)

if(TENSORCTL_SANITIZE MATCHES fuzzer)
  include(fuzz/instrumentation.cmake)
else()
  # Tests spend their time in the library, and optimising them would double the build.
  add_compile_options(-O0)
endif()

file(GLOB builders CONFIGURE_DEPENDS builders/*.cpp)
add_library(test_builders STATIC ${builders})
target_include_directories(test_builders PUBLIC .)
target_link_libraries(test_builders PUBLIC tensorctl::tensorctl fmt::fmt JPEG::JPEG ZLIB::ZLIB)
target_include_directories(test_builders SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR})
tensorctl_compile(test_builders)

string(COMPARE NOTEQUAL "${TENSORCTL_SANITIZE}" "" sanitized)
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC test_builders doctest::doctest)
target_compile_definitions(test_support
  PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS TENSORCTL_SANITIZED=${sanitized}
  PRIVATE TENSORCTL_BIN_DIR="$<TARGET_FILE_DIR:tensorctl_cli>"
          TENSORCTL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tensorctl_compile(test_support)

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
list(FILTER fuzz_sources EXCLUDE REGEX "/(fuzzer|mutator)\\.cpp$")
add_library(fuzz_targets STATIC ${fuzz_sources})
target_link_libraries(fuzz_targets PUBLIC test_builders PRIVATE PkgConfig::tensorctl_zstd)
target_include_directories(fuzz_targets PRIVATE ../lib/src)
tensorctl_compile(fuzz_targets)

add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/fuzzer.cpp fuzz/mutator.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
tensorctl_compile(fuzzer)

# It is loaded beneath any sanitizer, and beside the binary is where the tests look for it.
add_library(fault_injector MODULE cli/fault_injector.cpp)
set_target_properties(fault_injector PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:tensorctl_cli> COMPILE_OPTIONS "" LINK_OPTIONS "")
tensorctl_compile(fault_injector)

# One program a folder, and one CTest entry for each of its files.
function(add_test_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support)
  tensorctl_compile(${folder}_tests)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME_WE)
    add_test(NAME ${folder}/${name} COMMAND ${folder}_tests --source-file=*/${name}.cpp)
    set_tests_properties(${folder}/${name} PROPERTIES
      TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

add_test_folder(unit)
target_include_directories(unit_tests PRIVATE ../lib/src ../formats)
target_link_libraries(unit_tests PRIVATE fuzz_targets hwy::hwy)

add_test_folder(cli)
add_dependencies(cli_tests tensorctl_cli fault_injector)
# The longest start first, so that no core waits for them at the end.
set_tests_properties(cli/limits_test cli/faults_test PROPERTIES COST 1000)

add_executable(release_program release/program.cpp)
target_link_libraries(release_program PRIVATE tensorctl::tensorctl)
tensorctl_compile(release_program)
add_test(NAME release/program COMMAND release_program)

# oneDNN is a reference for the interop tests and a benchmark, and no dependency of the product.
find_library(DNNL_LIBRARY dnnl)
if(DNNL_LIBRARY)
  add_executable(onednn_reorder EXCLUDE_FROM_ALL interop/onednn_reorder.cpp)
  target_link_libraries(onednn_reorder PRIVATE ${DNNL_LIBRARY})
  tensorctl_compile(onednn_reorder)

  add_executable(kernel_bench EXCLUDE_FROM_ALL bench/kernels.cpp)
  target_include_directories(kernel_bench PRIVATE . ../lib/src)
  target_compile_options(kernel_bench PRIVATE -O2)
  target_link_libraries(kernel_bench PRIVATE tensorctl::tensorctl fmt::fmt ${DNNL_LIBRARY})
  tensorctl_compile(kernel_bench)
endif()

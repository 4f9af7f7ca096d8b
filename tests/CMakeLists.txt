find_package(doctest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tensorctl::tensorctl doctest::doctest fmt::fmt)
target_compile_definitions(test_support PRIVATE
  TENSORCTL_BIN_DIR="$<TARGET_FILE_DIR:tensorctl_cli>"
  TENSORCTL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Tests spend their time in the library, and optimising them would double the build.
target_compile_options(test_support PUBLIC -O0)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
tensorctl_warnings(test_support)

# One program a folder, and one CTest entry for each of its files.
function(add_test_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support)
  tensorctl_warnings(${folder}_tests)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME_WE)
    add_test(NAME ${folder}/${name} COMMAND ${folder}_tests --source-file=*/${name}.cpp)
    set_tests_properties(${folder}/${name} PROPERTIES
      TIMEOUT 600 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

add_test_folder(unit)
target_include_directories(unit_tests PRIVATE ../lib/src ../formats)
target_link_libraries(unit_tests PRIVATE hwy::hwy ZLIB::ZLIB)

add_test_folder(cli)
add_dependencies(cli_tests tensorctl_cli)

# oneDNN is a reference for the interop tests and a benchmark, and no dependency of the product.
find_library(DNNL_LIBRARY dnnl)
if(DNNL_LIBRARY)
  add_executable(onednn_reorder EXCLUDE_FROM_ALL interop/onednn_reorder.cpp)
  target_compile_features(onednn_reorder PRIVATE cxx_std_20)
  target_link_libraries(onednn_reorder PRIVATE ${DNNL_LIBRARY})
  tensorctl_warnings(onednn_reorder)

  add_executable(kernel_bench EXCLUDE_FROM_ALL bench/kernels.cpp)
  target_include_directories(kernel_bench PRIVATE . ../lib/src)
  target_link_libraries(kernel_bench PRIVATE tensorctl::tensorctl fmt::fmt ${DNNL_LIBRARY})
  tensorctl_warnings(kernel_bench)
endif()

# What libFuzzer watches, and where lines are counted. The sanitizers still check all the code.

# Tracing a comparison is a call, and each of UBSan's checks is a comparison. It pays only for the
# magic numbers and sizes of binary formats; text is matched by memcmp, which is always traced.
target_compile_options(tensorctl PRIVATE -fno-sanitize-coverage=trace-cmp)

set(count_lines -fprofile-instr-generate -fcoverage-mapping)
target_compile_options(tensorctl PRIVATE ${count_lines})
target_compile_options(tensorctl_formats PRIVATE ${count_lines})
add_link_options(-fprofile-instr-generate)

# Branches of the kernels and of the tests say nothing of a parser, and every counter is cleared
# and searched for every input.
file(GLOB kernels ${PROJECT_SOURCE_DIR}/lib/src/kernels/*.cpp)
set_property(SOURCE ${kernels} TARGET_DIRECTORY tensorctl APPEND PROPERTY COMPILE_OPTIONS
  -fno-sanitize=fuzzer-no-link -fno-profile-instr-generate -fno-coverage-mapping)
add_compile_options(-fno-sanitize=fuzzer-no-link)

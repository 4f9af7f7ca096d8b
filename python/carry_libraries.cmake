# Copies into `folder` the libraries that `binary` links or may load, and points it at them by way
# of `relative`, the path between the two once they are installed. The copies are named
# tensorctl-libz.so.1 and so on, so that no other package of the process gets one by mistake.
#
# auditwheel would miss the libraries that are loaded on first use, and would replace the program
# with a Python script.
function(carry_libraries binary folder relative)
  set(of_the_system "^(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt))\\.so")
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binary} ${LOADED_ON_USE}
    RESOLVED_DEPENDENCIES_VAR libraries PRE_EXCLUDE_REGEXES ${of_the_system})
  file(MAKE_DIRECTORY ${folder})
  foreach(library IN LISTS libraries LOADED_ON_USE)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH ${library} library)
    file(COPY_FILE ${library} ${folder}/tensorctl-${name})
    list(APPEND names tensorctl-${name})
    list(APPEND renames --replace-needed ${name} tensorctl-${name})
  endforeach()
  list(REMOVE_DUPLICATES names)

  # patchelf 0.14 damages a file if it makes several kinds of change in one run.
  macro(patch)
    execute_process(COMMAND ${PATCHELF} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
  endmacro()
  foreach(name IN LISTS names)
    patch(--set-soname ${name} ${folder}/${name})
    patch(${renames} ${folder}/${name})
    patch(--set-rpath $ORIGIN ${folder}/${name})
  endforeach()
  patch(${renames} ${binary})
  patch(--set-rpath $ORIGIN/${relative} ${binary})
endfunction()

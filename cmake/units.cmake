# Most of a file's compile time goes on the headers and templates that its neighbours have too. So
# a target's files are compiled as one unit, and their private names must differ. A large target
# sets HEADRACE_UNIT_PER_FOLDER, so that its folders compile side by side.

function(headrace_join_unit target directory source)
  # Highway includes a file again for each of its targets, and the members of an enum with no scope
  # would be in the way of the neighbours' names.
  file(STRINGS ${directory}/${source} reasons_to_stay_alone REGEX "HWY_TARGET_INCLUDE|^enum [A-Z]")

  if(NOT reasons_to_stay_alone)
    get_target_property(by_folder ${target} HEADRACE_UNIT_PER_FOLDER)
    set(folder "")
    if(by_folder)
      cmake_path(GET source PARENT_PATH folder)
    endif()

    string(MAKE_C_IDENTIFIER "of_${folder}" group)
    set_source_files_properties(${directory}/${source} TARGET_DIRECTORY ${target}
      PROPERTIES UNITY_GROUP ${group})
  endif()
endfunction()

function(headrace_compile_as_units directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

    # Generated sources, and those of other projects, have absolute paths.
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "^[a-z].*[.]cpp$")
    foreach(source IN LISTS sources)
      headrace_join_unit(${target} ${directory} ${source})
    endforeach()
  endforeach()

  # A library that was fetched lies in the build folder.
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    cmake_path(IS_PREFIX CMAKE_BINARY_DIR ${child} is_fetched)
    if(NOT is_fetched)
      headrace_compile_as_units(${child})
    endif()
  endforeach()
endfunction()

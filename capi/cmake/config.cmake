# lib@NAME@ of yonder. The target, NAME::NAME, and the variables are spelt as find_package was given the name.
get_filename_component(_yonder_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_yonder_prefix "${_yonder_prefix}/../../.." ABSOLUTE)
set(_yonder_name "${CMAKE_FIND_PACKAGE_NAME}")

set(${_yonder_name}_INCLUDE_DIRS "${_yonder_prefix}/include")
set(${_yonder_name}_LIBRARIES "${_yonder_prefix}/lib/lib@NAME@.so.@ABI@")
foreach(_yonder_target "${_yonder_name}::${_yonder_name}" "${_yonder_name}::@NAME@")
  if(NOT TARGET ${_yonder_target})
    add_library(${_yonder_target} SHARED IMPORTED)
    set_target_properties(${_yonder_target} PROPERTIES
      IMPORTED_LOCATION "${${_yonder_name}_LIBRARIES}"
      IMPORTED_SONAME "lib@NAME@.so.@ABI@"
      INTERFACE_INCLUDE_DIRECTORIES "${${_yonder_name}_INCLUDE_DIRS}")
  endif()
endforeach()

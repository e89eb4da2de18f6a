# liblci and liblct of yonder, under the names of LCI's own package.
get_filename_component(_yonder_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_yonder_prefix "${_yonder_prefix}/../.." ABSOLUTE)

set(LCI_WITH_LCT_ONLY OFF)
foreach(_yonder_name LCT LCI)
  string(TOLOWER ${_yonder_name} _yonder_library)
  set(${_yonder_name}_INCLUDE_DIRS "${_yonder_prefix}/include")
  set(${_yonder_name}_SHARED_LIBRARY "${_yonder_prefix}/lib/lib${_yonder_library}.so.2")
  foreach(_yonder_target LCI::${_yonder_name} LCI::${_yonder_library})
    if(NOT TARGET ${_yonder_target})
      add_library(${_yonder_target} SHARED IMPORTED GLOBAL)
      set_target_properties(${_yonder_target} PROPERTIES
        IMPORTED_LOCATION "${${_yonder_name}_SHARED_LIBRARY}"
        IMPORTED_SONAME "lib${_yonder_library}.so.2"
        INTERFACE_INCLUDE_DIRECTORIES "${_yonder_prefix}/include")
      if(_yonder_name STREQUAL "LCI")
        set_target_properties(${_yonder_target} PROPERTIES INTERFACE_LINK_LIBRARIES LCI::lct)
      endif()
    endif()
  endforeach()
endforeach()

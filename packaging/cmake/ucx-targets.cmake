# ucx::ucp and its siblings are the shared libraries. ucx::static is the archive, which has them all.

function(_ucx_import name kind file links)
  if(TARGET ucx::${name})
    return()
  endif()
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ucx::${name} ${kind} IMPORTED)
  set_target_properties(ucx::${name} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/${file}"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_LINK_LIBRARIES "${links}")
  if(kind MATCHES "SHARED")
    set_target_properties(ucx::${name} PROPERTIES IMPORTED_SONAME "${file}")
  endif()
endfunction()

_ucx_import(ucs SHARED libucs.so.0 "")
_ucx_import(ucm SHARED libucm.so.0 "")
_ucx_import(uct SHARED libuct.so.0 ucx::ucs)
_ucx_import(ucp SHARED libucp.so.0 ucx::ucs)
_ucx_import(ucg SHARED libucg.so.0 ucx::ucp)

string(REPLACE " " ";" _ucx_system_libraries "@SYSTEM_LIBRARIES@")
_ucx_import(static STATIC libucp.a "${_ucx_system_libraries}")
unset(_ucx_system_libraries)

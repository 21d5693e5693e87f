# What find_package(ucx) reads.

get_filename_component(_ucx_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(UCX_INCLUDE_DIRS "${_ucx_prefix}/include")
# As in UCX, this is a folder and not a list of libraries.
set(UCX_LIBRARIES "${_ucx_prefix}/lib")
set(FERROLANE_VERSION @VERSION@)
unset(_ucx_prefix)

include("${CMAKE_CURRENT_LIST_DIR}/ucx-targets.cmake")

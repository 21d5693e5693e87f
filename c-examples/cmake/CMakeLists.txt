cmake_minimum_required(VERSION 3.16)
project(loopback CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(ucx 1.22 REQUIRED)

add_executable(loopback loopback.cc)
target_link_libraries(loopback PRIVATE ucx::ucp)

# This target is Ferrolane's own.
if(TARGET ucx::static)
  add_executable(loopback_static loopback.cc)
  target_link_libraries(loopback_static PRIVATE ucx::static)
endif()

# A project that finds both libraries, as an application's would.
cmake_minimum_required(VERSION 3.10)
project(both C Fortran)

find_package(GPI2 1.5 REQUIRED)
find_package(ARMCI REQUIRED)
find_package(GPI2 2 QUIET)
if(GPI2_FOUND)
  message(FATAL_ERROR "GPI2 passes for a later version")
endif()

add_executable(both both.c)
target_link_libraries(both GPI2::GPI2 ARMCI::ARMCI)

add_executable(ring ../gaspi/ring.f90)
target_link_libraries(ring GPI2::GPI2)

cmake_minimum_required(VERSION 3.18)
project(fftgc LANGUAGES NONE)

option(FFTGC_SANITIZE "Build the executor with AddressSanitizer" OFF)

# Where the executor cannot be built the wheel goes without it, and the portable backend serves the host.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux"
   OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  message(WARNING "The mkl backend needs x86-64 Linux and a C++ compiler; building without it")
  return()
endif()
enable_language(CXX)
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(WARNING "The mkl backend needs Python's headers; building without it")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(source ${CMAKE_CURRENT_SOURCE_DIR}/backends/fftgc_mkl)

if(FFTGC_SANITIZE)
  add_compile_options(-fsanitize=address -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address)
endif()

nanobind_add_module(_native NOMINSIZE
  ${source}/native/dfti.cpp
  ${source}/native/elementwise.cpp
  ${source}/native/module.cpp
  ${source}/native/pool.cpp
  ${source}/native/process.cpp
  ${source}/native/program.cpp
  ${source}/native/tiled.cpp
  ${source}/native/vendor.cpp
)
target_compile_options(_native PRIVATE -Wall -Wextra)
target_link_libraries(_native PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _native LIBRARY DESTINATION fftgc_mkl)

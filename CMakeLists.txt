cmake_minimum_required(VERSION 3.18)
project(fftgc LANGUAGES NONE)

option(FFTGC_SANITIZE "Build the executor with AddressSanitizer" OFF)
option(FFTGC_MKL "Add oneMKL's solvers to the executor" ON)

# Where the executor cannot be built the wheel goes without it, and the portable backend serves the host.
# Without the launcher, the cufft backend launches from Python. Without the shortcuts, a call takes a little longer.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(WARNING "The native and mkl backends need x86-64 Linux and a C++ compiler; building without them")
  return()
endif()
enable_language(CXX)
find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_Development.Module_FOUND)
  message(WARNING "The native and mkl backends need Python's headers; building without them")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(source ${CMAKE_CURRENT_SOURCE_DIR}/backends/fftgc_native)
set(mkl ${CMAKE_CURRENT_SOURCE_DIR}/backends/fftgc_mkl/solvers)

if(FFTGC_SANITIZE)
  add_compile_options(-fsanitize=address -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address)
  set(keep_symbols NOSTRIP)
endif()

nanobind_add_module(_shortcuts NOMINSIZE ${keep_symbols} ${CMAKE_CURRENT_SOURCE_DIR}/fftgc/run/shortcuts.cpp)
target_compile_options(_shortcuts PRIVATE -Wall -Wextra)
target_include_directories(_shortcuts PRIVATE ${source})
target_link_libraries(_shortcuts PRIVATE Python::NumPy)
install(TARGETS _shortcuts LIBRARY DESTINATION fftgc)

# It is given the addresses of the driver's and cuFFT's functions at run time. The build needs nothing of CUDA.
set(launching ${CMAKE_CURRENT_SOURCE_DIR}/backends/fftgc_cufft/launching)
nanobind_add_module(_launcher NOMINSIZE ${keep_symbols}
  ${launching}/bound_call.cpp ${launching}/launch_list.cpp ${launching}/module.cpp)
target_compile_options(_launcher PRIVATE -Wall -Wextra)
target_include_directories(_launcher PRIVATE ${source})
target_link_libraries(_launcher PRIVATE Threads::Threads)
install(TARGETS _launcher LIBRARY DESTINATION fftgc_cufft)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  message(WARNING "The native and mkl backends need x86-64; building without them")
  return()
endif()

# One source gives the SIMD code for each instruction set and precision. Only these objects use more than
# baseline x86-64, and they are called only after the processor has been checked.
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512dq -mfma)
foreach(isa avx2 avx512)
  foreach(real float double)
    set(name ${isa}_${real})
    add_library(${name} OBJECT ${source}/kernels/simd/entry.cpp)
    target_compile_definitions(${name} PRIVATE FFTGC_REAL=${real} FFTGC_SIMD=${name})
    target_compile_options(${name} PRIVATE ${${isa}_flags} -O2 -ffp-contract=fast -Wall -Wextra)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
    list(APPEND simd_objects $<TARGET_OBJECTS:${name}>)
  endforeach()
endforeach()

nanobind_add_module(_executor NOMINSIZE ${keep_symbols}
  ${simd_objects}
  ${source}/kernels/bluestein.cpp
  ${source}/kernels/direct.cpp
  ${source}/kernels/factor.cpp
  ${source}/kernels/kernels.cpp
  ${source}/kernels/real_row.cpp
  ${source}/kernels/sweeper.cpp
  ${source}/kernels/two_step.cpp
  ${source}/executor/bound_call.cpp
  ${source}/executor/box.cpp
  ${source}/executor/conditions.cpp
  ${source}/executor/elementwise.cpp
  ${source}/executor/module.cpp
  ${source}/executor/pool.cpp
  ${source}/executor/process.cpp
  ${source}/executor/program.cpp
  ${source}/executor/repeated.cpp
  ${source}/executor/routine.cpp
  ${source}/executor/tiled.cpp
)
target_compile_options(_executor PRIVATE -Wall -Wextra)
target_link_libraries(_executor PRIVATE Python::NumPy Threads::Threads)

# These load oneMKL at run time, and only when the mkl backend is used. The build needs none of its files.
if(FFTGC_MKL)
  target_sources(_executor PRIVATE
    ${mkl}/chirp.cpp ${mkl}/dfti.cpp ${mkl}/direct.cpp ${mkl}/module.cpp ${mkl}/openmp.cpp)
  target_compile_definitions(_executor PRIVATE FFTGC_WITH_VENDOR)
  target_include_directories(_executor PRIVATE ${source})
  target_link_libraries(_executor PRIVATE ${CMAKE_DL_LIBS})
endif()
install(TARGETS _executor LIBRARY DESTINATION fftgc_native)

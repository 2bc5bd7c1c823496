cmake_minimum_required(VERSION 3.18)
project(fftgc LANGUAGES NONE)

option(FFTGC_SANITIZE "Build the executor with AddressSanitizer" OFF)
option(FFTGC_MKL "Add oneMKL's solvers to the executor" ON)

# Where the executor cannot be built the wheel goes without it, and the portable backend serves the host.
# Without the launcher, the cufft backend launches from Python. Without the shortcuts, a call takes a little longer.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
if(NOT UNIX OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(WARNING "The native and mkl backends need POSIX threads and GCC or Clang; building without them")
  return()
endif()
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

# These files have all that the executor asks of the operating system beyond POSIX.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/main.cpp "int main() {}")
try_compile(system_is_known ${CMAKE_CURRENT_BINARY_DIR}/system
  SOURCES ${source}/executor/conditions.cpp ${source}/executor/pool.cpp ${source}/executor/team.cpp
    ${CMAKE_CURRENT_BINARY_DIR}/main.cpp
  LINK_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
if(NOT system_is_known)
  message(WARNING "The native and mkl backends do not compile on this system; building without them")
  return()
endif()

if(FFTGC_SANITIZE)
  add_compile_options(-fsanitize=address -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address)
  set(keep_symbols NOSTRIP)
endif()

nanobind_add_module(_shortcuts NOMINSIZE ${keep_symbols} fftgc/run/shortcuts.cpp fftgc/arrays/tensors.cpp)
target_compile_options(_shortcuts PRIVATE -Wall -Wextra)
target_include_directories(_shortcuts PRIVATE ${source})
target_link_libraries(_shortcuts PRIVATE Python::NumPy)
install(TARGETS _shortcuts LIBRARY DESTINATION fftgc)

# It is given the addresses of the driver's and cuFFT's functions at run time. The build needs nothing of CUDA.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(launching ${CMAKE_CURRENT_SOURCE_DIR}/backends/fftgc_cufft/launching)
  nanobind_add_module(_launcher NOMINSIZE ${keep_symbols}
    ${launching}/bound_call.cpp ${launching}/launch_list.cpp ${launching}/module.cpp)
  target_compile_options(_launcher PRIVATE -Wall -Wextra)
  target_include_directories(_launcher PRIVATE ${source})
  target_link_libraries(_launcher PRIVATE Threads::Threads)
  install(TARGETS _launcher LIBRARY DESTINATION fftgc_cufft)
endif()

# One source gives the SIMD code for each instruction set and precision, as processor.h lists them. Only these
# objects use more than the processor's baseline, and they are called only after the processor has been checked.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ cstddef is_x86)
set(instruction_sets simd128)
if(is_x86)
  list(APPEND instruction_sets avx2 avx512)
endif()
# Left free to fuse products and sums, Clang rounds a column differently with masks and without. The last bits would
# then depend on where an array starts. So it may fuse only within an expression.
set(fusing $<IF:$<CXX_COMPILER_ID:GNU>,fast,on>)
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512dq -mfma)
foreach(isa ${instruction_sets})
  foreach(real float double)
    set(name ${isa}_${real})
    add_library(${name} OBJECT ${source}/kernels/simd/entry.cpp)
    target_compile_definitions(${name} PRIVATE FFTGC_REAL=${real} FFTGC_SIMD=${name})
    target_compile_options(${name} PRIVATE ${${isa}_flags} -O2 -ffp-contract=${fusing} -Wall -Wextra)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
    if(FFTGC_SANITIZE)  # with a check inlined at each access, these would take ten times as long to compile
      target_compile_options(${name} PRIVATE -O1 -g0 --param asan-instrumentation-with-call-threshold=0)
    endif()
    list(APPEND simd_objects $<TARGET_OBJECTS:${name}>)
  endforeach()
endforeach()

nanobind_add_module(_executor NOMINSIZE ${keep_symbols}
  ${simd_objects}
  ${source}/kernels/convolution_tables.cpp
  ${source}/kernels/convolved_row.cpp
  ${source}/kernels/direct.cpp
  ${source}/kernels/factor.cpp
  ${source}/kernels/in_cache.cpp
  ${source}/kernels/kernels.cpp
  ${source}/kernels/line_tables.cpp
  ${source}/kernels/panels.cpp
  ${source}/kernels/real_row.cpp
  ${source}/kernels/short_columns.cpp
  ${source}/kernels/sweeper.cpp
  ${source}/kernels/two_step.cpp
  ${source}/kernels/whole_rows.cpp
  ${source}/executor/bound_call.cpp
  ${source}/executor/box.cpp
  ${source}/executor/conditions.cpp
  ${source}/executor/module.cpp
  ${source}/executor/pool.cpp
  ${source}/executor/process.cpp
  ${source}/executor/program.cpp
  ${source}/executor/repeated.cpp
  ${source}/executor/routine.cpp
  ${source}/executor/team.cpp
  ${source}/executor/tiled.cpp
)
target_compile_options(_executor PRIVATE -Wall -Wextra)
target_link_libraries(_executor PRIVATE Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})

# These load oneMKL at run time, and only when the mkl backend is used. The build needs none of its files.
if(FFTGC_MKL AND is_x86 AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(_executor PRIVATE
    ${mkl}/chirp.cpp ${mkl}/dfti.cpp ${mkl}/direct.cpp ${mkl}/module.cpp ${mkl}/openmp.cpp)
  target_compile_definitions(_executor PRIVATE FFTGC_WITH_VENDOR)
  target_include_directories(_executor PRIVATE ${source})
endif()
install(TARGETS _executor LIBRARY DESTINATION fftgc_native)

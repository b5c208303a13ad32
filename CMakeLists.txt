cmake_minimum_required(VERSION 3.25)
project(lmcts LANGUAGES CXX)

option(LMCTS_PYTHON "Build the Python extension modules" ON)
option(LMCTS_TESTS "Build the C++ tests" OFF)
option(LMCTS_BENCH "Build the C++ benchmarks (needs Google Benchmark)" OFF)
option(LMCTS_WERROR "Treat warnings as errors" OFF)
set(LMCTS_SANITIZE "" CACHE STRING "Sanitizers for a test build, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0) # With CMAKE_UNITY_BUILD, each target is compiled as one file.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "The kernels use the vector extensions of GCC and Clang. "
                      "In Visual Studio, choose its Clang: set CMAKE_GENERATOR_TOOLSET=ClangCL")
endif()

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# Eigen and pybind11 come from the build's Python environment, never from the system.
function(lmcts_find_with_python package)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m ${ARGN}
    OUTPUT_VARIABLE hint
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${package}_HINT ${hint} PARENT_SCOPE)
endfunction()
lmcts_find_with_python(Eigen3 cmeel cmake)
find_package(Eigen3 REQUIRED CONFIG HINTS ${Eigen3_HINT} NO_DEFAULT_PATH)
if(LMCTS_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  lmcts_find_with_python(pybind11 pybind11 --cmakedir)
  find_package(pybind11 REQUIRED CONFIG HINTS ${pybind11_HINT})
endif()

# What every target of ours is compiled with.
add_library(lmcts_common INTERFACE)
target_include_directories(lmcts_common INTERFACE ${PROJECT_SOURCE_DIR}/csrc)
target_link_libraries(lmcts_common INTERFACE Threads::Threads)
set(flags -Wall -Wextra -fno-math-errno -ffp-contract=fast $<$<BOOL:${LMCTS_WERROR}>:-Werror>)
if(LMCTS_SANITIZE)
  list(APPEND flags -fsanitize=${LMCTS_SANITIZE} -fno-sanitize-recover=all -Og -g1)
  target_link_options(lmcts_common INTERFACE -fsanitize=${LMCTS_SANITIZE})
endif()
if(MSVC) # clang-cl, whose own -Wall means every warning that there is.
  list(TRANSFORM flags PREPEND /clang:)
endif()
target_compile_options(lmcts_common INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")

# An extension module of lmcts_native. It exports its PyInit_ function alone, so that code built
# for one instruction set can never be picked up by a module built for another.
function(lmcts_add_module name)
  pybind11_add_module(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE lmcts_common)
  target_compile_definitions(${name} PRIVATE LMCTS_MODULE=${name})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(exports ${CMAKE_CURRENT_BINARY_DIR}/${name}.exports)
    file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: PyInit_${name}; local: *; };")
    target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}")
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION lmcts_native)
endfunction()

# The instruction sets. Tests and benchmarks use LMCTS_BEST_ISA, the last of them.
set(isas baseline)
# clang-cl does not link the library that detects AVX2.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC)
  list(APPEND isas avx2)
endif()
set(LMCTS_ISAS ${isas} CACHE STRING "The instruction sets to build for")
list(GET LMCTS_ISAS -1 LMCTS_BEST_ISA)
set(LMCTS_FLAGS_avx2 -mavx2 -mfma)

# The static library NAME_ISA for each instruction set, and from any BINDINGS the module _NAME_ISA.
function(lmcts_add_isa_library name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "SOURCES;BINDINGS")
  foreach(isa ${LMCTS_ISAS})
    add_library(${name}_${isa} STATIC EXCLUDE_FROM_ALL ${_SOURCES})
    target_link_libraries(${name}_${isa} PUBLIC lmcts_common Eigen3::Eigen)
    target_compile_options(${name}_${isa} PUBLIC ${LMCTS_FLAGS_${isa}})
    if(LMCTS_PYTHON AND _BINDINGS)
      lmcts_add_module(_${name}_${isa} ${_BINDINGS})
      target_link_libraries(_${name}_${isa} PRIVATE ${name}_${isa})
      set_target_properties(_${name}_${isa} PROPERTIES UNITY_BUILD OFF)
    endif()
  endforeach()
endfunction()

if(LMCTS_PYTHON)
  lmcts_add_module(_probe csrc/bindings/probe.cpp)
  target_compile_definitions(_probe PRIVATE "LMCTS_AVX2_BUILT=$<IN_LIST:avx2,${LMCTS_ISAS}>")
endif()

if(LMCTS_TESTS)
  enable_testing()
endif()

# A test program that CTest runs.
function(lmcts_add_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
  target_link_libraries(${name} PRIVATE lmcts_common)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

foreach(part cpu online cuda)
  add_subdirectory(csrc/${part})
endforeach()
if(LMCTS_TESTS)
  foreach(part cpu online sparse cuda)
    add_subdirectory(tests/cpp/${part})
  endforeach()
endif()
if(LMCTS_BENCH)
  add_subdirectory(bench)
endif()

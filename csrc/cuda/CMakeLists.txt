# The extension module _cuda. Each setting may also come from the environment, which then wins.
function(lmcts_cuda_setting name default help)
  set(${name} "${default}" CACHE STRING "${help}")
  if(NOT "$ENV{${name}}" STREQUAL "")
    set(${name} "$ENV{${name}}" PARENT_SCOPE)
  endif()
endfunction()
lmcts_cuda_setting(LMCTS_CUDA AUTO "Build the CUDA kernels: ON, OFF, or AUTO for if nvcc can")
# A card also runs the code of an earlier one with its major number, and later cards use the PTX.
lmcts_cuda_setting(LMCTS_CUDA_ARCHITECTURES "75-real;80-real;90"
                   "The cards to build for, as in CUDA_ARCHITECTURES")

string(TOUPPER "${LMCTS_CUDA}" wanted)
if(NOT wanted MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "LMCTS_CUDA is '${LMCTS_CUDA}'; expected AUTO, ON or OFF")
endif()
if(wanted STREQUAL "OFF" OR NOT LMCTS_PYTHON)
  return()
endif()

# Enabling a language that does not work is fatal, so a project of its own tries first. It uses what
# the kernels do, for the same cards, and is tried again only if it failed or these have changed.
set(trial_of "${CMAKE_CUDA_COMPILER} ${LMCTS_CUDA_ARCHITECTURES}")
if(NOT CMAKE_CUDA_COMPILER OR NOT LMCTS_CUDA_TRIED STREQUAL trial_of)
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
               HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin NO_CACHE)
  set(obstacle "nvcc was not found")
  if(nvcc)
    set(trial ${CMAKE_CURRENT_BINARY_DIR}/trial)
    file(REMOVE_RECURSE ${trial})
    string(REPLACE ";" "\\;" architectures "${LMCTS_CUDA_ARCHITECTURES}")
    set(host_compiler ${CMAKE_CUDA_HOST_COMPILER})
    if(NOT host_compiler)
      set(host_compiler ${CMAKE_CXX_COMPILER})
    endif()
    execute_process(
      COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_SOURCE_DIR}/trial -B ${trial} -G ${CMAKE_GENERATOR}
              -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_CUDA_COMPILER=${nvcc}
              -DCMAKE_CUDA_HOST_COMPILER=${host_compiler}
              -DCMAKE_CUDA_ARCHITECTURES=${architectures}
      RESULT_VARIABLE failed
      OUTPUT_FILE ${trial}.log
      ERROR_FILE ${trial}.log)
    set(obstacle "")
    if(failed)
      file(READ ${trial}.log log)
      set(obstacle "${nvcc} is older than 12.0 or does not work (see ${trial}.log)")
    endif()
  endif()
  if(obstacle AND wanted STREQUAL "ON")
    message(FATAL_ERROR "LMCTS_CUDA is ON, but ${obstacle}\n${log}")
  elseif(obstacle)
    message(STATUS "Building without the CUDA kernels: ${obstacle}")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "The CUDA compiler" FORCE)
  set(CMAKE_CUDA_HOST_COMPILER ${host_compiler} CACHE FILEPATH "nvcc's C++ compiler" FORCE)
  set(LMCTS_CUDA_TRIED "${nvcc} ${LMCTS_CUDA_ARCHITECTURES}" CACHE INTERNAL "")
endif()

set(CMAKE_UNITY_BUILD OFF) # As the checks of gpu.mk build it.
set(CMAKE_CUDA_ARCHITECTURES ${LMCTS_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

add_library(cuda_kernels OBJECT kernels.cu)
target_link_libraries(cuda_kernels PRIVATE lmcts_common)
# Kernels call the constexpr functions of common/ and of the standard library.
target_compile_options(cuda_kernels PRIVATE --expt-relaxed-constexpr)
if(LMCTS_WERROR)
  target_compile_options(cuda_kernels PRIVATE -Werror=all-warnings -Xcompiler=-Wall,-Wextra)
endif()

lmcts_add_module(_cuda ../bindings/cuda.cpp glm.cpp linear.cpp plan.cpp runtime.cpp)
target_link_libraries(_cuda PRIVATE cuda_kernels CUDA::cudart_static)

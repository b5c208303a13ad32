lmcts_add_isa_library(
  kernels
  SOURCES cholesky.cpp glm.cpp linear.cpp mala/laplace.cpp mala/sample.cpp row_terms.cpp threads.cpp
  BINDINGS ../bindings/kernels.cpp)

# What the GPU's checks compare with, so that they need not build the agents.
if(LMCTS_PYTHON)
  list(TRANSFORM LMCTS_ISAS PREPEND _kernels_ OUTPUT_VARIABLE modules)
  add_custom_target(kernel_modules DEPENDS ${modules})
endif()

# One kernel of the AVX2 build uses AVX-512, if it finds that at run time.
if(TARGET kernels_avx2)
  target_sources(kernels_avx2 PRIVATE chain_pairs.cpp)
  set_source_files_properties(chain_pairs.cpp PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512dq")
endif()

# On x86 GCC leaves instructions in the order of the source unless it is asked not to.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_property(SOURCE row_terms.cpp APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
endif()

# The version has one home, and the extension reports the one that it was built from.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "\".*\"" version "${version}")
set_source_files_properties(../bindings/kernels.cpp PROPERTIES COMPILE_DEFINITIONS
                                                               LMCTS_VERSION=${version})

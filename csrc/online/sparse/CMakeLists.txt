# Cache misses bound this code, not arithmetic, so one portable build serves every CPU.
add_library(sparse STATIC archive.cpp drawing.cpp learning.cpp steps.cpp)
target_link_libraries(sparse PUBLIC lmcts_common)

if(LMCTS_PYTHON)
  lmcts_add_module(_sparse ${PROJECT_SOURCE_DIR}/csrc/bindings/sparse.cpp)
  target_link_libraries(_sparse PRIVATE sparse)
endif()

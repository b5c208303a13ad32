add_executable(bench_kernels ${CMAKE_CURRENT_LIST_DIR}/kernels.cpp)
target_link_libraries(bench_kernels PRIVATE kernels_${LMCTS_BEST_ISA} benchmark::benchmark)

add_executable(bench_bandit_loop ${CMAKE_CURRENT_LIST_DIR}/bandit_loop.cpp)
target_link_libraries(bench_bandit_loop PRIVATE kernels_${LMCTS_BEST_ISA})

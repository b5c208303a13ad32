lmcts_add_test(test_online models.cpp)
target_link_libraries(test_online PRIVATE online_${LMCTS_BEST_ISA})

lmcts_add_test(test_features schema.cpp)
target_link_libraries(test_features PRIVATE online_${LMCTS_BEST_ISA})

lmcts_add_test(test_ranker ranker.cpp)
target_link_libraries(test_ranker PRIVATE online_${LMCTS_BEST_ISA})

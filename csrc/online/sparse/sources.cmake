list(APPEND sources sparse/arm_model.cpp sparse/chain.cpp sparse/posterior.cpp sparse/solver.cpp
     sparse/store.cpp)
list(APPEND sources ranker/categories.cpp ranker/contrasts.cpp ranker/curves.cpp
     ranker/model.cpp ranker/offer.cpp ranker/prior.cpp ranker/regression.cpp ranker/revising.cpp)
list(APPEND bindings ../bindings/ranker.cpp ../bindings/sparse.cpp)

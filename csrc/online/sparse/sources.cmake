list(APPEND sources ranker/archive.cpp ranker/draws.cpp ranker/forgetting.cpp ranker/learning.cpp
     ranker/offer.cpp ranker/prior.cpp ranker/steps.cpp)
list(APPEND sources sparse/archive.cpp sparse/drawing.cpp sparse/learning.cpp sparse/steps.cpp)
list(APPEND bindings ../bindings/ranker.cpp ../bindings/sparse.cpp)

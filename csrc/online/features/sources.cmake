list(APPEND sources features/categories.cpp features/growth.cpp features/hashed.cpp
     features/schema.cpp features/tails.cpp)
list(APPEND bindings ../bindings/features.cpp ../bindings/features_reading.cpp)

list(APPEND sources features/categories.cpp features/growth.cpp features/hashed.cpp
     features/columns.cpp features/interpret.cpp
     features/schema.cpp features/tails.cpp)
list(APPEND bindings ../bindings/features.cpp ../bindings/features_reading.cpp)

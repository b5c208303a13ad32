// Many float32 chains on tiles, where the CPU has AVX-512. Only the AVX2 build includes this.
#pragma once

#include "cpu/row_terms.hpp"

namespace lmcts {

inline bool has_chain_pairs() {
  static const bool found = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
  return found;
}

// Rows `first` to `end − 1` of the tiles of a `Tiles<float>`.
struct TileRange {
  static constexpr Index kVectors = 8, kMostDim = 64;
  const float* tiles;
  Index dim, width, first, end;
};

// As `Tiles::add`, to the last bit, but with no offsets, losses or means.
void add_in_pairs(const TileRange& range, const float* thetas, Index chains,
                  const RowTerms<float>& terms, float* gradients);

}  // namespace lmcts

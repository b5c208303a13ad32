// Dot products of several rows at once by one warp. Every lane of the warp must take part.
//
// Lane l holds columns l, l + 32, ... of each row, so loads are coalesced whatever the alignment,
// and a whole tile of them is in flight before the first is used.
#pragma once

#include "cuda/jobs.hpp"
#include "cuda/kernels/intrinsics.cuh"

namespace lmcts::gpu {

inline constexpr unsigned kAllLanes = 0xFFFFFFFFu;

LMCTS_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
LMCTS_DEVICE int thread_count() { return static_cast<int>(blockDim.x); }
LMCTS_DEVICE int lane_index() { return thread_index() % kWarp; }
LMCTS_DEVICE int warp_index() { return thread_index() / kWarp; }
LMCTS_DEVICE int warp_count() { return thread_count() / kWarp; }
LMCTS_DEVICE Index grid_thread_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
LMCTS_DEVICE Index grid_thread_count() { return Index{gridDim.x} * blockDim.x; }
LMCTS_DEVICE Index grid_warp_index() { return grid_thread_index() / kWarp; }
LMCTS_DEVICE Index grid_warp_count() { return grid_thread_count() / kWarp; }

template <class Number>
LMCTS_DEVICE Number lesser(Number a, Number b) {
  return b < a ? b : a;
}

LMCTS_DEVICE void report(Finding* finding, Index index) {
  atomicMin(finding, static_cast<Finding>(index));
}

// Numbers that are not negative are in the order of their bits.
LMCTS_DEVICE void raise_to(double* largest, double value) {
  atomicMax(reinterpret_cast<unsigned long long*>(largest), same_bits<unsigned long long>(value));
}

// Each exchange halves both the lanes that share a row and the rows that a lane holds.
template <int kHalf, class T, int kRows>
LMCTS_DEVICE void fold_rows(T (&terms)[kRows]) {
  if constexpr (kHalf > 0) {
    const bool upper = lane_index() & kHalf;
    LMCTS_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      const T low = terms[i], high = terms[i + kHalf];
      terms[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kHalf);
    }
    fold_rows<kHalf / 2>(terms);
  }
}

// The warp's sum of terms[lane % kRows]. Equal rows get equal sums, wherever they stand.
template <class T, int kRows>
LMCTS_DEVICE T sum_rows(T (&terms)[kRows]) {
  fold_rows<kRows / 2>(terms);
  LMCTS_UNROLL
  for (int gap = kRows; gap < kWarp; gap *= 2) {
    terms[0] += __shfl_xor_sync(kAllLanes, terms[0], gap);
  }
  return terms[0];
}

template <class T>
LMCTS_DEVICE T warp_sum(T term) {
  T terms[1] = {term};
  return sum_rows(terms);
}

// The block's sum, for every thread. `space` has room for a number from each warp.
LMCTS_DEVICE double block_sum(double term, double* space) {
  term = warp_sum(term);
  if (lane_index() == 0) space[warp_index()] = term;
  __syncthreads();
  double total = 0;
  for (int warp = 0; warp < warp_count(); ++warp) total += space[warp];
  __syncthreads();
  return total;
}

// This lane's share of kColumns · 32 columns, with zeros past the `remaining` ones.
template <class T, int kColumns>
LMCTS_DEVICE void load_columns(T (&to)[kColumns], const T* from, int remaining) {
  from += lane_index();
  remaining -= lane_index();
  LMCTS_UNROLL
  for (int c = 0; c < kColumns; ++c) to[c] = c * kWarp < remaining ? from[c * kWarp] : T{0};
}

template <class T, int kRows, int kColumns>
LMCTS_DEVICE void add_products(T (&terms)[kRows], const T (&tile)[kRows][kColumns],
                               const T (&vector)[kColumns]) {
  LMCTS_UNROLL
  for (int r = 0; r < kRows; ++r) {
    LMCTS_UNROLL
    for (int c = 0; c < kColumns; ++c) terms[r] += tile[r][c] * vector[c];
  }
}

// The dot product with `vector` of the row at matrix + offset(lane % kRows), over chunks `segment`,
// `segment + segments`, ... of kColumns · 32 columns each. With kSquares it is the row's with
// itself.
template <int kRows, int kColumns, bool kSquares = false, class T, class Offset>
LMCTS_DEVICE T row_dots(const T* matrix, Offset offset, const T* vector, int dim, int segment = 0,
                        int segments = 1) {
  constexpr int kChunk = kColumns * kWarp;
  std::uint32_t offsets[kRows];
  LMCTS_UNROLL
  for (int r = 0; r < kRows; ++r) offsets[r] = offset(r);
  T terms[kRows] = {};
  LMCTS_UNROLL_BY(1)
  for (int column = segment * kChunk; column < dim; column += segments * kChunk) {
    T tile[kRows][kColumns];
    LMCTS_UNROLL
    for (int r = 0; r < kRows; ++r) {
      load_columns(tile[r], matrix + column + offsets[r], dim - column);
    }
    if constexpr (kSquares) {
      LMCTS_UNROLL
      for (int i = 0; i < kRows * kColumns; ++i) {
        terms[i / kColumns] += tile[i / kColumns][i % kColumns] * tile[i / kColumns][i % kColumns];
      }
    } else {
      T part[kColumns];
      load_columns(part, vector + column, dim - column);
      add_products(terms, tile, part);
    }
  }
  return sum_rows(terms);
}

// The same for rows `first`, `first + 1`, ... of a dense matrix. Those past its end repeat the
// last.
template <bool kSquares = false, class T>
LMCTS_DEVICE T band_dots(const T* matrix, int first, int rows, const T* vector, int dim,
                         int segment = 0, int segments = 1) {
  const auto offset = [=](int r) { return lesser(first + r, rows - 1) * dim; };
  return row_dots<kBand, kBandChunk / kWarp, kSquares>(matrix, offset, vector, dim, segment,
                                                       segments);
}

}  // namespace lmcts::gpu

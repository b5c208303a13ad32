// One block's pass over rows of X: result = Σ cᵢ·xᵢ, where cᵢ follows from xᵢ·u and perhaps xᵢ·v.
//
// A row leaves device memory once, and memory bounds the speed. Narrow rows wait in registers
// between the dot product and the sum; wide ones are read again from cache.
#pragma once

#include "common/family.hpp"
#include "common/philox.hpp"
#include "cuda/kernels/crew.cuh"

namespace lmcts::gpu {

template <class T>
LMCTS_DEVICE T mean_of(Family family, T predictor) {
  return with_family(family, [=](auto kind) { return kind.mean(predictor); });
}

template <class T>
LMCTS_DEVICE T variance_of(Family family, T mean) {
  return with_family(family, [=](auto kind) { return kind.variance(mean); });
}

// A row of weight zero counts for nothing, even where its mean overflows.
template <class T>
LMCTS_DEVICE T weighted(T weight, T value) {
  return weight == 0 ? T{0} : weight * value;
}

// Places `first` to `first + count − 1`, of X itself or of one step's minibatch.
struct Rows {
  int first, count;
  bool minibatch = false;
  std::uint64_t seed = 0, chain = 0;
  std::uint32_t step = 0;

  // This block's part of `total` places.
  LMCTS_DEVICE static Rows part(int total, int rank, int size) {
    const Index each = ceil_div(total, size), first = lesser<Index>(rank * each, total);
    return {static_cast<int>(first), static_cast<int>(lesser(each, total - first))};
  }

  // Places past the end repeat the last.
  LMCTS_DEVICE std::uint32_t row(int i, int rows) const {
    const std::uint32_t place = first + lesser(i, count - 1);
    if (!minibatch) return place;
    const Words four = minibatch_rows(seed, chain, step, place / 4, rows);
    return place & 2 ? (place & 1 ? four.word[3] : four.word[2])
                     : (place & 1 ? four.word[1] : four.word[0]);
  }
};

template <class T, bool kShared>
struct RowPass {
  const Observations<T>& data;
  T* space;
  const T* cache;  // A copy of the first `cached_rows` of the rows that are passed.
  int cached_rows = 0;

  LMCTS_DEVICE RowPass(const Observations<T>& data, Crew<T, kShared>& crew)
      : data(data),
        space(crew.claim(warp_count() * (data.dim > kNarrowDim ? kWideRows : data.dim))),
        cache(space) {}

  // cᵢ is the row's weight times coefficient(reward, offset, x·u, x·v), and `v` may be
  // null. Going backwards on every other pass starts on the rows that L2 still holds. `u` and `v`
  // must be ready, and `result` is when this returns, after a barrier.
  template <class Coefficient>
  LMCTS_DEVICE void operator()(const Rows& rows, const T* u, const T* v, bool backwards, T* result,
                               Coefficient coefficient) const {
    // On a real card, only a wide X has a workspace too large for shared memory.
    if (!kShared || data.dim > kNarrowDim) return wide(rows, u, v, result, coefficient);
    if (data.dim <= kWarp) {
      narrow<1>(rows, u, v, backwards, coefficient);
    } else if (data.dim <= 2 * kWarp) {
      narrow<2>(rows, u, v, backwards, coefficient);
    } else if (data.dim <= 4 * kWarp) {
      narrow<4>(rows, u, v, backwards, coefficient);
    } else {
      narrow<kNarrowDim / kWarp>(rows, u, v, backwards, coefficient);
    }
    __syncthreads();
    for (int i = thread_index(); i < data.dim; i += thread_count()) {
      T total = 0;
      for (int warp = 0; warp < warp_count(); ++warp) total += space[warp * data.dim + i];
      result[i] = total;
    }
    __syncthreads();
  }

  // Leaves each warp's sum in `space`.
  template <int kColumns, class Coefficient>
  LMCTS_DEVICE void narrow(const Rows& rows, const T* u, const T* v, bool backwards,
                           Coefficient coefficient) const {
    constexpr int kRows = 128 / sizeof(T) / kColumns;  // A tile is 32 registers of each lane.
    const int dim = data.dim, tiles = (rows.count + kRows - 1) / kRows;
    T sum[kColumns] = {};
    for (int turn = warp_index(); turn < tiles; turn += warp_count()) {
      const int first = (backwards ? tiles - 1 - turn : turn) * kRows;
      const int place = first + lane_index() % kRows;
      const std::uint32_t row = rows.row(place, data.rows);
      const T weight = data.weight(row), reward = data.rewards[row], shift = data.offset(row);
      T tile[kRows][kColumns];
      const auto load_tile = [&](const T* matrix, std::uint32_t offset) {
        LMCTS_UNROLL
        for (int r = 0; r < kRows; ++r) {
          load_columns(tile[r], matrix + __shfl_sync(kAllLanes, offset, r), dim);
        }
      };
      // Two calls, as one on either pointer would need generic loads.
      if (first < cached_rows) {
        load_tile(cache, (row - rows.first) * dim);
      } else {
        load_tile(data.X, row * dim);
      }
      const auto dots = [&](const T* vector) {
        T part[kColumns], terms[kRows] = {};
        load_columns(part, vector, dim);
        add_products(terms, tile, part);
        return sum_rows(terms);
      };
      const T along_u = dots(u), along_v = v ? dots(v) : T{0};
      const T own = weighted(place < rows.count ? weight : T{0},
                             coefficient(reward, shift, along_u, along_v));
      LMCTS_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const T factor = __shfl_sync(kAllLanes, own, r);
        LMCTS_UNROLL
        for (int c = 0; c < kColumns; ++c) sum[c] += factor * tile[r][c];
      }
    }
    LMCTS_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const int column = c * kWarp + lane_index();
      if (column < dim) space[warp_index() * dim + column] = sum[c];
    }
  }

  template <class Coefficient>
  LMCTS_DEVICE void wide(const Rows& rows, const T* u, const T* v, T* result,
                         Coefficient coefficient) const {
    const int dim = data.dim, tile_rows = warp_count() * kWideRows;
    for (int i = thread_index(); i < dim; i += thread_count()) result[i] = 0;
    for (int first = 0; first < rows.count; first += tile_rows) {
      const int slot = warp_index() * kWideRows + lane_index() % kWideRows;
      const std::uint32_t row = rows.row(first + slot, data.rows);
      const T weight = data.weight(row), reward = data.rewards[row], shift = data.offset(row);
      const auto dots = [&](const T* vector) {
        const auto offset = [&](int r) { return __shfl_sync(kAllLanes, row * dim, r); };
        return row_dots<kWideRows, 8>(data.X, offset, vector, dim);
      };
      const T along_u = dots(u), along_v = v ? dots(v) : T{0};
      if (lane_index() < kWideRows && first + slot < rows.count) {
        space[slot] = weighted(weight, coefficient(reward, shift, along_u, along_v));
      }
      __syncthreads();
      // Lane r finds row r of the tile for its whole warp.
      const std::uint32_t offset = rows.row(first + lane_index(), data.rows) * dim;
      const int count = lesser(tile_rows, rows.count - first);
      for (int column = warp_index() * kWarp; column < dim; column += thread_count()) {
        const int i = column + lane_index();
        const T* x = data.X + lesser(i, dim - 1);
        T total = 0;
        LMCTS_UNROLL_BY(8)
        for (int r = 0; r < count; ++r) total += space[r] * x[__shfl_sync(kAllLanes, offset, r)];
        if (i < dim) result[i] += total;
      }
      __syncthreads();
    }
    if (rows.count == 0) __syncthreads();
  }
};

static_assert(kCrewThreads / kWarp * kWideRows <= kWarp, "a wide tile has a row for each lane");

}  // namespace lmcts::gpu

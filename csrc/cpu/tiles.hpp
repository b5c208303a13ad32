// A narrow X, copied into tiles that hold each column of a few vectors of rows together, so that no
// lane is padding.
//
// A tile is read twice, for the predictors and for the gradient, the second time from the
// first-level cache. For one chain those loads bound the speed. Three chains use each load three
// times, and arithmetic bounds them. A chain's sums are in the same order either way.
#pragma once

#include "cpu/row_terms.hpp"
#include "cpu/rows.hpp"

#if defined(__AVX2__)
#include "cpu/chain_pairs.hpp"
#endif

namespace lmcts {

template <class T>
class Tiles {
  static constexpr int kVectors = 8;

 public:
  static constexpr Index kRows = kVectors * kLanes<T>, kMostDim = 64;
  static constexpr int kChains = 3;

  // The tiles are unset until `pack` has covered them.
  explicit Tiles(const Rows<T>& X)
      : dim_(X.dim()),
        width_(X.width()),
        tiles_(Buffer<T>::unset(round_up(X.count(), kRows) * dim_)) {}

  void pack(const Rows<T>& X, Index first, Index end) {
    for (Index row = first; row < round_up(end, kRows); row += kLanes<T>) {
      T* const columns = tiles_ + row / kRows * kRows * dim_ + row % kRows;
      for (Index j = 0; j < dim_; j += kLanes<T>) {
        Vec<T> square[kLanes<T>];
        LMCTS_UNROLL(k, kLanes<T>) square[k] = load(X[row + k] + j);
        transpose(square);
        LMCTS_UNROLL(k, kLanes<T>) {
          if (j + k < dim_) store(columns + (j + k) * kRows, square[k]);
        }
      }
    }
  }

  // Adds these rows' part to each chain's gradient, and to its loss if there are `losses`. The
  // chains' vectors are a padded width apart.
  void add(const T* thetas, Index chains, const RowTerms<T>& terms, Index first, Index end,
           T* gradients, double* losses) const {
    if (chains == 1 && !losses && !terms.means && !terms.offsets) {
      return with_family(terms.family,
                         [&]<class F>(F) { add_alone<F>(thetas, terms, first, end, gradients); });
    }
#if defined(__AVX2__)
    if constexpr (std::is_same_v<T, float>) {
      static_assert(TileRange::kVectors == kVectors && TileRange::kMostDim == kMostDim);
      if (chains > kChains && !losses && !terms.offsets && has_chain_pairs()) {
        return add_in_pairs({tiles_, dim_, width_, first, end}, thetas, chains, terms, gradients);
      }
    }
#endif
    const Index most = std::min(kMostChains, kMostTotals / dim_ / kChains * kChains);
    for (Index chain = 0; chain < chains; chain += most) {
      add_together(thetas + chain * width_, std::min(most, chains - chain), terms, first, end,
                   gradients + chain * width_, losses ? losses + chain : nullptr);
    }
  }

 private:
  // The chains that take turns on a tile, and their totals, stay in the first-level cache with it.
  static constexpr Index kMostChains = 4 * kChains, kMostTotals = 6 * kMostDim;

  // A lone chain's residuals never leave the registers.
  template <class F>
  [[gnu::noinline]] void add_alone(const T* theta, const RowTerms<T>& given, Index first, Index end,
                                   T* gradient) const {
    // A copy that is known to have no offsets and no means, which spares the loop two branches.
    const RowTerms<T> terms = {given.family, given.rewards, given.weights};
    const Index dim = dim_;
    Vec<T> totals[kMostDim];
    std::fill_n(totals, dim, Vec<T>{});
    for (Index row = first; row < end; row += kRows) {
      const T* const tile = tiles_ + row * dim;
      const auto entries = [tile](Index j, int v) {
        return load(tile + j * kRows + v * kLanes<T>);
      };
      Vec<T> values[kVectors] = {};
      for (Index j = 0; j < dim; ++j) {
        const Vec<T> factor = splat(theta[j]);
        LMCTS_UNROLL(v, kVectors) values[v] = multiply_add<T>(entries(j, v), factor, values[v]);
      }
      terms.template to_residuals<F>(values, row);
      const T* const ahead = row + kRows < end ? tile + kRows * dim : tile;
      for (Index j = 0; j < dim; ++j) {
        Vec<T> total = totals[j];
        LMCTS_UNROLL(v, kVectors) total = multiply_add<T>(entries(j, v), values[v], total);
        totals[j] = total;
        prefetch<1>(ahead + j * kRows);
      }
    }
    for (Index j = 0; j < dim; ++j) gradient[j] += sum(totals[j]);
  }

  [[gnu::noinline]] void add_together(const T* thetas, Index chains, const RowTerms<T>& terms,
                                      Index first, Index end, T* gradients, double* losses) const {
    Vec<T> totals[kMostTotals];  // (chains, dim).
    std::fill_n(totals, dim_ * chains, Vec<T>{});
    alignas(64) T values[kMostChains * kRows];
    const auto for_each_set = [chains](auto visit) {
      static_assert(kChains == 3);
      Index chain = 0;
      for (; chain + 3 <= chains; chain += 3) visit(std::integral_constant<int, 3>{}, chain);
      if (chains - chain == 2) visit(std::integral_constant<int, 2>{}, chain);
      if (chains - chain == 1) visit(std::integral_constant<int, 1>{}, chain);
    };
    for (Index row = first; row < end; row += kRows) {
      const T* const tile = tiles_ + row * dim_;
      for_each_set([&](auto count, Index chain) {
        predict<count>(tile, thetas + chain * width_, values + chain * kRows);
      });
      terms.to_residuals(values, chains, row, kRows, losses);
      for_each_set([&](auto count, Index chain) {
        // The last set fetches the next tile.
        const bool fetches = chain + count == chains && row + kRows < end;
        gather<count>(tile, fetches, values + chain * kRows, totals + chain * dim_);
      });
    }
    for (Index j = 0; j < dim_; ++j) {
      for (Index c = 0; c < chains; ++c) gradients[c * width_ + j] += sum(totals[c * dim_ + j]);
    }
  }

  template <int Chains>
  LMCTS_INLINE void predict(const T* tile, const T* thetas, T* values) const {
    constexpr int kAtOnce = Chains == 1 ? kVectors : kVectors / 2;
    for (Index part = 0; part < kRows; part += kAtOnce * kLanes<T>) {
      Vec<T> totals[kAtOnce][Chains] = {};
#pragma GCC unroll 4
      for (Index j = 0; j < dim_; ++j) {
        Vec<T> factor[Chains];
        LMCTS_UNROLL(c, Chains) factor[c] = splat(thetas[c * width_ + j]);
        LMCTS_UNROLL(v, kAtOnce)
        add_products(tile + j * kRows + part + v * kLanes<T>, factor, totals[v]);
      }
      LMCTS_UNROLL(v, kAtOnce) {
        LMCTS_UNROLL(c, Chains) store(values + c * kRows + part + v * kLanes<T>, totals[v][c]);
      }
    }
  }

  // Adds each column times each chain's residuals to its total.
  template <int Chains>
  [[gnu::noinline]] void gather(const T* tile, bool fetches, const T* residuals,
                                Vec<T>* totals) const {
    const Index dim = dim_;
    Index j = 0;
    for (; j + 4 <= dim; j += 4) {
      gather_columns<4, Chains>(tile + j * kRows, residuals, totals + j, dim);
      if (fetches) prefetch<4>(tile + (dim + j) * kRows);
    }
    for (; j < dim; ++j) {
      gather_columns<1, Chains>(tile + j * kRows, residuals, totals + j, dim);
      if (fetches) prefetch<1>(tile + (dim + j) * kRows);
    }
  }

  template <int Columns, int Chains>
  LMCTS_INLINE static void gather_columns(const T* columns, const T* residuals, Vec<T>* totals,
                                          Index dim) {
    Vec<T> held[Columns][Chains];
    LMCTS_UNROLL(k, Columns) { LMCTS_UNROLL(c, Chains) held[k][c] = totals[c * dim + k]; }
    LMCTS_UNROLL(v, kVectors) {
      Vec<T> factor[Chains];
      LMCTS_UNROLL(c, Chains) factor[c] = in_register(load(residuals + c * kRows + v * kLanes<T>));
      LMCTS_UNROLL(k, Columns) add_products(columns + k * kRows + v * kLanes<T>, factor, held[k]);
    }
    LMCTS_UNROLL(k, Columns) { LMCTS_UNROLL(c, Chains) totals[c * dim + k] = held[k][c]; }
  }

  template <int Chains>
  LMCTS_INLINE static void add_products(const T* entries, const Vec<T> (&factor)[Chains],
                                        Vec<T> (&totals)[Chains]) {
    const Vec<T> x = Chains == 1 ? load(entries) : in_register(load(entries));
    LMCTS_UNROLL(c, Chains) totals[c] = multiply_add<T>(x, factor[c], totals[c]);
  }

  template <int Columns>
  LMCTS_INLINE static void prefetch(const T* columns) {
    constexpr int kLine = 64 / sizeof(T);
    LMCTS_UNROLL(line, Columns * kRows / kLine) __builtin_prefetch(columns + line * kLine);
  }

  Index dim_, width_;
  Buffer<T> tiles_;
};

}  // namespace lmcts

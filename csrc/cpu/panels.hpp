// Linear steps, ∇L = Vθ − b, with V copied into panels of a few vectors' width.
//
// A panel holds its columns of every row of V, row after row, and its part of the gradient stays
// in registers. One chain on a small V is bound by loads from the first-level cache and by each
// step's wait for the last. Four chains share each load, which leaves them bound by arithmetic.
#pragma once

#include <array>

#include "cpu/langevin.hpp"

namespace lmcts {

// Chains that take their steps together, each `width` numbers after the last.
template <class T>
struct ChainGroup {
  Index count, width;
  T *theta, *next;  // Steps that cannot work in place write to `next`, and swap the two.
  T* momentum;
  const T* minus_b;
  const NoiseBlock& noise;
  Index done = 0;  // Steps before the present block of noise.
};

// The columns from `first`, `width` of them, padded with zeros to that width and to `rows` rows.
template <class T>
void pack_panel(const T* V, Index dim, Index first, Index width, Index rows, T* panel) {
  const Index kept = std::min(width, dim - first);
  const auto inside = lane_numbers<T>() < T(kept - (width - kLanes<T>));
  for (Index i = 0; i < rows; ++i, panel += width) {
    const T* const row = V + std::min(i, dim) * dim + (i < dim ? first : 0);
    if (row + width <= V + dim * dim) {
      Index j = 0;
      for (; j + kLanes<T> < width; j += kLanes<T>) store(panel + j, load(row + j));
      store(panel + j, inside ? load(row + j) : Vec<T>{});
    } else {
      std::fill_n(panel, width, T{});
      if (i < dim) std::copy_n(row, kept, panel);
    }
  }
}

// One chain, and a V that is one panel.
template <class T>
class OnePanel {
  static constexpr int kMostVectors = 12;

 public:
  static constexpr Index kMostDim = kMostVectors * kLanes<T>, kTileChains = 1;

  OnePanel(const T* V, Index dim)
      : width_(padded<T>(dim)),
        rows_(round_up(dim, strands(width_ / kLanes<T>))),
        panel_(Buffer<T>::unset(rows_ * width_)) {
    pack_panel(V, dim, 0, width_, rows_, panel_.get());
  }

  template <class Step>
  void advance(ChainGroup<T>& chain, const Step& update, Index steps) const {
    static constexpr auto kByWidth = []<int... Less>(std::integer_sequence<int, Less...>) {
      return std::array{&OnePanel::take_steps<Less + 1, Step>...};
    }(kWidths);
    (this->*kByWidth[width_ / kLanes<T> - 1])(chain, update, steps);
    spend(steps * rows_ * width_);
  }

  // y = V·x, where both are padded to whole vectors, x with zeros.
  void multiply(const T* x, T* y) const {
    static constexpr auto kByWidth = []<int... Less>(std::integer_sequence<int, Less...>) {
      return std::array{&OnePanel::write_product<Less + 1>...};
    }(kWidths);
    (this->*kByWidth[width_ / kLanes<T> - 1])(x, y);
    spend(rows_ * width_);
  }

 private:
  static constexpr auto kWidths = std::make_integer_sequence<int, kMostVectors>{};

  // A narrow panel has too few sums to hide their latency, so each is split over rows.
  static constexpr int strands(Index vectors) {
    return vectors <= 2 ? std::min(4, kLanes<T>) : vectors <= 6 ? 2 : 1;
  }

  template <int Vectors>
  LMCTS_INLINE void add_product(const T* x, Vec<T> (&total)[Vectors]) const {
    constexpr int kStrands = strands(Vectors), kWidth = Vectors * kLanes<T>;
    Vec<T> part[kStrands][Vectors] = {};
    LMCTS_UNROLL(v, Vectors) part[0][v] = total[v];
    const T* entries = panel_;
    for (Index i = 0; i < rows_; i += kStrands) {
      LMCTS_UNROLL(strand, kStrands) {
        const Vec<T> factor = splat(x[i + strand]);
        LMCTS_UNROLL(v, Vectors) part[strand][v] += load(entries + v * kLanes<T>) * factor;
        entries += kWidth;
      }
    }
    LMCTS_UNROLL(v, Vectors) {
      total[v] = part[0][v];
      if constexpr (kStrands > 1) total[v] += part[1][v];
      if constexpr (kStrands > 2) total[v] += part[2][v] + part[3][v];
    }
  }

  template <int Vectors>
  void write_product(const T* x, T* y) const {
    Vec<T> product[Vectors] = {};
    add_product(x, product);
    LMCTS_UNROLL(v, Vectors) store(y + v * kLanes<T>, product[v]);
  }

  template <int Vectors, class Step>
  void take_steps(const ChainGroup<T>& chain, const Step& given, Index steps) const {
    const Step update = given;
    T *const theta = chain.theta, *const momentum = chain.momentum;
    for (Index step = 0; step < steps; ++step) {
      Vec<T> gradient[Vectors];
      LMCTS_UNROLL(v, Vectors) gradient[v] = load(chain.minus_b + v * kLanes<T>);
      add_product(theta, gradient);
      const float* const noise = chain.noise.at(0, step);
      LMCTS_UNROLL(v, Vectors) {
        const Index j = v * kLanes<T>;
        store(theta + j, update(load(theta + j), momentum + j, gradient[v], noise + j));
      }
    }
  }

  Index width_, rows_;
  Buffer<T> panel_;
};

// Many chains on one V: a matrix product with the update fused into it. A chain's arithmetic does
// not depend on its group.
template <class T>
class ManyPanels {
  static constexpr int kVectors = 3;
  static constexpr Index kPanelWidth = kVectors * kLanes<T>;

 public:
  static constexpr Index kTileChains = 4;

  ManyPanels(const T* V, Index dim)
      : dim_(dim), width_(padded<T>(dim)), panels_(Buffer<T>::unset(dim * width_)) {
    for_each_panel(8, [&](Index first, Index width) {
      pack_panel(V, dim, first, width, dim, panels_ + first * dim);
    });
  }

  template <class Step>
  void advance(ChainGroup<T>& chains, const Step& update, Index steps) const {
    for (Index step = 0; step < steps; ++step) {
      for_each_panel(chains.count, [&](Index first, Index width) {
        if (width == kPanelWidth) return step_panel<kVectors>(chains, update, first, step);
        if (width == kLanes<T>) return step_panel<1>(chains, update, first, step);
        step_panel<2>(chains, update, first, step);
      });
      std::swap(chains.theta, chains.next);
    }
  }

 private:
  template <class Visit>
  void for_each_panel(Index uses, Visit visit) const {
    const Index work = uses * dim_ * kPanelWidth;
    parallel_for(ceil_div(width_, kPanelWidth), work, [&](Index panel) {
      visit(panel * kPanelWidth, std::min(kPanelWidth, width_ - panel * kPanelWidth));
      spend(work);
    });
  }

  template <int Vectors, class Step>
  [[gnu::noinline]] void step_panel(const ChainGroup<T>& chains, const Step& given, Index first,
                                    Index step) const {
    const Index width = width_;
    for (Index tile = 0; tile < chains.count; tile += kTileChains) {
      const T* const theta = chains.theta + tile * width;
      Vec<T> gradient[kTileChains][Vectors];
      LMCTS_UNROLL(c, kTileChains) {
        const T* const minus_b = chains.minus_b + (tile + c) * width + first;
        LMCTS_UNROLL(v, Vectors) gradient[c][v] = load(minus_b + v * kLanes<T>);
      }
      const T* entries = panels_ + first * dim_;
#pragma GCC unroll 2
      for (Index i = 0; i < dim_; ++i, entries += Vectors * kLanes<T>) {
        Vec<T> row[Vectors];
        LMCTS_UNROLL(v, Vectors) row[v] = in_register(load(entries + v * kLanes<T>));
        LMCTS_UNROLL(c, kTileChains) {
          const Vec<T> factor = splat(theta[c * width + i]);
          LMCTS_UNROLL(v, Vectors) gradient[c][v] += row[v] * factor;
        }
      }
      const Step update = given;
      T *const next = chains.next + tile * width, *const momentum = chains.momentum + tile * width;
      LMCTS_UNROLL(c, kTileChains) {
        const float* const noise = chains.noise.at(tile + c, step);
        LMCTS_UNROLL(v, Vectors) {
          const Index j = first + v * kLanes<T>;
          store(next + c * width + j, update(load(theta + c * width + j), momentum + c * width + j,
                                             gradient[c][v], noise + j));
        }
      }
    }
  }

  Index dim_, width_;
  Buffer<T> panels_;
};

}  // namespace lmcts

// The layouts in which the chains of one V take their steps, and plain products with that V.
#pragma once

#include <optional>

#include "cpu/panels.hpp"
#include "cpu/triangle.hpp"

namespace lmcts {

// One chain on a V too large for OnePanel.
template <class T>
struct TriangleSteps {
  static constexpr Index kTileChains = 1;
  const Triangle<T>& V;

  template <class Step>
  void advance(ChainGroup<T>& chain, const Step update, Index steps) const {
    const auto scratch = Buffer<T>::unset(V.scratch_size());
    for (Index step = 0; step < steps; ++step) {
      V.multiply(chain.theta, chain.next, (chain.done + step) % 2, scratch);
      const float* const noise = chain.noise.at(0, step);
      for (Index j = 0; j < chain.width; j += kLanes<T>) {
        const Vec<T> gradient = load(chain.next + j) + load(chain.minus_b + j);
        store(chain.theta + j,
              update(load(chain.theta + j), chain.momentum + j, gradient, noise + j));
      }
    }
  }
};

// y = V·x for vectors without padding, as the schedule needs it. It costs nothing until used.
template <class T>
class Product {
 public:
  // It reads V where it lies, unless it is given a copy.
  Product(const T* V, Index dim, const Triangle<T>* triangle = nullptr,
          const OnePanel<T>* panel = nullptr)
      : V_(V), dim_(dim), triangle_(triangle), panel_(panel) {}

  void operator()(const T* x, T* y) {
    const Index width = padded<T>(dim_);
    if (!vectors_) {
      vectors_ = Buffer<T>::zeros(2 * width + (triangle_ ? triangle_->scratch_size() : 0));
      if (!triangle_ && !panel_) rows_.emplace(V_, dim_, dim_);
    }
    T *const in = vectors_, *const out = vectors_ + width;
    std::copy_n(x, dim_, in);
    if (triangle_) {
      triangle_->multiply(in, out, backwards_ = !backwards_, out + width);
    } else if (panel_) {
      panel_->multiply(in, out);
    } else {
      for (Index i = 0; i < dim_; i += kLanes<T>) store(out + i, rows_->products_from(i, in));
      spend(dim_ * width);
    }
    std::copy_n(out, dim_, y);
  }

 private:
  const T* V_;
  Index dim_;
  const Triangle<T>* triangle_;
  const OnePanel<T>* panel_;
  std::optional<Rows<T>> rows_;
  Buffer<T> vectors_;
  bool backwards_ = false;
};

}  // namespace lmcts

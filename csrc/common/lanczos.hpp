// The Lanczos iteration: a symmetric matrix's products with vectors, reduced to a tridiagonal one.
#pragma once

#include <utility>
#include <vector>

#include "common/lanes.hpp"

namespace lmcts {

// A new row of the tridiagonal matrix: its diagonal entry, and the entry that leads to the next.
struct LanczosRow {
  double alpha, beta;
};

// Ample for any chain that has default steps: of Algorithm 1, and of any sampler.
inline constexpr int kMostLangevinRows = 4096, kMostRows = 1 << 19;

// The first vector, before it is scaled to length 1. It is fixed, so that the defaults do not
// depend on the seed, and it is scrambled, so that no ordinary matrix is aligned with it.
LMCTS_INLINE float lanczos_start(Index coordinate) {
  std::uint64_t bits = (coordinate + 1) * 0x9E3779B97F4A7C15u;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
  return static_cast<std::int32_t>(bits >> 32) * 0x1p-31f;
}

// Summed in float64, in four strands so that the compiler can use vectors.
template <class T>
double inner_product(const T* x, const T* y, Index count) {
  double strand[4] = {};
  const Index whole = count / 4 * 4;
  for (Index i = 0; i < whole; i += 4) {
    for (int k = 0; k < 4; ++k) strand[k] += double{x[i + k]} * y[i + k];
  }
  for (Index i = whole; i < count; ++i) strand[0] += double{x[i]} * y[i];
  return (strand[0] + strand[2]) + (strand[1] + strand[3]);
}

template <class T>
double length(const T* x, Index count) {
  return std::sqrt(inner_product(x, x, count));
}

// The `Rows` of a Spectrum, on the host. `multiply(x, y)` sets y to the matrix times x, for `dim`
// numbers. Lost orthogonality only repeats eigenvalues, so it is not mended.
template <class T, class Multiply>
class Lanczos {
 public:
  // A `start` replaces the scrambled first vector, and must last until the first row.
  Lanczos(Index dim, Multiply multiply, int most_rows, const T* start = nullptr)
      : dim_(dim), multiply_(std::move(multiply)), most_rows_(most_rows), start_(start) {}

  int size() const { return static_cast<int>(rows_.size()); }
  const LanczosRow* data() const { return rows_.data(); }

  bool grow() {
    if (rows_.empty()) {
      rows_.reserve(32);
      vectors_.resize(3 * dim_);
      for (Index i = 0; i < dim_; ++i) vectors_[dim_ + i] = start_ ? start_[i] : lanczos_start(i);
    }
    T* const previous = &vectors_[size() % 3 * dim_];
    T* const current = &vectors_[(size() + 1) % 3 * dim_];
    T* const next = &vectors_[(size() + 2) % 3 * dim_];
    const double beta = rows_.empty() ? length(current, dim_) : rows_.back().beta;
    const double scale = 1 / beta;
    for (Index i = 0; i < dim_; ++i) current[i] *= scale;
    multiply_(static_cast<const T*>(current), next);
    const double alpha = inner_product(current, next, dim_);
    for (Index i = 0; i < dim_; ++i) next[i] -= T(alpha) * current[i] + T(beta) * previous[i];
    rows_.push_back({alpha, length(next, dim_)});
    return size() < most_rows_;
  }

 private:
  Index dim_;
  Multiply multiply_;
  int most_rows_;
  const T* start_;
  std::vector<T> vectors_;
  std::vector<LanczosRow> rows_;
};

}  // namespace lmcts

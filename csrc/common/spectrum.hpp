// The ends of a symmetric matrix's spectrum, from as few Lanczos rows as each question needs.
//
// The Lanczos vectors are p₀(V)q, p₁(V)q, … for polynomials that the rows define. If x is beyond
// all their roots, the share of q that lies along eigenvalues beyond x is at most 1 / Σ pₖ(x)².
// A scrambled q has about 1/dim along each, so a large sum rules such eigenvalues out.
#pragma once

#include <algorithm>

#include "common/family.hpp"
#include "common/lanczos.hpp"

namespace lmcts {

// An eigenvalue below −kRounding times the largest is negative beyond doubt, even in float32.
inline constexpr double kRounding = 1e-5;

// `Rows` holds the rows so far, as `data()` and `size()`. Its `grow()` adds one, and says whether
// there is room for another. Nothing here allocates or throws, so it can run on a GPU.
template <class Rows>
class Spectrum {
 public:
  LMCTS_SHARED Spectrum(Index dim, Rows rows) : dim_(dim), rows_(std::move(rows)) {}

  // The largest eigenvalue: at most 10% low, and usually exact to several digits.
  LMCTS_SHARED double largest() {
    for (;; extend_by_a_part()) {
      if (rows_.size() == 0) continue;
      const double found = edge(kTop);
      if (found <= 0 || settled(1.1 * found, kTop)) return found;
    }
  }

  // Whether every eigenvalue is below `limit`.
  LMCTS_SHARED bool below(double limit) {
    while (!settled(limit, kTop) && rows_.size() < kRowsForALimit) extend();
    return judge(limit, kTop) != kExceeded;
  }

  // A lower bound on the smallest eigenvalue, within the factor `slack`. The search ends early,
  // with a number of at most `floor`, once the eigenvalue is known to be that low.
  LMCTS_SHARED double smallest(double floor, double slack = 1.05) {
    for (;; extend_by_a_part()) {
      if (rows_.size() == 0) continue;
      const double bound = edge(kBottom) / slack;
      if (bound <= floor || settled(bound, kBottom)) return bound;
    }
  }

  // Whether the rows so far reveal a negative eigenvalue.
  LMCTS_SHARED bool indefinite() const { return judge(-kRounding * scale_, kBottom) == kExceeded; }

  // Whether a product was not finite. No answer then means anything.
  LMCTS_SHARED bool overflowed() const { return !std::isfinite(scale_); }

  // By the rows so far, the greatest length that q's part along the eigenvalues beyond x can have.
  // Infinity if some are known to be there.
  LMCTS_SHARED double part_above(double x) const { return part_beyond(x, kTop); }
  LMCTS_SHARED double part_below(double x) const { return part_beyond(x, kBottom); }

  LMCTS_SHARED int rows() const { return rows_.size(); }
  LMCTS_SHARED bool exhausted() const { return exhausted_; }
  LMCTS_SHARED void extend_by(int more) {
    for (; more > 0; --more) extend();
  }

 private:
  enum Side { kBottom = -1, kTop = 1 };
  enum Verdict { kUnknown, kClear, kExceeded };
  static constexpr double kMissChance = 1e-4;
  static constexpr int kRowsForALimit = 300;  // These resolve a limit to 1 part in 2,000.

  LMCTS_SHARED void extend() {
    if (exhausted_) return;
    const bool room = rows_.grow();
    const LanczosRow row = rows_.data()[rows_.size() - 1];
    const double size = std::fabs(row.alpha) + row.beta;
    if (!(size <= scale_)) scale_ = size;
    exhausted_ = !room || row.beta == 0 || overflowed();
  }

  LMCTS_SHARED void extend_by_a_part() { extend_by(std::max(6, rows_.size() / 4)); }

  LMCTS_SHARED bool settled(double x, Side side) const {
    return exhausted_ || judge(x, side) != kUnknown;
  }

  // Σ pₖ(x)², as far as is needed to rule out eigenvalues beyond x. Zero if a root lies there.
  LMCTS_SHARED double sum_of_squares(double x, Side side) const {
    double before = 0, value = 1, total = 1;
    for (int k = 0; k < rows_.size() && !rules_out(total); ++k) {
      const LanczosRow row = rows_.data()[k];
      const double scaled = int{side} * (x - row.alpha) * value - before;
      if (scaled <= 0) return 0;
      before = row.beta * value;
      value = scaled * (1 / row.beta);
      total += value * value;
    }
    return total;
  }

  LMCTS_SHARED bool rules_out(double total) const {
    return total * kMissChance * kMissChance > dim_;
  }

  // Whether any eigenvalue lies beyond x on that side.
  LMCTS_SHARED Verdict judge(double x, Side side) const {
    const double total = sum_of_squares(x, side);
    return total == 0 ? kExceeded : rules_out(total) ? kClear : kUnknown;
  }

  LMCTS_SHARED double part_beyond(double x, Side side) const {
    const double total = sum_of_squares(x, side);
    return total > 0 ? 1 / std::sqrt(total) : kInfinity;
  }

  // The tridiagonal matrix's outermost eigenvalue, by Laguerre's method, which closes in on it from
  // outside. The characteristic polynomial is the product of the pivots.
  LMCTS_SHARED double edge(Side side) const {
    const double n = rows_.size();
    double x = 0, coupling = 0;
    for (int k = 0; k < rows_.size(); ++k) {
      const LanczosRow row = rows_.data()[k];
      x = std::max(x, 1.001 * (int{side} * row.alpha + row.beta + coupling));
      coupling = row.beta;
    }
    for (int iteration = 0; iteration < 200; ++iteration) {
      double carried = 0, slope = 0, bend = 0, first = 0, second = 0;
      for (int k = 0; k < rows_.size(); ++k) {
        const LanczosRow row = rows_.data()[k];
        const double pivot = x - int{side} * row.alpha - carried;
        if (pivot <= 0) return int{side} * x;
        const double inverse = 1 / pivot;
        bend = carried * (bend - 2 * slope * slope) * inverse;
        slope = (1 + carried * slope) * inverse;
        first += slope;
        second += slope * slope - bend;
        carried = row.beta * row.beta * inverse;
      }
      const double spread = std::max(0.0, (n - 1) * (n * second - first * first));
      const double move = n / (first + std::sqrt(spread));
      x -= move;
      if (!(move > 1e-6 * std::fabs(x))) break;
    }
    return int{side} * x;
  }

  Index dim_;
  Rows rows_;
  double scale_ = 0;
  bool exhausted_ = false;
};

// The spectrum of the matrix that `multiply` applies, with Lanczos's vectors in host memory.
template <class T, class Multiply>
auto spectrum_of(Index dim, Multiply multiply, int most_rows = kMostLangevinRows) {
  return Spectrum<Lanczos<T, Multiply>>(dim, {dim, std::move(multiply), most_rows});
}

}  // namespace lmcts

// The rows' quadratic loss ½ θᵀ·matrix·θ − precision_times_mean·θ + ½ squares, whatever their
// number.
//
// Rows wait in a buffer until `flush`, so that the matrix grows by a matrix product, and so that it
// stands still while it is being factored.
#pragma once

#include "online/algebra/products.hpp"
#include "online/features/merge.hpp"

namespace lmcts::online::dense {

// One row's loss, ½ curvature·z² − precision_times_mean·z + ½ square, at the predictor z.
struct Terms {
  double curvature = 0, precision_times_mean = 0, square = 0;

  Terms operator*(double factor) const {
    return {curvature * factor, precision_times_mean * factor, square * factor};
  }
};

class Sums {
 public:
  // Of the rows that were flushed. The matrix is its lower triangle.
  const Rows& matrix() const { return matrix_; }
  const Vector& precision_times_mean() const { return precision_times_mean_; }
  double squares() const { return squares_; }

  const Rows& waiting() const { return waiting_; }
  const Terms& waiting_terms(Index i) const { return terms_[i]; }

  // A wide matrix takes fewer rows at once, to keep a flush short.
  bool needs_flush() const { return waiting_.size() >= (matrix_.size() > 512 ? 32 : 128); }

  void widen(Index stride) {
    matrix_.widen(stride);
    matrix_.resize(stride);
    waiting_.widen(stride);
    precision_times_mean_.resize(stride);
  }

  // The curvature is negative where a row takes back part of what it gave.
  void add(const double* row, const Terms& terms) {
    waiting_.append(row);
    terms_.push_back(terms);
  }

  void flush() {
    Vector curvatures(terms_.size());
    for (Index i = 0; i < waiting_.size(); ++i) {
      curvatures[i] = terms_[i].curvature;
      online::add(terms_[i].precision_times_mean, waiting_[i], precision_times_mean_.data(),
                  ssize(precision_times_mean_));
      squares_ += terms_[i].square;
    }
    add_outer_products(waiting_, curvatures, matrix_);
    waiting_.resize(0);
    terms_.clear();
  }

  void scale(double factor) {
    for (Index i = 0; i < matrix_.size(); ++i) {
      for (Index j = 0; j <= i; ++j) matrix_[i][j] *= factor;
      precision_times_mean_[i] *= factor;
    }
    squares_ *= factor;
    for (Terms& terms : terms_) terms = terms * factor;
  }

  // `merge` counts coordinates, the intercept's being 0.
  void merge(const Merge& merge) {
    flush();
    const auto at = [this](Index i, Index j) -> double& {
      return matrix_[std::max(i, j)][std::min(i, j)];
    };
    const auto [from, into, value] = merge;
    if (into != kNoFeature) {
      at(into, into) += at(from, from) + at(from, into);
      for (Index j = 0; j < matrix_.size(); ++j) at(into, j) += j == from ? 0 : at(from, j);
    }
    for (Index j = 0; j < matrix_.size(); ++j) at(from, j) = 0;
    merge.apply(precision_times_mean_.data());
  }

  // Measures gaussian rewards from an origin that is higher by `shift`.
  void move_origin(double shift) {
    flush();
    squares_ += shift * (shift * matrix_[0][0] - 2 * precision_times_mean_[0]);
    for (Index j = 0; j < matrix_.size(); ++j) precision_times_mean_[j] -= shift * matrix_[j][0];
  }

  // It flushes, so that no row is saved.
  void archive(Archive& archive, Index width) {
    if (waiting_.size() > 0) flush();
    matrix_.archive(archive, "sums.matrix", width, width, Rows::kLowerTriangle);
    archive.array("sums.precision_times_mean", precision_times_mean_, width, kBlock);
    archive.number("sums.squares", squares_);
    widen(padded(width));
  }

 private:
  Rows matrix_, waiting_;
  std::vector<Terms> terms_;
  Vector precision_times_mean_;
  double squares_ = 0;
};

}  // namespace lmcts::online::dense

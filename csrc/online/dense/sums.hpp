// The rows' quadratic loss ½ θᵀ·matrix·θ − pull·θ + ½ squares, whatever their number.
//
// Rows wait in a buffer until `flush`, so that the matrix grows by a matrix product, and so that it
// stands still while it is being factored.
#pragma once

#include "online/algebra/products.hpp"
#include "online/features/merge.hpp"

namespace lmcts::online::dense {

// One row's loss, ½ curvature·z² − pull·z + ½ square, at the linear predictor z.
struct Terms {
  double curvature = 0, pull = 0, square = 0;

  Terms operator*(double factor) const {
    return {curvature * factor, pull * factor, square * factor};
  }
};

class Sums {
 public:
  // Of the rows that were flushed. The matrix is its lower triangle.
  const Rows& matrix() const { return matrix_; }
  const Vector& pull() const { return pull_; }
  double squares() const { return squares_; }

  const Rows& waiting() const { return waiting_; }
  const Terms& waiting_terms(Index i) const { return terms_[i]; }

  // A wide matrix takes fewer rows at once, to keep a flush short.
  bool needs_flush() const { return waiting_.size() >= (matrix_.size() > 512 ? 32 : 128); }

  void widen(Index stride) {
    matrix_.widen(stride);
    matrix_.resize(stride);
    waiting_.widen(stride);
    pull_.resize(stride);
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
      online::add(terms_[i].pull, waiting_[i], pull_.data(), ssize(pull_));
      squares_ += terms_[i].square;
    }
    add_outer_products(waiting_, curvatures, matrix_);
    waiting_.resize(0);
    terms_.clear();
  }

  void scale(double factor) {
    for (Index i = 0; i < matrix_.size(); ++i) {
      for (Index j = 0; j <= i; ++j) matrix_[i][j] *= factor;
      pull_[i] *= factor;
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
    merge.apply(pull_.data());
  }

  void archive(Archive& archive, Index width) {
    matrix_.archive(archive, "sums.matrix", width, width, Rows::kLowerTriangle);
    matrix_.resize(padded(width));
    archive.array("sums.pull", pull_, width, kBlock);
    archive.number("sums.squares", squares_);
    waiting_.archive(archive, "waiting.rows", width);
    terms_.resize(waiting_.size());
    archive.each("waiting.curvature", terms_, &Terms::curvature);
    archive.each("waiting.pull", terms_, &Terms::pull);
    archive.each("waiting.square", terms_, &Terms::square);
  }

 private:
  Rows matrix_, waiting_;
  std::vector<Terms> terms_;
  Vector pull_;
  double squares_ = 0;
};

}  // namespace lmcts::online::dense

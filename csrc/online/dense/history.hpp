// The rows that a bernoulli or poisson model keeps, each with the expansion that stands for it in
// the quadratic loss. A row's reward cancels from everything done here, so it is not kept.
//
// Past its capacity, two light rows are thinned to one. Both expansions stay in the quadratic loss,
// and the survivor's weight grows so that its later corrections are unbiased for the pair's.
#pragma once

#include "online/dense/importance.hpp"
#include "online/dense/sums.hpp"
#include "online/features/merge.hpp"
#include "online/rewards/expansion.hpp"

namespace lmcts::online::dense {

class History {
 public:
  explicit History(Family family) : family_(family) {}

  Index size() const { return rows_.size(); }
  const double* row(Index i) const { return rows_[i]; }
  const Expansion& expansion(Index i) const { return entries_[i].expansion; }
  const Importance& importance() const { return importance_; }
  double weight(Index i) const { return decay_ * entries_[i].weight; }

  void reshape(Index stride, Index capacity);
  void merge(const Merge& merge);
  void discount(double factor);

  // `variance` is the posterior variance of the row's linear predictor.
  void add(const Vector& row, const Expansion& expansion, double weight, double variance,
           Index number);
  // Drops the rows whose `number` is lower. Their expansions stay in the quadratic loss.
  void drop_before(Index number);

  // Moves row i's expansion toward `predictor`, and returns the change in its loss.
  Terms reexpand(Index i, double predictor, double variance);

  void archive(Archive& archive, Index width);

 private:
  struct Entry {
    Expansion expansion;
    double weight = 0;
    Index number = 0;  // At least so many observations came before it.
    double variance = 0;
    // A survivor may not take back curvature that its partners gave, which lies in other
    // directions, or the loss would cease to be convex.
    double lowest_curvature = 0;
  };

  void weigh(Index i, double predictor, double variance);
  void thin();
  void remove(Index i);

  Family family_;
  Index capacity_ = 0;
  Rows rows_;
  std::vector<Entry> entries_;
  Importance importance_;
  double decay_ = 1;  // Entries' weights are divided by it, in place of discounting each.
  double typical_variance_ = 0;
  Index thinned_ = 0;
};

}  // namespace lmcts::online::dense

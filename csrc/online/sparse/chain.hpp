// Langevin Monte Carlo on a store's posterior, one coordinate at a time.
//
// The target is exp(−L/(τσ²)). The chain is kept as θ = mode + σ·deviation, so a draw never changes
// a prediction. With H the coordinate's curvature at the mode, a step is
//
//   deviation ← deviation − (∂L(mode + deviation) − ∂L(mode))/H + sqrt(τ/H)·ε
//
// Its noise has half of Euler's variance, which removes the step's bias: for a gaussian model it is
// an exact draw given the other coordinates.
//
// A step visits every stored row that has the feature. Each call grants a bounded number of visits,
// and a feature steps once its credit covers its column, so the mean cost of a round is flat. Speed
// is bound by cache misses on those visits.
#pragma once

#include "common/family.hpp"
#include "online/sparse/store.hpp"
#include "online/stream.hpp"

namespace lmcts::online::sparse {

// The store may gain rows, and lose its oldest. It must keep its weights and its rows' entries.
class Chain {
 public:
  Chain(Family family, double temperature) : family_(family), temperature_(temperature) {}

  // Takes in the rows that the store has gained since the last call.
  void follow(Store& store);
  // Lets the next draws spend more on the columns that are not on offer.
  void grant(Index visits) { sweep_credit_ = std::min(sweep_credit_ + visits, kMostCredit); }

  // Moves on, and writes the deviations of the weights with these indices.
  void draw(Store& store, std::span<const std::uint32_t> indices, Stream& stream, double* out);

  // After the store's.
  void archive(Archive& archive, Store& store);

 private:
  static constexpr std::uint32_t kNoColumn = 0xFFFFFFFF;
  static constexpr Index kMostCredit = Index{1} << 31;

  struct Link {
    Store::Number row;
    float x;
  };
  struct alignas(64) Column {
    std::vector<Link> links;   // The last `rows` of its weight are those of stored rows.
    std::uint32_t weight = 0;  // Its index.
    std::uint32_t credit = 0;  // The visits granted since its last step.
    float deviation = 0;
    float noise = 0;       // The last step's ε,
    double step_size = 0;  // and its 1/H.
  };

  void link(const Store& store, Store::Number number);
  void close_empty_columns(const Store& store);
  void mark_due(const Store& store, std::span<const std::uint32_t> indices, Index share);
  template <class F>
  void step(Store& store, Column& column, float noise);

  Family family_;
  double temperature_;
  std::vector<Column> columns_;
  std::vector<std::uint32_t> column_of_;  // By a weight's index.
  Store::Number followed_ = 0;
  Index sweep_next_ = 0, sweep_credit_ = 0;
  std::vector<Column*> due_;  // Working space.
};

}  // namespace lmcts::online::sparse

// What a Ranker knows: a sparse GLM over the crosses of a context's terms with an item's.
//
// The mode is kept by implicit stochastic steps (Point-SAGA): one on each new row, and a few on
// stored rows, so a round's cost does not grow with the history. Each weight's variance is that of
// expectation propagation. The oldest rows are folded into a quadratic term for each weight.
#pragma once

#include <deque>
#include <optional>
#include <utility>

#include "online/poll.hpp"
#include "online/ranker/prior.hpp"
#include "online/rewards/change.hpp"

namespace lmcts::online::ranker {

struct Settings {
  Family family;
  double temperature, discount;
  bool forgets_on_change;
  Index most_rows = 1 << 15;  // Stored ones.
};

inline constexpr Index kNoPosition = -1;

struct Row {
  struct Entry {
    std::uint32_t index;  // Of its weight.
    float x;
    float site;  // The precision that it gives that weight, for each unit of the row's own.
  };

  Side context, item;
  Index position = kNoPosition;
  double reward = 0, weight = 1;

  // As of its last visit, for each unit of weight.
  double residual = 0, freedom = 0;
  Index version = 0;  // Of the schemas that scored its sides.
  std::vector<Entry> entries = {};
};

class Model {
 public:
  Model(const Settings& settings, const Declared& declared)
      : contexts(declared, true),
        items(declared, false),
        settings_(settings),
        prior_(settings.family) {}

  HashedSchema contexts, items;

  // The schemas have read the rows' sides, and taken on their columns.
  void learn(std::vector<Row> rows, const Poll& poll);

  const Settings& settings() const { return settings_; }
  Index observations() const { return observations_; }
  const Weights& weights() const { return weights_; }
  const Prior& prior() const { return prior_; }
  const std::deque<Row>& rows() const { return rows_; }
  double noise_variance() const { return noise_variance_; }
  // The number of rows that it rests on, after any discount.
  double effective_rows() const { return totals_.rows; }
  double typical_weight() const { return totals_.rows > 0 ? totals_.weight / totals_.rows : 1; }
  double reward_mean() const { return totals_.reward_mean; }
  double reward_variance() const {
    return totals_.weight > 0 ? std::max(0.0, totals_.reward_squares) / totals_.weight : 0;
  }
  // The mean reward for a linear predictor.
  double mean(double predictor) const;
  // The one that predictions assume unless told: none if any row had none, and else the lowest.
  Index usual_position() const { return usual_position_.value_or(kNoPosition); }

  // One that chooses as this does, and is far smaller: its rows are all folded.
  Model without_rows() const;

  // Restoring needs a new model.
  void archive(Archive& archive);

 private:
  struct Totals {
    double rows = 0, weight = 0, reward_mean = 0, reward_squares = 0;
    double folded_squares = 0, folded_freedom = 0;  // Of the residuals of rows no longer stored.
  };

  struct Forecast {
    double mean, variance;  // Of the linear predictor.
  };

  // steps.cpp
  void link(Row& row);
  void unlink(Row& row, bool folding);
  void revisit(Row& row);
  Forecast step(Row& row, bool first);

  // learning.cpp
  void learn_row(Row row);
  void replay(double visits, const Poll& poll = kNoPoll);
  double fit_prior();
  bool has_changed(const Row& row, const Forecast& forecast);
  double lot() { return (mix(++lots_) >> 11) * 0x1p-53; }

  // forgetting.cpp
  void make_room();
  void retire_oldest();
  void fade(double factor);
  void purge(Index kept);

  Settings settings_;
  Weights weights_;
  Prior prior_;
  std::deque<Row> rows_;  // Oldest first.
  Index stored_size_ = 0, weights_in_use_ = 0;

  Totals totals_;
  Index observations_ = 0, lots_ = 0;
  std::optional<Index> usual_position_;
  double origin_ = 0;  // Gaussian rewards are measured from the first.
  double noise_variance_ = 1;
  double rows_to_fit_ = 0, unapplied_discount_ = 1;
  double error_sum_ = 0, error_size_ = 0;  // Of recent rows, before they were learned.
  ChangeDetector level_changes_, contrast_changes_;

  // Working space for `step`.
  struct Move {
    double theta, rate, variance;
  };
  std::vector<Move> moves_;
};

template <class Visit>
void each_cross(const Row& row, Visit visit) {
  const Partners partners(row.context.terms);
  partners.each_cross(kConstant, visit);
  for (const Term& term : row.item.terms) partners.each_cross(term, visit);
  partners.each_match(row.item.terms, visit);
  if (row.position != kNoPosition) visit(position_cross(row.position));
}

inline Index size_of(const Row& row) {
  const auto side = [](const Side& each) { return each.terms.size() + each.numbers.size(); };
  return row.entries.size() + side(row.context) + side(row.item);
}

}  // namespace lmcts::online::ranker

// What a linear model misses: curves, and features that interact. It corrects any posterior's
// means.
//
// Trees and nearest neighbours say how the rows near a context fared under each action. A ridge
// regression on those statistics (stacking; Wolpert 1992) predicts the base model's residual. It
// learns from rows drawn at random from the sample, each left out of the trees and of the base
// model, so the order of the rows does not sway it.
#pragma once

#include "online/forest/local_stats.hpp"
#include "online/forest/neighbours.hpp"
#include "online/policy/scores.hpp"
#include "online/poll.hpp"

namespace lmcts::online::forest {

// What the forest asks of the posterior that it corrects.
class BaseModel {
 public:
  // The mean and the standard deviation of all rewards, and that of a reward about its own mean.
  virtual Units units() const = 0;
  virtual double noise_deviation() const = 0;

  // The mean reward of a row of the sample, and what that would be had the row not been learned.
  virtual double mean(const float* row, const Sample::Entry& entry) = 0;
  virtual double left_out_mean(const float* row, const Sample::Entry& entry) = 0;

 protected:
  ~BaseModel() = default;
};

// A row is dim + 1 numbers, of which the first is not looked at. Actions are numbered from 0.
class Forest {
 public:
  Forest(double discount, Index dim, Index actions);

  // New features were zero in every row so far.
  void widen(Index dim);
  void merge(const Merge& merge);
  void add_actions(Index count);
  // The last action takes its number.
  void drop_action(Index action);

  // Offers the sample a row of positive weight that the base model has learned. `fit` follows the
  // last of a batch.
  void add(const double* row, Sample::Entry entry, BaseModel& base, Stream& stream);
  void fit(Index new_rows, BaseModel& base, Stream& stream, const Poll& poll);

  // A row that was added with the reward `before` takes the entry's. `fit` follows.
  void revise(const double* row, const Sample::Entry& entry, double before, BaseModel& base,
              Stream& stream);
  // Drops the rows whose `number` is lower. The trees keep their sums until they are grown again.
  void drop_rows_before(Index number);

  // Whether it has rows enough to say anything.
  bool active() const { return !trees_[0].empty() || !trees_[kTrees - 1].empty(); }
  // From 0, while the base model is as good, to 1.
  double trust() const { return stacking_.trust(); }
  const Sample& sample() const { return sample_; }

  // Sets the shifts of scores whose means are the base model's for these actions in this context.
  // Their spread is the posterior's for kEstimate, and for kExplore that which pays in a choice.
  enum Purpose { kEstimate, kExplore };
  void correct(const double* row, std::span<const Index> actions, const BaseModel& base,
               Purpose purpose, Scores& scores);

  // Restoring needs a new forest with the record's `dim` and `actions`.
  void archive(Archive& archive);

 private:
  static constexpr double kHighestReward = 1e300;

  void owe_work(double reward, const Units& units);
  void regrow(int index, BaseModel& base, Stream& stream);
  void train_stacking(BaseModel& base, Stream& stream);

  Index actions_;
  Sample sample_;
  std::array<Tree, kTrees> trees_;
  Neighbours neighbours_;
  StackingRidge stacking_;
  double lowest_reward_ = kHighestReward;
  double trees_owed_ = 0, examples_owed_ = 0;
  int next_tree_ = 0;
  Index examples_ = 0;

  // Working space.
  LocalStats local_;
  std::vector<float> context_;
  Vector features_ = Vector(StackingRidge::kFeatures);
};

}  // namespace lmcts::online::forest

// A gaussian round of the online posterior beside LinTS on Eigen's Cholesky factor, in float64.
//
// The players start from no data, meet the same 50 arms a round, use the same fast noise and take
// turns of 50 rounds. Each must have learned before its time is reported.
#include <benchmark/benchmark.h>

#include <Eigen/Cholesky>
#include <chrono>
#include <numeric>
#include <random>

#include "cpu/noise.hpp"
#include "online/dense/arm_model.hpp"

namespace lmcts {
namespace {

using Arms = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Eigen::VectorXd;

constexpr Index kArms = 50, kRounds = 10'000, kTurn = 50;
constexpr double kTemperature = 0.4;

// Twice the spread of the arms' means, so that there is something to learn at every size.
double noise_scale(Index dim) { return 2 / std::sqrt(dim); }

class Langevin {
 public:
  explicit Langevin(Index dim) : model_(options(), dim, 0) {}

  Index choose(const Arms& arms) {
    Index best = 0;
    model_.rank({arms.data(), arms.rows()}, 1, &best);
    return best;
  }
  void update(const double* features, double reward) { model_.learn({1, features, &reward}); }

 private:
  static online::dense::Options options() {
    online::dense::Options options;
    options.temperature = kTemperature;
    return options;
  }

  online::dense::ArmModel model_;
};

template <bool kRankOne>
class LinTs {
 public:
  explicit LinTs(Index dim)
      : V_(Eigen::MatrixXd::Identity(dim, dim)),
        factor_(V_),
        b_(VectorXd::Zero(dim)),
        noise_(round_up(dim, 4)) {}

  Index choose(const Arms& arms) {
    if (!kRankOne) factor_.compute(V_);
    fill_normals(0, round_++, 0, 1, noise_.size() / 4, noise_.data());
    theta_ = factor_.matrixL().solve(b_);
    theta_ +=
        std::sqrt(kTemperature) * noise_scale(b_.size()) * noise_.head(b_.size()).cast<double>();
    factor_.matrixU().solveInPlace(theta_);
    scores_.noalias() = arms * theta_;
    Index best = 0;
    scores_.maxCoeff(&best);
    return best;
  }
  void update(const double* features, double reward) {
    const Eigen::Map<const VectorXd> x(features, b_.size());
    if (kRankOne) {
      factor_.rankUpdate(x);
    } else {
      V_.selfadjointView<Eigen::Lower>().rankUpdate(x);
    }
    b_ += reward * x;
  }

 private:
  Eigen::MatrixXd V_;
  Eigen::LLT<Eigen::MatrixXd> factor_;
  VectorXd b_, theta_, scores_;
  Eigen::VectorXf noise_;
  std::uint64_t round_ = 0;
};

// Unit arms, drawn afresh for each round, and a unit θ*.
class World {
 public:
  explicit World(Index dim) : arms_(kArms, dim), noise_(kArms, dim), truth_(dim) {
    truth_ = offer(-1).row(0);
  }

  const Arms& offer(Index round) {
    fill_normals(1, round, 0, 1, noise_.size() / 4, noise_.data());
    arms_ = noise_.cast<double>().reshaped<Eigen::RowMajor>(kArms, truth_.size());
    arms_.rowwise().normalize();
    return arms_;
  }
  double mean(Index arm) const { return arms_.row(arm).dot(truth_); }
  double reward(Index round, Index arm) const {
    return mean(arm) + noise_scale(truth_.size()) * normals(2, round, 0, 0).value[0];
  }

 private:
  Arms arms_;
  Eigen::ArrayXXf noise_;
  VectorXd truth_;
};

struct Record {
  std::vector<double> microseconds;
  double late_reward = 0;  // The mean, over the second half.

  double mean() const {
    return std::reduce(microseconds.begin(), microseconds.end()) / microseconds.size();
  }
};

template <class Player>
void play(Player& player, World& world, Index first, Index rounds, Record& record) {
  using Clock = std::chrono::steady_clock;
  for (Index round = first; round < first + rounds; ++round) {
    const Arms& arms = world.offer(round);
    const auto started = Clock::now();
    const Index arm = player.choose(arms);
    const auto chosen = Clock::now();
    const double reward = world.reward(round, arm);
    const auto rewarded = Clock::now();
    player.update(&arms(arm, 0), reward);
    const auto spent = Clock::now() - rewarded + (chosen - started);
    record.microseconds.push_back(std::chrono::duration<double, std::micro>(spent).count());
    if (round >= kRounds / 2) record.late_reward += world.mean(arm) / (kRounds / 2);
  }
}

void gaussian_round(benchmark::State& state) {
  const Index dim = state.range(0);
  World world(dim);
  Record ours, rank_one, refactorised;
  for (auto _ : state) {
    Langevin langevin(dim);
    LinTs<true> updating(dim);
    LinTs<false> refactorising(dim);
    for (Index first = 0; first < kRounds; first += kTurn) {
      play(langevin, world, first, kTurn, ours);
      play(updating, world, first, kTurn, rank_one);
      // Its cost does not depend on the history, so at large sizes a few rounds tell it.
      play(refactorising, world, first, dim <= 64 ? kTurn : 1, refactorised);
    }
  }
  // A random arm earns 0 ± 0.014/√dim here, and the best one 2.2/√dim.
  if (!(std::min(ours.late_reward, rank_one.late_reward) * std::sqrt(dim) > 0.5)) {
    return state.SkipWithError("a player has not learned");
  }
  std::ranges::sort(ours.microseconds);
  state.counters["mean_us"] = ours.mean();
  state.counters["p99_us"] = ours.microseconds[kRounds * 99 / 100];
  state.counters["worst_us"] = ours.microseconds.back();
  state.counters["rank_one/ours"] = rank_one.mean() / ours.mean();
  state.counters["refactorising/ours"] = refactorised.mean() / ours.mean();
}

BENCHMARK(gaussian_round)
    ->Arg(20)
    ->Arg(64)
    ->Arg(256)
    ->Arg(1024)
    ->Iterations(1)
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace lmcts

BENCHMARK_MAIN();

// A whole linear bandit, played by four samplers on the same arms and the same rewards' noise:
// float32, 50 new unit arms in each round, and one thread. A round's time covers the draw, the
// choice and the update of the sampler's statistics.
#include <Eigen/Cholesky>
#include <chrono>
#include <cstdio>
#include <random>

#include "cpu/kernels.hpp"
#include "cpu/noise.hpp"

namespace {

using namespace lmcts;
using Eigen::MatrixXf, Eigen::VectorXf;

constexpr Index kArms = 50, kRounds = 2000;
constexpr float kNoise = 0.5, kTemperature = kNoise * kNoise;

// A player that keeps V and b, and asks a kernel for its arm.
class KernelPlayer {
 public:
  explicit KernelPlayer(Index dim)
      : V_(MatrixXf::Identity(dim, dim)), b_(VectorXf::Zero(dim)), theta_(b_), last_(b_) {}

  void learn(const VectorXf& x, float reward) {
    V_.noalias() += x * x.transpose();
    b_ += reward * x;
  }

  Index steps = 0;

 protected:
  LinearRequest<float> request(const MatrixXf& arms, std::uint64_t seed) {
    const Index dim = b_.size();
    last_.swap(theta_);
    const Chains<float> chains = {.dim = dim,
                                  .arm_count = kArms,
                                  .start = {last_.data(), 1, dim},
                                  .arms = {arms.data(), 1, arms.size()},
                                  .steps = {},
                                  .step_size = {},
                                  .temperature = kTemperature,
                                  .seed = seed,
                                  .theta = theta_.data(),
                                  .arm = &arm_};
    return {chains, {V_.data(), 1, V_.size()}, {b_.data(), 1, dim}, &step_size_};
  }

  std::int64_t arm_ = 0;

 private:
  MatrixXf V_;
  VectorXf b_, theta_, last_;
  double step_size_ = 0;
};

// 100 steps of 1/(2·λmax) from the last round's θ.
struct AlgorithmOne : KernelPlayer {
  using KernelPlayer::KernelPlayer;

  Index choose(const MatrixXf& arms, std::uint64_t seed) {
    LinearRequest<float> call = request(arms, seed);
    call.chains.steps = 100;
    steps += sample(call);
    return arm_;
  }
};

// The default of `sample(V, b, arms, start=draw)`.
class Underdamped : public KernelPlayer {
 public:
  explicit Underdamped(Index dim)
      : KernelPlayer(dim), momentum_(VectorXf::Zero(dim)), last_momentum_(momentum_) {}

  Index choose(const MatrixXf& arms, std::uint64_t seed) {
    LinearRequest<float> call = request(arms, seed);
    last_momentum_.swap(momentum_);
    const Memo kept = std::move(memo_);
    call.chains.sampler = Sampler::kUnderdamped;
    call.chains.continues = true;
    call.chains.start_momentum = last_momentum_.data();
    call.chains.momentum = momentum_.data();
    call.chains.kept = &kept;
    call.chains.memo = &memo_;
    steps += sample(call);
    return arm_;
  }

 private:
  VectorXf momentum_, last_momentum_;
  Memo memo_;
};

struct FreshCholesky : KernelPlayer {
  using KernelPlayer::KernelPlayer;

  Index choose(const MatrixXf& arms, std::uint64_t seed) {
    sample_cholesky(request(arms, seed));
    return arm_;
  }
};

// Keeps the factor in place of V.
class RankOneCholesky {
 public:
  explicit RankOneCholesky(Index dim)
      : factor_(MatrixXf::Identity(dim, dim)), b_(VectorXf::Zero(dim)), noise_(dim) {}

  Index choose(const MatrixXf& arms, std::uint64_t seed) {
    fill_normals(seed, 0, 0, 1, noise_.size() / 4, noise_.data());
    VectorXf theta = factor_.matrixL().solve(b_);
    theta += std::sqrt(kTemperature) * noise_;
    factor_.matrixU().solveInPlace(theta);
    Eigen::Index arm;
    (arms.transpose() * theta).maxCoeff(&arm);
    return arm;
  }

  void learn(const VectorXf& x, float reward) {
    factor_.rankUpdate(x);
    b_ += reward * x;
  }

  Index steps = 0;

 private:
  Eigen::LLT<MatrixXf> factor_;
  VectorXf b_, noise_;
};

struct Tally {
  double runs = 0, seconds = 0, steps = 0, regret = 0, squared_regret = 0;

  void print(Index dim, const char* name) const {
    const double mean = regret / runs;
    const double error = std::sqrt((squared_regret / runs - mean * mean) / (runs - 1));
    std::printf("| %d | %s | %.0f | %.1f | %.0f ± %.0f |\n", int(dim), name, steps / runs / kRounds,
                1e6 * seconds / runs / kRounds, mean, error);
  }
};

// The true θ is a draw from the prior, N(0, τI). `dim` is a multiple of 4.
template <class Player>
void play(Index dim, std::uint64_t run, Tally& tally) {
  using Clock = std::chrono::steady_clock;
  VectorXf truth(dim);
  MatrixXf arms(dim, kArms);
  fill_normals(run, 1, 0, 1, dim / 4, truth.data());
  truth *= kNoise;
  std::mt19937 engine(run);
  std::normal_distribution<float> noise(0, kNoise);
  Player player(dim);
  double regret = 0;
  for (Index round = 0; round < kRounds; ++round) {
    fill_normals(run, 2, round, 1, arms.size() / 4, arms.data());
    arms.colwise().normalize();
    const VectorXf means = arms.transpose() * truth;
    const float error = noise(engine);
    const auto started = Clock::now();
    const Index arm = player.choose(arms, (run + 1) << 32 | round);
    player.learn(arms.col(arm), means[arm] + error);
    tally.seconds += std::chrono::duration<double>(Clock::now() - started).count();
    regret += means.maxCoeff() - means[arm];
  }
  tally.runs += 1;
  tally.steps += player.steps;
  tally.regret += regret;
  tally.squared_regret += regret * regret;
}

}  // namespace

int main() {
  std::printf("| d | Sampler | Steps | µs a round | Regret |\n");
  for (const auto& [dim, runs] : {std::pair{20, 40}, {64, 40}, {256, 10}, {1024, 2}}) {
    Tally plain, underdamped, fresh, rank_one;
    for (int run = 0; run < runs; ++run) {
      play<AlgorithmOne>(dim, run, plain);
      play<Underdamped>(dim, run, underdamped);
      play<FreshCholesky>(dim, run, fresh);
      play<RankOneCholesky>(dim, run, rank_one);
    }
    plain.print(dim, "Algorithm 1");
    underdamped.print(dim, "Underdamped");
    fresh.print(dim, "Fresh Cholesky");
    rank_one.print(dim, "Rank-one Cholesky");
  }
}

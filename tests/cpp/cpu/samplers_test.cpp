// Each layout against plain loops in float64. Every array is allocated at its exact size, so that
// AddressSanitizer sees any vector that runs off an end.
#include <algorithm>
#include <vector>

#include "check.hpp"
#include "common/normal.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads.hpp"

namespace {

using namespace lmcts;
using namespace lmcts::test;
using Doubles = std::vector<double>;

constexpr Index kSteps = 4, kArms = 9;
constexpr std::uint64_t kSeed = 11;

template <class T>
std::vector<T> random_values(Index count, double scale, std::uint64_t stream) {
  std::vector<T> values(count);
  for (Index i = 0; i < count; ++i) values[i] = scale * normals(99, stream, 0, i / 4).value[i % 4];
  return values;
}

template <class T>
double dot(const T* row, const Doubles& theta) {
  double total = 0;
  for (const double value : theta) total += *row++ * value;
  return total;
}

// The arrays behind a request's `chains`.
template <class T>
struct Run {
  std::vector<T> start, arms, theta;
  std::vector<std::int64_t> arm;
  Chains<T> chains;

  Run(Index count, Index dim, double step_size)
      : start(random_values<T>(dim, 0.3, 1)),
        arms(random_values<T>(kArms * dim, 1, 2)),
        theta(count * dim),
        arm(count),
        chains{count,
               dim,
               kArms,
               {start.data(), 1, dim},
               {arms.data(), 1, kArms * dim},
               kSteps,
               step_size,
               0.5,
               kSeed,
               theta.data(),
               arm.data()} {}

  void check_chain(Index chain, const Doubles& expected, const std::string& label) const {
    for (Index j = 0; j < chains.dim; ++j) {
      check_near(theta[chain * chains.dim + j], expected[j], 2e-5, "theta of " + label);
    }
    const double chosen = dot(&arms[arm[chain] * chains.dim], expected);
    for (Index i = 0; i < kArms; ++i) {
      check(dot(&arms[i * chains.dim], expected) <= chosen + 1e-4, "the arm of " + label);
    }
  }

  // `gradient(theta, chain, step)`.
  template <class Gradient>
  void check_replay(Gradient gradient, const std::string& label) const {
    const double step_size = *chains.step_size;
    for (Index chain = 0; chain < chains.count; ++chain) {
      Doubles now(start.begin(), start.end());
      for (Index step = 0; step < kSteps; ++step) {
        const Doubles slope = gradient(now, chain, step);
        for (Index j = 0; j < chains.dim; ++j) {
          const double noise = normals(kSeed, chain, step, j / 4).value[j % 4];
          now[j] += -step_size * slope[j] + std::sqrt(step_size) * noise;
        }
      }
      check_chain(chain, now, label);
    }
  }
};

template <class T>
void linear_samplers_match_plain_loops(Index dim, Index count) {
  const std::string label = "d = " + std::to_string(dim) + ", chains = " + std::to_string(count);
  // V = I + uuᵀ.
  const std::vector<T> u = random_values<T>(dim, 0.5 / std::sqrt(dim), 3);
  const std::vector<T> b = random_values<T>(dim, 1, 4);
  std::vector<T> V(dim * dim);
  for (Index i = 0; i < dim * dim; ++i) V[i] = (i % (dim + 1) == 0) + u[i / dim] * u[i % dim];
  const auto gradient = [&](const Doubles& theta, Index, Index) {
    Doubles slope(dim);
    for (Index i = 0; i < dim; ++i) slope[i] = dot(&V[i * dim], theta) - b[i];
    return slope;
  };

  Run<T> run(count, dim, 0.2);
  double step_size = 0;
  LinearRequest<T> request{run.chains, {V.data(), 1, dim * dim}, {b.data(), 1, dim}, &step_size};
  check(sample(request) == kSteps, "the steps given are taken");
  run.check_replay(gradient, label);

  const double squared_length = dot(u.data(), Doubles(u.begin(), u.end()));
  const double along = dot(u.data(), Doubles(b.begin(), b.end())) / (1 + squared_length);
  Doubles mean(dim);
  for (Index j = 0; j < dim; ++j) mean[j] = b[j] - along * u[j];
  request.chains.temperature = 0;
  sample_cholesky(request);
  run.check_chain(count - 1, mean, "Cholesky, " + label);

  request.chains.steps.reset();
  request.chains.step_size.reset();
  sample(request);
  check_near(step_size * (1 + squared_length), 0.5, 1e-3, "the default step of " + label);
  run.check_chain(count - 1, mean, "the defaults, " + label);

  // An underdamped chain, and then its continuation, which checks the kept bounds.
  std::vector<T> momentum(count * dim);
  Memo memo;
  request.chains.sampler = Sampler::kUnderdamped;
  request.chains.temperature = 1e-12;
  request.chains.momentum = momentum.data();
  request.chains.memo = &memo;
  const Index fresh_steps = sample(request);
  run.check_chain(count - 1, mean, "underdamped, " + label);
  const std::vector<T> last = run.theta, last_momentum = momentum;
  const Memo kept = memo;
  request.chains.start = {last.data(), count, dim, 1, {count}, {1}};
  request.chains.start_momentum = last_momentum.data();
  request.chains.kept = &kept;
  request.chains.continues = true;
  check(sample(request) < fresh_steps, "a continued chain takes fewer steps, " + label);
  run.check_chain(count - 1, mean, "continued, " + label);
}

template <class T>
void glm_matches_plain_loops(Family family, Index rows, Index dim, Index batch_size, bool anchored,
                             Index chains = 2) {
  const std::vector<T> X = random_values<T>(rows * dim, 1 / std::sqrt(dim), 5);
  std::vector<T> rewards(rows), weights(rows);
  for (Index i = 0; i < rows; ++i) {
    rewards[i] = i % 2;
    weights[i] = i % 3;
  }
  const auto add_row = [&](Index i, const Doubles& theta, double scale, Doubles& slope) {
    const double z = dot(&X[i * dim], theta);
    const double mean = with_family(family, [&]<class F>(F) { return F::mean(z); });
    for (Index j = 0; j < dim; ++j) {
      slope[j] += scale * weights[i] * (mean - rewards[i]) * X[i * dim + j];
    }
  };
  Doubles anchor;
  const auto gradient = [&](const Doubles& theta, Index chain, Index step) {
    if (batch_size == 0 || step % ceil_div(rows, batch_size) == 0) anchor = theta;
    Doubles slope = theta;
    for (Index i = 0; i < rows && (anchored || batch_size == 0); ++i) add_row(i, anchor, 1, slope);
    for (Index k = 0; k < batch_size; ++k) {
      const Index row = minibatch_rows(kSeed, chain, step, k / 4, rows).word[k % 4];
      add_row(row, theta, double(rows) / batch_size, slope);
      if (anchored) add_row(row, anchor, -double(rows) / batch_size, slope);
    }
    return slope;
  };

  Run<T> run(chains, dim, 0.05 / (rows + 1));
  sample_glm(GlmRequest<T>{run.chains, family, rows, X.data(), rewards.data(), weights.data(), 1,
                           batch_size, anchored});
  run.check_replay(gradient, std::string(facts(family).name) + ", " + std::to_string(rows) +
                                 " by " + std::to_string(dim) + ", batch " +
                                 std::to_string(batch_size));
}

// One row of a single count for each coordinate, under next to no prior, makes exp(θⱼ) a standard
// exponential variable.
template <class T>
void mala_draws_log_exponentials(Index dim, Index chains) {
  std::vector<T> X(dim * dim), rewards(dim, 1);
  for (Index j = 0; j < dim; ++j) X[j * dim + j] = 1;
  Run<T> run(chains, dim, 0.1);
  run.chains.steps = 100;
  run.chains.temperature = 1;
  if (dim < 8) run.chains.step_size.reset();
  run.chains.sampler = Sampler::kMala;
  sample_glm(
      GlmRequest<T>{run.chains, Family::kPoisson, dim, X.data(), rewards.data(), nullptr, 1e-9});
  double total = 0;
  for (const T value : run.theta) total += std::exp(value);
  check_near(total / (chains * dim), 1, 4 / std::sqrt(chains * dim),
             "the mean of MALA's draws, d = " + std::to_string(dim));
}

template <class T>
void check_every_layout() {
  for (const Index dim : {1, 2, 3, 5, 8, 9, 17, 23, 25, 47, 49, 95, 97, 133, 601}) {
    for (const Index count : {1, 5}) linear_samplers_match_plain_loops<T>(dim, count);
  }
  for (const Family family : kFamilies) {
    for (const Index dim : {1, 3, 8, 9, 64, 65}) {
      for (const Index rows : {0, 1, 7, 64, 67})
        glm_matches_plain_loops<T>(family, rows, dim, 0, false);
      for (const Index chains : {1, 3, 13})
        glm_matches_plain_loops<T>(family, 67, dim, 0, false, chains);
      glm_matches_plain_loops<T>(family, 67, dim, 5, false);
      glm_matches_plain_loops<T>(family, 67, dim, 35, true);
    }
  }
  glm_matches_plain_loops<T>(Family::kPoisson, 9001, 61, 0, false);
  for (const Index dim : {1, 7, 8, 65}) mala_draws_log_exponentials<T>(dim, 400 / dim);
}

}  // namespace

int main() {
  set_thread_count(3);
  check_every_layout<float>();
  check_every_layout<double>();
}

#include "online/arm_model.hpp"

#include "online/algebra/mixing.hpp"

namespace lmcts::online {
namespace {

// Draws for the chain to adjust to another temperature.
constexpr Index kWarmUpDraws = 4;

// Votes are counted this many scores at a time, to stay in the cache.
constexpr Index kScoresAtOnce = 1 << 16, kMostPairs = 64;

// Each row of `votes` has an arm's change under each draw in its first half. Makes that the arm's
// score, and the second half its score under the opposite draws.
void score_both_ways(const double* centres, Rows& votes) {
  const Index half = votes.stride() / 2;
  for (Index arm = 0; arm < votes.size(); ++arm) {
    for (Index draw = 0; draw < half; draw += kWidth) {
      const Vec<double> change = load(votes[arm] + draw);
      store(votes[arm] + draw, centres[arm] + change);
      store(votes[arm] + half + draw, centres[arm] - change);
    }
  }
}

}  // namespace

ArmModel::ArmModel(const Options& options, Index dim, std::uint64_t seed)
    : posterior_(options, dim, 1), stream_(seed) {
  posterior_.prepare();
}

void ArmModel::learn(const Batch& batch, const Poll& poll) {
  for (Index row = 0; row < batch.rows; ++row) {
    if (row % 16 == 15) poll();
    posterior_.forget_on_change(batch, row, posterior_.learn(batch, row, poll));
  }
  posterior_.prepare(poll);
}

void ArmModel::draw_theta(double deviation) {
  Head& head = posterior_.head(0);
  point_ = head.target.quadratic().mode();
  add(deviation, head.chain.draw(head.target, deviation, stream_), point_);
  head.target.quadratic().to_theta(point_, theta_);
}

// Each arm's predictor under `theta_`, less a constant.
void ArmModel::score(const double* arms, Index count, const Exploration& exploration) {
  posterior_.summary().scale_by_offer(arms, count, exploration.unvaried_reach(), theta_.data());
  scores_.resize(padded(count));
  score_arms(arms, count, posterior_.dim(), theta_.data() + 1, scores_.data());
  scores_.resize(count);
}

// As many plays of this arm alone would leave its predictor as uncertain as it is.
double ArmModel::weight_behind(const double* arm) {
  const Quadratic& quadratic = posterior_.head(0).target.quadratic();
  row_.resize(posterior_.summary().stride());
  whitened_.resize(row_.size());
  posterior_.summary().to_row(arm, row_.data());
  posterior_.summary().scale_by_offer(arm, 1, 1, row_.data());
  quadratic.preconditioner().whiten(row_.data(), whitened_.data());
  const double variance = dot(whitened_, whitened_) / quadratic.fade();
  if (posterior_.options().quadratic()) return 1 / variance;
  const double predictor = quadratic.predictor(row_.data(), whitened_.data());
  return 1 / (variance * Expansion::at(posterior_.options().family, predictor).curvature);
}

void ArmModel::rank(const double* arms, Index count, Index k, Index* out) {
  posterior_.prepare();
  const Exploration exploration(posterior_, count);
  draw_theta(exploration.deviation(posterior_.head(0).target));
  score(arms, count, exploration);
  const auto weight = [&](Index arm) { return weight_behind(arms + arm * posterior_.dim()); };
  if (const auto forced = exploration.forced_arm(weight, stream_)) put_first(scores_, *forced);
  top(scores_, k, stream_, out);
}

// Fills `changes_` with normal draws of θ less its mean.
void ArmModel::draw_normal_changes(const double* arms, Index count, Index draws, double deviation,
                                   double reach) {
  const Index stride = posterior_.summary().stride();
  changes_.reshape(draws, stride);
  std::copy_n(stream_.normals(stride, draws), stride * draws, changes_[0]);
  posterior_.head(0).target.quadratic().to_changes(changes_);
  row_.assign(stride, deviation);
  posterior_.summary().scale_by_offer(arms, count, reach, row_.data());
  for (Index j = 0; j < stride; ++j) {
    for (Index draw = 0; draw < draws; ++draw) changes_[j][draw] *= row_[j];
  }
}

// The votes come from the normal law with the chain's mean and the target's curvature, in pairs on
// opposite sides of that mean. That costs a small part of running the chain for each.
Index ArmModel::decide(const double* arms, Index count, Index draws, double floor,
                       double* probabilities, const Poll& poll) {
  posterior_.prepare();
  const Exploration exploration(posterior_, count);
  Head& head = posterior_.head(0);
  const double deviation = exploration.deviation(head.target);
  point_ = head.target.quadratic().mode();
  add(deviation, head.chain.mean(head.target, deviation, ceil_div(draws, kVotesPerDraw), stream_),
      point_);
  head.target.quadratic().to_theta(point_, theta_);
  score(arms, count, exploration);

  const std::span<double> chances(probabilities, count);
  std::ranges::fill(chances, 0);
  const Index most_pairs = std::clamp(padded(kScoresAtOnce / 2 / count), kBlock, kMostPairs);
  for (Index left = draws; left > 0; left -= votes_.stride()) {
    if (left < draws) poll();
    const Index pairs = std::min(most_pairs, padded(ceil_div(left, 2)));
    draw_normal_changes(arms, count, pairs, deviation, exploration.unvaried_reach());
    votes_.reshape(2 * pairs, count);
    const Index dim = posterior_.dim();
    mix_rows({arms, count, dim, dim, 1}, changes_[1], pairs, votes_[0], 2 * pairs);
    score_both_ways(scores_.data(), votes_);
    add_wins(votes_, left, probabilities);
  }
  for (double& chance : chances) chance /= draws;
  exploration.add_forced_plays(
      [&](Index arm) { return weight_behind(arms + arm * posterior_.dim()); }, chances);
  return draw_with_floor(chances, floor, stream_);
}

void ArmModel::means(const double* arms, Index count, double* out) {
  posterior_.prepare();
  const Vector& theta = posterior_.head(0).target.theta_at_mode();
  row_.resize(theta.size());
  for (Index i = 0; i < count; ++i) {
    posterior_.summary().to_row(arms + i * posterior_.dim(), row_.data());
    out[i] = posterior_.mean_at(dot(row_, theta));
  }
}

void ArmModel::sample(Index count, double temperature, double* out, const Poll& poll) {
  posterior_.prepare();
  const double fade = posterior_.head(0).target.quadratic().fade();
  const Index width = posterior_.dim() + posterior_.options().intercept;
  // The chain's running mean must stay that of the temperature at which it explores.
  const Chain exploring = posterior_.head(0).chain;
  for (Index i = -kWarmUpDraws; i < count; ++i) {
    if (i % 16 == 15) poll();
    draw_theta(std::sqrt(temperature * posterior_.noise_variance() / fade));
    if (i >= 0) posterior_.summary().to_user_units(theta_, out + i * width);
  }
  posterior_.head(0).chain = exploring;
}

void ArmModel::archive(Archive& archive) {
  posterior_.archive(archive);
  stream_.archive(archive);
  Archive::require(posterior_.heads() == 1, "heads");
}

}  // namespace lmcts::online

#include "online/dense/action_regression.hpp"

#include <numeric>

namespace lmcts::online::dense {
namespace {

// Contexts are whitened this many at a time, by one matrix product for each action.
constexpr Index kContextsAtOnce = 256, kMostPredictors = 1 << 18;

constexpr double kForestTemperature = 0.4;

// Scores this many standard deviations from both their means may meet in a close race.
constexpr double kCloseRace = 1.25;

}  // namespace

using forest::Forest;

ActionRegression::ActionRegression(const Options& options, bool curves, Index dim, Index actions)
    : posterior_(options, dim, actions) {
  if (curves) forest_.emplace(options.discount, dim, actions);
}

void ActionRegression::widen(Index dim) {
  posterior_.widen(dim);
  if (forest_) forest_->widen(dim);
}

void ActionRegression::merge(const Merge& merge) {
  posterior_.merge(merge);
  if (forest_) forest_->merge(merge);
}

void ActionRegression::add_actions(Index count) {
  posterior_.add_heads(count);
  if (forest_) forest_->add_actions(count);
}

void ActionRegression::drop_action(Index slot) {
  posterior_.drop_head(slot);
  if (forest_) forest_->drop_action(slot);
}

forest::Units ActionRegression::units() const {
  const double variance = posterior_.summary().reward_variance();
  return {posterior_.summary().reward_mean(), variance > 0 ? std::sqrt(variance) : 1};
}

double ActionRegression::noise_deviation() const {
  return posterior_.options().quadratic() ? std::sqrt(posterior_.noise_variance()) : units().size;
}

double ActionRegression::mean(const float* row, const forest::Sample::Entry& entry) {
  const Vector& theta = posterior_.head(entry.action).target.theta_at_mode();
  double predictor = 0;
  for (Index j = 0; j <= posterior_.dim(); ++j) predictor += row[j] * theta[j];
  return posterior_.mean_at(predictor);
}

// One Newton step takes the row out of the fit: z − v·(r − g(z))/(1 − h), where v is the weight
// times the variance of z, and h the leverage.
double ActionRegression::left_out_mean(const float* row, const forest::Sample::Entry& entry) {
  const Quadratic& fit = posterior_.head(entry.action).target.quadratic();
  row_.assign(row, row + posterior_.dim() + 1);
  row_.resize(posterior_.summary().stride());
  scaled_.resize(row_.size());
  fit.preconditioner().whiten(row_.data(), scaled_.data());
  const double predictor = fit.predictor(row_.data(), scaled_.data());
  const double variance = entry.weight * fit.variance(scaled_.data());
  const double leverage =
      variance * Expansion::at(posterior_.options().family, predictor).curvature;
  const double move = variance * (entry.reward - posterior_.mean_at(predictor));
  return posterior_.mean_at(predictor - move / std::max(0.05, 1 - leverage));
}

bool ActionRegression::adapt_discount(const Batch& batch, Index row,
                                      const Quadratic::Forecast& forecast) {
  const Index slot = batch.head(row);
  const double trust = forest_ && posterior_.options().forgets_on_change ? forest_->trust() : 0;
  double mean = posterior_.mean_at(forecast.mean);
  if (trust > 0) {
    row_.resize(posterior_.summary().stride());
    posterior_.summary().to_row(batch.features + row * posterior_.dim(), row_.data());
    start_scores({}, 0);
    scores_.mean = {forecast.mean};
    correct(row_.data(), {&slot, 1}, Forest::kEstimate);
    // It stops short of the ends of the family's range, where a reward has no variance.
    mean = std::lerp(mean, scores_.reward(0), 0.95);
  }
  return posterior_.adapt_discount(batch, row, slot, mean, forecast.variance, trust);
}

void ActionRegression::learn(const Batch& batch, Stream& stream, const Poll& poll) {
  Index first = 0;
  for (Index row = 0; row < batch.rows; ++row) {
    if (row % 16 == 15) poll();
    if (batch.replaced) {
      posterior_.revise(batch, row);
      continue;
    }
    if (!adapt_discount(batch, row, posterior_.learn(batch, row, poll)) || !forest_) continue;
    forest_.emplace(posterior_.options().discount, posterior_.dim(), posterior_.heads());
    first = row;
  }
  posterior_.prepare(poll);
  if (!forest_) return;
  row_.resize(posterior_.summary().stride());
  for (Index row = first; row < batch.rows; ++row) {
    if (row % 256 == 255) poll();
    if (batch.weight(row) == 0) continue;
    posterior_.summary().to_row(batch.features + row * posterior_.dim(), row_.data());
    const forest::Sample::Entry entry{batch.rewards[row], forest::moderate(batch.weight(row)),
                                      static_cast<std::int32_t>(batch.head(row)), 0,
                                      batch.first + row};
    if (!batch.replaced) {
      forest_->add(row_.data(), entry, *this, stream);
    } else if (batch.replaced[row] != entry.reward) {
      forest_->revise(row_.data(), entry, batch.replaced[row], *this, stream);
    }
  }
  forest_->fit(batch.rows, *this, stream, poll);
}

void ActionRegression::drop_rows_before(Index number) {
  posterior_.drop_rows_before(number);
  if (forest_) forest_->drop_rows_before(number);
}

// Scaling the features that have never varied in the row is the same as scaling their coefficients
// in every head.
void ActionRegression::to_rows(const double* context, double* row, double* scaled) const {
  posterior_.summary().to_row(context, row);
  std::copy_n(row, posterior_.dim() + 1, scaled);
  posterior_.summary().scale_by_offer(context, 1, 1, scaled);
}

// What a row's leverage would be, to within the bound on the whitened Hessian.
double ActionRegression::leverage(const Quadratic& fit, double predictor,
                                  const double* whitened) const {
  const Options& options = posterior_.options();
  const double variance = dot(whitened, whitened, posterior_.summary().stride()) / fit.decay();
  if (options.quadratic()) return variance;
  return variance * Expansion::at(options.family, predictor).curvature;
}

void ActionRegression::start_scores(std::span<const Index> slots, double temperature) {
  if (!posterior_.start_scores(scores_, temperature)) return;
  scores_.plays = [this, slots = slots.data()](Index k) {
    const Summary& summary = posterior_.summary();
    return posterior_.head(slots[k]).target.weight() * summary.rows() / summary.weight();
  };
  if (!scores_.first_plays) return;
  scores_.steady = [this, slots = slots.data()](Index k) {
    return posterior_.steady(posterior_.head(slots[k]));
  };
}

void ActionRegression::correct(const double* row, std::span<const Index> slots, Purpose purpose) {
  if (forest_) forest_->correct(row, slots, *this, purpose, scores_);
  // The traffic's leverage says nothing of what a trusted forest does not know.
  if (forest_ && !posterior_.options().temperature && purpose == Forest::kExplore) {
    const double warming = 1 + forest_->trust() * (kForestTemperature / scores_.temperature - 1);
    for (double& sd : scores_.shift_sd) sd *= std::sqrt(warming);
  }
  // Before any row all actions are alike, and a tie says so exactly.
  if (posterior_.observations() == 0 && purpose == Forest::kExplore) scores_.temperature = 0;
}

void ActionRegression::score_mode(const double* context, std::span<const Index> slots) {
  row_.resize(posterior_.summary().stride());
  posterior_.summary().to_row(context, row_.data());
  start_scores(slots, 0);
  for (const Index slot : slots) {
    scores_.mean.push_back(dot(row_, posterior_.head(slot).target.theta_at_mode()));
  }
  correct(row_.data(), slots, Forest::kEstimate);
}

void ActionRegression::start_draw(const double* context, std::span<const Index> slots) {
  const Index stride = posterior_.summary().stride(), count = std::ssize(slots);
  row_.resize(stride);
  scaled_.resize(stride);
  to_rows(context, row_.data(), scaled_.data());
  whitened_.reshape(stride, count);
  start_scores(slots, 0);
  double leverages = 0;
  for (Index k = 0; k < count; ++k) {
    const Quadratic& fit = posterior_.head(slots[k]).target.quadratic();
    fit.preconditioner().whiten(scaled_.data(), whitened_[k]);
    scores_.mean.push_back(fit.predictor(scaled_.data(), whitened_[k]));
    leverages += leverage(fit, scores_.mean[k], whitened_[k]);
  }
  scores_.temperature = posterior_.temperature(leverages / count);
  correct(row_.data(), slots, Forest::kExplore);
}

void ActionRegression::finish_draw(std::span<const Index> slots, bool only_winner, Stream& stream) {
  const Index stride = posterior_.summary().stride(), count = std::ssize(slots);
  const auto target = [&](Index k) -> const Target& { return posterior_.head(slots[k]).target; };
  // Keeps in the race the actions whose ranges of so many standard deviations reach the leader's.
  const auto narrow = [&](double deviations) {
    double assured = -kInfinity;
    for (const Index k : racing_) {
      const auto [low, high] = scores_.range(k, deviations_[k], deviations);
      assured = std::max(assured, low);
      ceilings_[k] = high;
    }
    std::erase_if(racing_, [&](Index k) { return ceilings_[k] < assured; });
    if (racing_.size() == 1) racing_.clear();
  };
  racing_.resize(count);
  std::iota(racing_.begin(), racing_.end(), 0);
  if (only_winner) {
    ceilings_.resize(count);
    deviations_.resize(count);
    for (Index k = 0; k < count; ++k) {
      // The whitened Hessian is at least the identity, so this bounds the draw's deviation.
      deviations_[k] =
          posterior_.deviation(target(k), 1) * std::sqrt(dot(whitened_[k], whitened_[k], stride));
    }
    narrow(4);
  }
  // A GLM's chain is costly, so an outsider is drawn from the normal law that `each_context` uses.
  std::vector<Index> outsiders;
  if (only_winner && !posterior_.options().quadratic()) {
    outsiders = racing_;
    narrow(kCloseRace);
    std::erase_if(outsiders, [&](Index k) { return std::ranges::binary_search(racing_, k); });
  }
  if (!outsiders.empty()) scores_.sd.assign(count, 0);
  for (const Index k : outsiders) {
    Head& head = posterior_.head(slots[k]);
    const Vector& mean = head.chain.mean(head.target, 0, 0, stream);
    scores_.mean[k] += posterior_.deviation(head.target, scores_.temperature) *
                       dot(whitened_[k], mean.data(), stride);
    scores_.sd[k] = std::sqrt(posterior_.noise_variance(head.target) *
                              head.target.quadratic().variance(whitened_[k]));
  }
  for (const Index k : racing_) {
    Head& head = posterior_.head(slots[k]);
    const double deviation = posterior_.deviation(head.target, scores_.temperature);
    const Vector& offset = head.chain.draw(head.target, deviation, stream);
    scores_.mean[k] += deviation * dot(whitened_[k], offset.data(), stride);
  }
}

void ActionRegression::each_context(const Request& request, Purpose purpose, Index votes,
                                    Stream& stream, const Poll& poll,
                                    const std::function<void(Index)>& visit) {
  const Index stride = posterior_.summary().stride(), count = std::ssize(request.slots);
  const Index most = std::clamp<Index>(kMostPredictors / count, 1, kContextsAtOnce);
  for (Index first = 0; first < request.rows; first += most) {
    const Index size = std::min(most, request.rows - first);
    Rows &rows = rows_, &scaled = scaled_rows_;
    for (Rows* each : {&rows, &scaled}) {
      each->reshape(stride, size);
      std::fill_n((*each)[0], padded(size) * stride, 0.0);
    }
    for (Index i = 0; i < size; ++i) {
      to_rows(request.contexts + (first + i) * posterior_.dim(), rows[i], scaled[i]);
    }
    predictors_.resize(size * count);
    const Index chain_draws = ceil_div(size * votes, kVotesPerDraw);
    const Index first_served = votes > 0 ? stream.below(count) : 0;
    for (Index k = 0; k < count; ++k) {
      Head& head = posterior_.head(request.slots[k]);
      const Quadratic& fit = head.target.quadratic();
      // The skew is in proportion to the temperature, so the chain can run at any.
      const double running = votes > 0 ? posterior_.temperature(kInfinity) : 0;
      const double deviation = posterior_.deviation(head.target, running);
      const double noise = posterior_.noise_variance(head.target);
      const Index own_draws = (chain_draws + (k + first_served) % count) / count;
      const Vector& mean = head.chain.mean(head.target, deviation, own_draws, stream);
      if (size == 1) {
        whitened_.reshape(stride, 1);
        fit.preconditioner().whiten(scaled[0], whitened_[0]);
      } else {
        poll();
        whitened_ = fit.preconditioner().whiten(scaled);
      }
      for (Index i = 0; i < size; ++i) {
        const double at_mode = fit.predictor(scaled[i], whitened_[i]);
        const double skew = deviation * dot(whitened_[i], mean.data(), stride);
        predictors_[i * count + k] = {at_mode, running > 0 ? skew / running : 0,
                                      std::sqrt(noise * fit.variance(whitened_[i])),
                                      leverage(fit, at_mode, whitened_[i])};
      }
    }
    for (Index i = 0; i < size; ++i) {
      const Predictor* predictors = &predictors_[i * count];
      double leverages = 0;
      for (Index k = 0; k < count; ++k) leverages += predictors[k].leverage;
      const double temperature =
          purpose == Forest::kExplore ? posterior_.temperature(leverages / count) : 1;
      start_scores(request.slots, temperature);
      for (Index k = 0; k < count; ++k) {
        scores_.mean.push_back(predictors[k].at_mode);
        scores_.sd.push_back(predictors[k].sd);
      }
      correct(rows[i], request.slots, purpose);
      for (Index k = 0; k < count; ++k) scores_.mean[k] += temperature * predictors[k].skew;
      visit(first + i);
    }
  }
}

void ActionRegression::archive(Archive& archive) {
  posterior_.archive(archive);
  if (!forest_) return;
  if (archive.restoring()) {
    forest_.emplace(posterior_.options().discount, posterior_.dim(), posterior_.heads());
  }
  forest_->archive(archive);
}

}  // namespace lmcts::online::dense

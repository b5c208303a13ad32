#include "online/dense/action_model.hpp"

namespace lmcts::online::dense {
namespace {

// Contexts are whitened this many at a time, by one matrix product for each action.
constexpr Index kContextsAtOnce = 256, kMostPredictors = 1 << 18;

// The forest lags behind the policy, so errors of this many standard deviations show no change.
constexpr double kForestBias = 0.2;

// An action that is this many standard deviations behind wins fewer than one draw in 10⁹.
constexpr double kHopeless = 6;

}  // namespace

using forest::Forest;

ActionModel::ActionModel(const Options& options, bool curves, std::uint64_t seed)
    : posterior_(options, 0, 0), stream_(seed) {
  if (curves) forest_.emplace(options.discount, 0, 0);
}

void ActionModel::widen(Index dim) {
  posterior_.widen(dim);
  if (forest_) forest_->widen(dim);
}

void ActionModel::merge(const Merge& merge) {
  posterior_.merge(merge);
  if (forest_) forest_->merge(merge);
}

void ActionModel::add_actions(Index count) {
  posterior_.add_heads(count);
  if (forest_) forest_->add_actions(count);
}

void ActionModel::drop_action(Index slot) {
  posterior_.drop_head(slot);
  if (forest_) forest_->drop_action(slot);
}

forest::Units ActionModel::units() const {
  const double variance = posterior_.summary().reward_variance();
  return {posterior_.summary().reward_mean(), variance > 0 ? std::sqrt(variance) : 1};
}

double ActionModel::noise_deviation() const {
  return posterior_.options().quadratic() ? std::sqrt(posterior_.noise_variance()) : units().size;
}

double ActionModel::mean(const float* row, const forest::Sample::Entry& entry) {
  const Vector& theta = posterior_.head(entry.action).target.theta_at_mode();
  double predictor = 0;
  for (Index j = 0; j <= posterior_.dim(); ++j) predictor += row[j] * theta[j];
  return posterior_.mean_at(predictor);
}

// One Newton step takes the row out of the fit: z − v·(r − g(z))/(1 − h), where v is the weight
// times the variance of z, and h the leverage.
double ActionModel::left_out_mean(const float* row, const forest::Sample::Entry& entry) {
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

bool ActionModel::forget_on_change(const Batch& batch, Index row,
                                   const Quadratic::Forecast& forecast) {
  if (!posterior_.options().forgets_on_change || !forest_ || forest_->trust() == 0) {
    return posterior_.forget_on_change(batch, row, forecast);
  }
  const Index slot = batch.head(row);
  row_.resize(posterior_.summary().stride());
  posterior_.summary().to_row(batch.features + row * posterior_.dim(), row_.data());
  start_scores({}, 0);
  scores_.mean = {forecast.mean};
  forest_->correct(row_.data(), {&slot, 1}, *this, Forest::kEstimate, scores_);
  const double correction = scores_.shift.empty() ? 0 : scores_.shift[0];
  return posterior_.forget_on_change(batch, row, forecast, correction,
                                     kForestBias * forest_->trust() * units().size);
}

void ActionModel::learn(const Batch& batch, const Poll& poll) {
  Index first = 0;
  for (Index row = 0; row < batch.rows; ++row) {
    if (row % 16 == 15) poll();
    if (!forget_on_change(batch, row, posterior_.learn(batch, row, poll)) || !forest_) continue;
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
                                      static_cast<std::int32_t>(batch.head(row))};
    forest_->add(row_.data(), entry, *this, stream_);
  }
  forest_->fit(batch.rows, *this, stream_, poll);
}

// Scaling the features that have never varied in the row is the same as scaling their coefficients
// in every head.
void ActionModel::to_rows(const double* context, double* row, double* scaled) const {
  posterior_.summary().to_row(context, row);
  std::copy_n(row, posterior_.dim() + 1, scaled);
  posterior_.summary().scale_by_offer(context, 1, Exploration(posterior_).unvaried_reach(), scaled);
}

void ActionModel::start_scores(const Request& request, double temperature) {
  const Summary& summary = posterior_.summary();
  scores_.reset(posterior_.options().family, temperature, summary.reward_origin());
  if (!Exploration(posterior_).owes_plays()) return;
  scores_.rows = summary.rows();
  scores_.plays = [this, slots = request.slots.data()](Index k) {
    const Summary& summary = posterior_.summary();
    return posterior_.head(slots[k]).target.weight() * summary.rows() / summary.weight();
  };
}

// Adds the forest's correction and context i's bonus to scores whose means are at the mode.
void ActionModel::finish_scores(const Request& request, Index i, const double* row,
                                Purpose purpose) {
  if (forest_) forest_->correct(row, request.slots, *this, purpose, scores_);
  if (request.bonus) scores_.add_bonus(request.bonus + i * scores_.size());
  // Before any row all actions are alike, and a tie says so exactly.
  if (posterior_.observations() == 0 && purpose == Forest::kExplore) scores_.temperature = 0;
}

// For one context, each action's chain makes a draw, which takes the place of its mean. If only the
// winner is wanted, a gaussian chain rests where its action has no chance.
void ActionModel::draw_by_chain(const Request& request, bool only_winner) {
  const Index stride = posterior_.summary().stride(), count = std::ssize(request.slots);
  const Exploration exploration(posterior_);
  row_.resize(stride);
  scaled_.resize(stride);
  to_rows(request.contexts, row_.data(), scaled_.data());
  whitened_.reshape(stride, count);
  start_scores(request, posterior_.options().temperature);
  for (Index k = 0; k < count; ++k) {
    const Target& target = posterior_.head(request.slots[k]).target;
    target.quadratic().preconditioner().whiten(scaled_.data(), whitened_[k]);
    scores_.mean.push_back(target.quadratic().predictor(scaled_.data(), whitened_[k]));
    scores_.sd.push_back(exploration.extra_intercept_sd(target));
  }
  finish_scores(request, 0, row_.data(), Forest::kExplore);

  double assured = -kInfinity;  // Some action will score this much.
  ceilings_.assign(count, kInfinity);
  const double range = kHopeless * std::sqrt(scores_.temperature);
  for (Index k = 0; only_winner && posterior_.options().quadratic() && k < count; ++k) {
    // The whitened Hessian is at least the identity, so this bounds the draw's deviation.
    const double sd = exploration.deviation(posterior_.head(request.slots[k]).target, 1) *
                      std::sqrt(dot(whitened_[k], whitened_[k], stride));
    const double centre = scores_.mean[k] + (scores_.shift.empty() ? 0 : scores_.shift[k]);
    const double added = scores_.shift_sd.empty() ? 0 : scores_.shift_sd[k];
    assured = std::max(assured, centre - range * (sd + scores_.sd[k] + added));
    ceilings_[k] = centre + range * (sd + scores_.sd[k] + added);
  }
  for (Index k = 0; k < count; ++k) {
    if (ceilings_[k] < assured) continue;
    Head& head = posterior_.head(request.slots[k]);
    const double deviation = exploration.deviation(head.target, scores_.temperature);
    const Vector& offset = head.chain.draw(head.target, deviation, stream_);
    scores_.mean[k] += deviation * dot(whitened_[k], offset.data(), stride);
  }
}

// Fills `scores_` for each context i, and calls `visit(i)`. A predictor is one number, so where
// many draws are needed they come from the normal law with the target's curvature. With `votes` to
// pay for it, that law has the chain's mean, and otherwise the mode.
template <class Visit>
void ActionModel::each_context(const Request& request, Purpose purpose, Index votes,
                               const Poll& poll, Visit visit) {
  const Index stride = posterior_.summary().stride(), count = std::ssize(request.slots);
  const Index most = std::clamp<Index>(kMostPredictors / count, 1, kContextsAtOnce);
  const Exploration exploration(posterior_);
  const double temperature = purpose == Forest::kExplore ? posterior_.options().temperature : 1;
  for (Index first = 0; first < request.rows; first += most) {
    const Index size = std::min(most, request.rows - first);
    Rows rows(stride, size), scaled(stride, size);
    for (Index i = 0; i < size; ++i) {
      to_rows(request.contexts + (first + i) * posterior_.dim(), rows[i], scaled[i]);
    }
    predictors_.resize(size * count);
    const Index chain_draws = ceil_div(size * votes, kVotesPerDraw);
    const Index first_served = votes > 0 ? stream_.below(count) : 0;
    for (Index k = 0; k < count; ++k) {
      Head& head = posterior_.head(request.slots[k]);
      const Quadratic& fit = head.target.quadratic();
      const double deviation = votes > 0 ? exploration.deviation(head.target, temperature) : 0;
      const double noise = posterior_.noise_variance(head.target);
      const double extra = exploration.extra_intercept_sd(head.target);
      const Index own_draws = (chain_draws + (k + first_served) % count) / count;
      const Vector& mean = head.chain.mean(head.target, deviation, own_draws, stream_);
      if (size == 1) {
        whitened_.reshape(stride, 1);
        fit.preconditioner().whiten(scaled[0], whitened_[0]);
      } else {
        poll();
        whitened_ = fit.preconditioner().whiten(scaled);
      }
      for (Index i = 0; i < size; ++i) {
        predictors_[i * count + k] = {
            fit.predictor(scaled[i], whitened_[i]),
            deviation * dot(whitened_[i], mean.data(), stride),
            std::sqrt(noise * fit.variance(whitened_[i]) + extra * extra)};
      }
    }
    for (Index i = 0; i < size; ++i) {
      const Predictor* predictors = &predictors_[i * count];
      start_scores(request, temperature);
      for (Index k = 0; k < count; ++k) {
        scores_.mean.push_back(predictors[k].at_mode);
        scores_.sd.push_back(predictors[k].sd);
      }
      finish_scores(request, first + i, rows[i], purpose);
      for (Index k = 0; k < count; ++k) scores_.mean[k] += predictors[k].skew;
      visit(first + i);
    }
  }
}

void ActionModel::rank(const Request& request, Index k, Index* out, const Poll& poll) {
  posterior_.prepare(poll);
  const auto rank_one = [&](Index i) { policy_.rank(scores_, k, stream_, out + i * k); };
  if (request.rows != 1) return each_context(request, Forest::kExplore, 1, poll, rank_one);
  draw_by_chain(request, k == 1);
  rank_one(0);
}

void ActionModel::decide(const Request& request, Index draws, double floor, double* probabilities,
                         Index* drawn, const Poll& poll) {
  posterior_.prepare(poll);
  each_context(request, Forest::kExplore, draws, poll, [&](Index i) {
    policy_.decide(scores_, 1, draws, floor, stream_, poll, drawn + i,
                   probabilities + i * scores_.size());
  });
}

void ActionModel::sample_means(const Request& request, Index draws, double* out, const Poll& poll) {
  posterior_.prepare(poll);
  each_context(request, Forest::kEstimate, 0, poll, [&](Index i) {
    policy_.sample_means(scores_, draws, stream_, poll, out + i * draws * scores_.size());
  });
}

void ActionModel::means(const Request& request, double* out, const Poll& poll) {
  posterior_.prepare(poll);
  row_.resize(posterior_.summary().stride());
  for (Index i = 0; i < request.rows; ++i) {
    if (i % 16 == 15) poll();
    posterior_.summary().to_row(request.contexts + i * posterior_.dim(), row_.data());
    start_scores(request, 0);
    for (const Index slot : request.slots) {
      scores_.mean.push_back(dot(row_, posterior_.head(slot).target.theta_at_mode()));
    }
    finish_scores(request, i, row_.data(), Forest::kEstimate);
    for (Index k = 0; k < scores_.size(); ++k) *out++ = scores_.reward(k);
  }
}

void ActionModel::beliefs(const Request& request, double* out) {
  posterior_.prepare();
  each_context(request, Forest::kEstimate, 0, kNoPoll, [&](Index) {
    for (double& mean : scores_.mean) mean += scores_.origin;
    for (Vector* column : {&scores_.mean, &scores_.sd, &scores_.shift, &scores_.shift_sd}) {
      column->resize(scores_.size());
      out = std::ranges::copy(*column, out).out;
    }
  });
}

void ActionModel::tallies(double* out) {
  const Index count = posterior_.heads();
  for (Index k = 0; k < count; ++k) {
    const Target& target = posterior_.head(k).target;
    out[k] = target.rows();
    out[count + k] = target.weight();
    out[2 * count + k] = target.rewards().mean + posterior_.summary().reward_origin();
    out[3 * count + k] = target.rewards().squares;
  }
}

Vector ActionModel::sample_contexts(Index count) const {
  if (!forest_ || forest_->trust() == 0) return {};
  const forest::Sample& sample = forest_->sample();
  count = std::min(count, sample.size());
  Vector contexts;
  for (Index i = 0; i < count; ++i) {
    const float* row = sample.row(i * sample.size() / count);
    for (Index j = 0; j < posterior_.dim(); ++j) {
      contexts.push_back(posterior_.summary().origin(j) + row[j + 1]);
    }
  }
  return contexts;
}

void ActionModel::archive(Archive& archive) {
  // Work that is owed is done first, as the next call would do it.
  if (!archive.restoring()) posterior_.prepare();
  posterior_.archive(archive);
  stream_.archive(archive);
  if (!forest_) return;
  if (archive.restoring()) {
    forest_.emplace(posterior_.options().discount, posterior_.dim(), posterior_.heads());
  }
  forest_->archive(archive);
}

}  // namespace lmcts::online::dense

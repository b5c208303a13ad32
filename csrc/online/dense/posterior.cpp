#include "online/dense/posterior.hpp"

#include <utility>

#include "online/policy/temperature.hpp"
#include "online/rewards/noise.hpp"

namespace lmcts::online::dense {
namespace {

// A bernoulli or poisson head keeps its share of kRowsShared rows, within these bounds.
constexpr Index kRowsShared = 65'536, kManyRows = 32'768, kFewRows = 4096, kFewestRows = 16;
constexpr double kLifetimesKept = 8;
constexpr Index kBytesBesideRow = 80;  // Its entry and its importance.

// Each row pays for this many multiplications of renewals, or for this share of one if that is
// more.
constexpr double kWorkPerRow = 4e6, kRenewalsPerRow = 1.0 / 24;

constexpr Index kLongBatch = 8;
constexpr int kMostPriorFits = 16;
constexpr double kSettledPrior = 1.1;

// Prior variances in units of S², before any evidence: of the intercept, of one effect, and of all
// a head's effects together.
constexpr double kInterceptVariance = 1, kEffectVariance = 1, kTotalVariance = 16;

constexpr Index kCacheVersion = 1;

}  // namespace

Posterior::Posterior(const Options& options, Index dim, Index heads)
    : options_(options), summary_(options), heads_(heads) {
  if (heads > 0) blank_ = blank_head();
  widen(dim);
}

template <class Visit>
void Posterior::each_head(Visit visit) {
  if (blank_) visit(*blank_);
  for (std::optional<Head>& head : heads_) {
    if (head) visit(*head);
  }
}

Head Posterior::blank_head() const {
  Head head{Target(options_)};
  head.target.reshape(summary_.stride(), rows_kept());
  head.prior.variance = expected_variance();
  head.prior.standouts.resize(dim());
  return head;
}

Index Posterior::rows_kept() const {
  const Index sharing = std::max<Index>(1, heads());
  const Index row_bytes = summary_.stride() * Index{sizeof(double)} + kBytesBesideRow;
  const Index fitting = std::min(std::clamp(kRowsShared / sharing, kFewRows, kManyRows),
                                 kMostBytesKept / row_bytes / sharing);
  // Rows that have faded away would only crowd out those that count.
  return std::max<double>(kFewestRows,
                          std::min<double>(fitting, kLifetimesKept / (1 - options_.discount)));
}

void Posterior::reshape_heads() {
  const Index rows = rows_kept();
  each_head([&](Head& head) { head.target.reshape(summary_.stride(), rows); });
  row_.resize(summary_.stride());
  prepared_ = false;
}

void Posterior::widen(Index dim) {
  const Index width = this->dim() + 1;
  each_head([&](Head& head) { head.chain.clear_padding(width); });
  summary_.widen(dim);
  each_head([&](Head& head) { head.prior.standouts.resize(dim); });
  if (blank_ && observations_ == 0) blank_->prior.variance = expected_variance();
  reshape_heads();
  renew_prior(options_.ridge.has_value());
}

void Posterior::merge(const Merge& merge) {
  summary_.merge(merge);
  each_head([&](Head& head) { head.prior.standouts[merge.from] = 0; });
  each_head([&](Head& head) { head.target.merge(merge.after_intercept()); });
  renew_prior(true);
}

void Posterior::add_heads(Index count) {
  heads_.resize(heads() + count);
  if (!blank_) blank_ = blank_head();
  reshape_heads();
}

void Posterior::drop_head(Index slot) {
  std::swap(heads_[slot], heads_.back());
  const bool had_rows = heads_.back().has_value();
  heads_.pop_back();
  reshape_heads();
  if (!had_rows) return;
  Moments left;
  each_head([&](Head& head) { left.add(head.target.rewards()); });
  summary_.keep_only(left);
  renew_prior(false);
  unprepared_rows_ = 1;  // Which pays for spreading that prior.
}

void Posterior::renew_prior(bool at_once) {
  each_head([&](Head& head) { head.target.prior_changed(at_once); });
  heads_to_renew_ = heads();
  prepared_ = false;
}

// Before any evidence. Many features share what few would have each.
double Posterior::expected_variance() const {
  return std::min(kEffectVariance, kTotalVariance / std::max<Index>(1, dim()));
}

// S² in units of the head's noise variance, which are those of its loss.
double Posterior::spread_over_noise(const Head& head) const {
  if (!options_.quadratic()) return 1;
  return std::fmax(1, std::fmin(summary_.reward_variance() / noise_variance(head.target), 1e12));
}

double Posterior::precision(const Head& head, Index feature) const {
  if (options_.ridge) return *options_.ridge;
  if (!summary_.varied(feature)) return 1;
  const double variance = head.prior.variance + head.prior.standouts[feature];
  return summary_.squared_range(feature) / (variance * spread_over_noise(head));
}

double Posterior::typical_effect(const Head& head) const {
  return std::sqrt(head.prior.variance * spread_over_noise(head));
}

Setting Posterior::setting(const Head& head, const Poll& poll) const {
  const auto new_prior = [this, &head] {
    PriorLoss prior = summary_.intercept_prior(kInterceptVariance * spread_over_noise(head));
    for (Index j = 0; j < dim(); ++j) prior.diagonal[j + 1] = precision(head, j);
    return prior;
  };
  return {new_prior, std::sqrt(noise_variance_), poll};
}

void Posterior::discount(double factor) {
  summary_.discount(factor);
  for (std::optional<Head>& head : heads_) {
    if (head) head->target.discount(factor);
  }
}

void Posterior::restart() {
  observations_ = std::exchange(*this, Posterior(options_, dim(), heads())).observations_;
}

Posterior::Learned Posterior::learn(const Batch& batch, Index row, const Poll& poll) {
  prepared_ = false;
  ++observations_;
  ++unprepared_rows_;
  if (options_.discount < 1) discount(options_.discount);
  const auto [reward, weight] = without_level(batch.rewards[row], batch.weight(row));
  if (weight == 0) return {};
  const double* features = batch.features + row * dim();
  const bool due = summary_.observe(features, reward, weight);
  for (const Index j : summary_.newly_varied()) {
    each_head([&](Head& head) { head.target.rescale(j + 1, precision(head, j)); });
  }
  if (due) {
    // A given prior is restated once, when the first row sets the origin. Within a batch, heads
    // that renew anyway take the latest prior, and `prepare` sends it to the rest.
    if (options_.ridge || batch.rows > 1) renew_prior(options_.ridge.has_value());
    prior_due_ = !options_.ridge;
  }
  if (summary_.centring_due()) {
    const double shift = summary_.centre_rewards();
    if (shift != 0) each_head([&](Head& head) { head.target.move_origin(shift); });
  }
  std::optional<Head>& head = heads_[batch.head(row)];
  if (!head) {
    const bool last = std::ranges::count_if(heads_, std::logical_not()) == 1;
    head = last ? std::exchange(blank_, std::nullopt) : blank_;
  }
  summary_.to_row(features, row_.data());
  const auto forecast = head->target.learn(row_, reward - summary_.reward_origin(), weight,
                                           batch.first + row, setting(*head, poll));
  if (head->target.rows() % Chain::rows_per_draw(head->target) == 0) head->chain.target_moved();
  return {{reward, weight}, forecast};
}

bool Posterior::adapt_discount(const Learned& learned, std::uint64_t action, double mean,
                               double curvedness) {
  const auto [reward, weight] = learned.row;
  if (!options_.forgets_on_change || weight == 0) return false;
  const double factor = adaptive_discount_.observe(
      {action, reward, weight, options_.family, mean, learned.forecast.variance,
       summary_.reward_variance(), curvedness, options_.intercept});
  if (factor < 1) discount(factor);
  if (factor >= AdaptiveDiscount::kChangeFactor) return false;
  renew_prior(true);
  return true;
}

void Posterior::revise(const Batch& batch, Index row) {
  std::optional<Head>& head = heads_[batch.head(row)];
  const double before = without_level(batch.replaced[row]).reward,
               after = without_level(batch.rewards[row]).reward;
  if (!head || before == after) return;
  summary_.to_row(batch.features + row * dim(), row_.data());
  const double origin = summary_.reward_origin();
  summary_.replace_reward(before, after,
                          head->target.revise(row_, before - origin, after - origin));
  head->chain.target_moved();
  ++unprepared_rows_;
  prior_due_ = !options_.ridge;
  prepared_ = false;
}

void Posterior::drop_rows_before(Index number) {
  each_head([&](Head& head) { head.target.drop_rows_before(number); });
  prepared_ = false;
}

void Posterior::prepare(const Poll& poll) {
  if (prepared_) return;
  const double stride = summary_.stride(), renewal = stride * stride * stride / 3;
  double budget = unprepared_rows_ * std::max(kWorkPerRow, kRenewalsPerRow * renewal);
  // After a batch that is much of the history, or of the rewards' spread, the prior is brought to
  // rest at once.
  const double squares = summary_.reward_variance() * summary_.weight();
  const bool settle =
      unprepared_rows_ > 1 && (8 * unprepared_rows_ >= summary_.rows() ||
                               (unprepared_rows_ >= kLongBatch && squares > 2 * prepared_squares_));
  if (settle && !options_.ridge) renew_prior(true);
  prepare_heads(budget, poll);
  if (settle && !options_.ridge) {
    for (int fit = 0; fit < kMostPriorFits; ++fit) {
      const double moved = fit_prior();
      renew_prior(true);
      prepare_heads(budget, poll);
      if (moved < kSettledPrior) break;
    }
  } else if (prior_due_) {
    fit_prior();
    renew_prior(false);
  }
  prior_due_ = false;
  spread_prior(budget, poll);
  estimate_noise();
  freedom_ = 0;
  noisy_ = false;
  each_head([&](Head& head) {
    freedom_ += head.target.quadratic().degrees_of_freedom();
    noisy_ |= head.target.rewards().squares > 0;
  });
  unprepared_rows_ = 0;
  prepared_squares_ = squares;
  prepared_ = true;
}

void Posterior::prepare_heads(double& budget, const Poll& poll) {
  each_head([&](Head& head) {
    if (head.target.prepared()) return;
    if (head.target.quadratic().stale()) poll();
    head.target.prepare(setting(head, poll), budget);
  });
}

void Posterior::estimate_noise() {
  if (!options_.quadratic()) return;
  double squared_errors = 0, weight = 0;
  each_head([&](Head& head) {
    squared_errors += head.target.squared_errors();
    weight += head.target.weight();
  });
  const double estimate = pooled_noise_variance(summary_.reward_variance(), squared_errors, weight);
  noise_variance_ = options_.noise_variance.value_or(summary_.rewards_vary() ? estimate : 1);
}

// Heads take a new prior in turn, so that no one update pays for them all.
void Posterior::spread_prior(double& budget, const Poll& poll) {
  for (; heads_to_renew_ > 0 && heads() > 0; --heads_to_renew_, ++next_to_renew_) {
    Head& head = this->head(next_to_renew_ %= heads());
    while (head.target.has_old_prior()) {
      if (budget <= 0) return;
      head.target.take_new_prior(setting(head, poll), budget);
    }
  }
}

// Each head's evidence is as of its last renewal. Taking the prior's part out of a coefficient's
// posterior leaves the likelihood's. Returns the largest factor by which a variance moved.
double Posterior::fit_prior() {
  estimate_noise();
  std::vector<Head*> fitted;
  each_head([&](Head& head) { fitted.push_back(&head); });
  std::vector<Likelihood> likelihoods(fitted.size() * dim());
  for (Index a = 0; a < std::ssize(fitted); ++a) {
    const Quadratic& fit = fitted[a]->target.quadratic();
    const Vector variances = fit.preconditioner().variances();
    const double noise = std::sqrt(noise_variance(fitted[a]->target));
    const double spread = spread_over_noise(*fitted[a]);
    for (Index j = 0; j < dim(); ++j) {
      const double precision = 1 / variances[j + 1] - fit.prior().diagonal[j + 1];
      if (!summary_.varied(j) || !(precision > 0 && noise > 0)) continue;
      const double unit = spread / summary_.squared_range(j);
      if (!std::isfinite(precision * unit)) continue;
      const double mode = fit.base()[j + 1], slope = fit.prior().diagonal[j + 1] * mode;
      likelihoods[a * dim() + j] =
          Likelihood::at_mode(mode, slope, precision, options_.quadratic(), 1 / std::sqrt(unit))
              .over_noise(noise)
              .in_units(unit);
    }
  }
  std::vector<EffectPrior*> priors;
  for (Head* head : fitted) priors.push_back(&head->prior);
  return fit_effects(likelihoods, priors, expected_variance(), options_.quadratic());
}

double Posterior::deviation(const Target& target, double temperature) const {
  return std::sqrt(temperature * noise_variance(target) / target.quadratic().decay());
}

bool Posterior::start_scores(Scores& scores, double temperature) const {
  scores.reset(options_.family, temperature, summary_.reward_origin());
  scores.rows = summary_.rows();
  scores.reward_deviation = std::sqrt(summary_.reward_variance());
  scores.first_plays = !options_.temperature && !options_.ridge && noisy_;
  scores.long_tails = !options_.bounded_rewards() || options_.two_parts;
  return !options_.noise_variance && (scores.first_plays || scores.long_tails);
}

// Rewards of two values are no sign of a tail.
bool Posterior::steady(const Head& head) const {
  const Moments& own = head.target.rewards();
  const double gap = own.mean + summary_.reward_origin() - summary_.reward_mean();
  return summary_.many_rewards() && 100 * own.squares <= own.weight * gap * gap;
}

double Posterior::temperature(double offered_leverage) const {
  if (options_.temperature) return *options_.temperature;
  return automatic_temperature(offered_leverage, freedom_ / summary_.weight(), heads());
}

double Posterior::noise_variance(const Target& target) const {
  if (options_.bounded_rewards() || options_.noise_variance) return noise_variance_;
  return own_noise_variance(noise_variance_, target.squared_errors(), target.weight());
}

double Posterior::mean_at(double predictor) const {
  return options_.quadratic() ? predictor + summary_.reward_origin()
                              : Expansion::at(options_.family, predictor).mean;
}

void Posterior::archive(Archive& archive) {
  if (!archive.restoring()) prepare();
  summary_.archive(archive);
  const bool cached = archive.cache(kCacheVersion);
  const Index width = dim() + 1;
  archive.count("observations", observations_);
  archive.number("noise_variance", noise_variance_, 0);
  archive.count("prior.heads_to_renew", heads_to_renew_, Index{1} << 20);
  archive.count("prior.next_to_renew", next_to_renew_);
  if (options_.forgets_on_change) adaptive_discount_.archive(archive);

  const auto archive_head = [&](std::optional<Head>& head) {
    bool present = head.has_value();
    archive.count("head.present", present, 1);
    if (archive.restoring()) head = present ? std::optional(Head{Target(options_)}) : std::nullopt;
    if (!present) return;
    archive.number("prior.head_variance", head->prior.variance, 1e-12);
    head->prior.standouts.resize(dim());
    archive.each("prior.standout_variance", head->prior.standouts, std::identity(), 0);
    head->target.archive(archive, width, cached);
    if (cached) head->chain.archive(archive, width);
  };
  archive.length("heads", heads_, "head.present");
  for (std::optional<Head>& head : heads_) archive_head(head);
  archive_head(blank_);
  if (!archive.restoring()) return;
  Archive::require(blank_ || std::ranges::none_of(heads_, std::logical_not()), "head.present");
  prepared_squares_ = summary_.reward_variance() * summary_.weight();
  reshape_heads();
}

}  // namespace lmcts::online::dense

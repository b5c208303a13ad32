#include "online/ranker/regression.hpp"

#include "online/features/quantiser.hpp"

namespace lmcts::online::ranker {
namespace {

constexpr Index kMostStoredEntries = 1 << 21;

// A row can bring about kMostCrosses new weights, and so can a stored one that is scored anew.
constexpr Index kWeightsBeforePurge = Regression::kMostWeights - 2 * kMostCrosses;

// Stored rows visited for each new one: a few, and more as its reward was a surprise. So rare
// rewards move the mode as far as they should, also when they all come at the end. A mode that
// keeps moving one way needs more, or the stored residuals lag behind it.
constexpr double kVisits = 3, kLopsidedVisits = 12, kVisitsPerSurprise = 3,
                 kMostEntriesVisited = 1e6;

// After a batch that is much of the history, the prior is fitted until it moves no more than this.
constexpr int kMostFits = 8;
constexpr double kAtRest = 0.1;

// A discount is applied when it has mounted up to this, which spreads its cost.
constexpr double kDiscountStep = 0.92;

}  // namespace

Regression::Regression(const Settings& settings, Family family)
    : settings_(settings),
      posterior_(family, {settings.most_rows, kMostStoredEntries, kMostWeights / 4}),
      prior_(family) {}

// A gaussian reward keeps 8 bits of its distance from the mean, so that no stored row holds one
// person's exact amount. The first reward is rounded when one that differs gives it a scale.
double Regression::rounded(double reward) {
  if (posterior_.family() != Family::kGaussian) return reward;
  if (posterior_.rows_learned() == 0) origin_ = reward;
  const double deviation = std::sqrt(posterior_.reward_variance());
  const double distance = std::fabs(reward - origin_ - posterior_.rewards().mean);
  const double step = power_of_two_in(std::max(distance, deviation)) / 128;
  if (deviation == 0) origin_ = round_to(origin_, step);
  return round_to(reward, step) - origin_;
}

// Scores the sides, and adds the weights that are new.
std::vector<sparse::Entry> Regression::entries_of(const Encoder& encoder, Source& source) {
  encoder.score_context(source.context);
  encoder.score_item(source.item);
  source.version = encoder.version();
  Keyed<Weight>& weights = posterior_.store.weights;
  entries_.clear();
  const Term* term = nullptr;
  Categories::Number category = 0;
  source.each_cross([&](const Cross& cross, const Term& of_item) {
    if (std::exchange(term, &of_item) != &of_item) category = categories_.insert(of_item);
    const auto [index, is_new] = weights.insert(cross.key);
    weights[index].group = group_of(cross, category);
    if (is_new) weights[index].ridge = ridge(weights[index].group);
    entries_.push_back({index, float(cross.x)});
  });
  return entries_;
}

void Regression::make_room() {
  sparse::Store& store = posterior_.store;
  if (store.weights.size() >= kWeightsBeforePurge) {
    store.purge(kMostWeights / 2, posterior_.rows_learned());
  }
}

void Regression::learn(const Encoder& encoder, Source source, double given_reward,
                       double given_weight) {
  if ((unapplied_discount_ *= settings_.discount) < kDiscountStep) {
    discount(std::exchange(unapplied_discount_, 1));
  }
  sparse::Store& store = posterior_.store;
  make_room();
  const auto [reward, weight] = without_level(given_reward, given_weight);
  sparse::Row row{
      .weight = weight, .reward = rounded(reward), .entries = entries_of(encoder, source)};
  row.source = std::make_shared<Source>(std::move(source));
  const auto [forecast, surprise] = posterior_.learn(std::move(row));
  const sparse::Row& stored = store[store.end() - 1];
  curves.add(*this, encoder);
  const double mean = posterior_.mean(forecast.predictor), error = stored.reward - mean;
  categories_.observe(stored.source->item, weight, error * error / (1 + forecast.variance));
  const double visits =
      std::min({(posterior_.lopsided() ? kLopsidedVisits : kVisits) + kVisitsPerSurprise * surprise,
                2.0 * store.size(), kMostEntriesVisited / stored.entries.size()});
  double factor = 1;
  if (settings_.forgets_on_change) {
    factor = adaptive_.observe({Curves::identity_of(stored.source->item), stored.reward, weight,
                                posterior_.family(), mean, forecast.variance,
                                posterior_.reward_variance(), curves.trust()});
  }
  if (factor < 1) discount(factor);
  const bool has_changed = factor < AdaptiveDiscount::kChangeFactor;
  if (has_changed) curves = {};
  replay(encoder, visits, kNoPoll);
  if (posterior_.fit_is_due() || has_changed) fit_prior();
}

void Regression::finish(const Encoder& encoder, Index rows, const Poll& poll) {
  for (int fit = 0; fit < kMostFits && rows > 1 && 8 * rows >= posterior_.effective_rows(); ++fit) {
    const double moved = fit_prior();
    replay(encoder, posterior_.store.size(), poll);
    if (moved < kAtRest) break;
  }
  curves.fit(*this, encoder, rows, poll);
}

void Regression::discount(double factor) {
  categories_.discount(factor);
  posterior_.discount(factor);
}

// A row whose numbers would now be scored otherwise is crossed again before its visit.
void Regression::replay(const Encoder& encoder, double visits, const Poll& poll) {
  posterior_.replay(visits, poll, [&](sparse::Row& row) {
    const Source& old = *row.source;
    if (old.version == encoder.version() ||
        (old.context.numbers.empty() && old.item.numbers.empty()))
      return;
    if (posterior_.store.weights.size() > kWeightsBeforePurge) return;
    const auto source = std::make_shared<Source>(old);
    posterior_.replace(row, entries_of(encoder, *source));
    row.source = source;
  });
}

double Regression::effect_unit() const {
  if (posterior_.family() != Family::kGaussian) return 1;
  const double noise = posterior_.noise_variance();
  return noise > 0 ? std::clamp(posterior_.reward_variance() / noise, 1.0, 1e6) : 1;
}

double Regression::ridge(std::uint32_t group, const Likelihood& likelihood) const {
  const double of_pair = prior_.precision(pair_in(group));
  if (!category_in(group)) return of_pair;
  const Categories::Category& own = categories_[category_in(group)];
  const double variance = 1 / of_pair + own.variance;
  if (own.standout_odds == 0) return 1 / variance;
  const double unit = effect_unit();
  return 1 /
         (variance +
          unit * standout(likelihood.in_units(unit), variance / unit, own.standout_odds).variance);
}

double Regression::fit_prior() {
  posterior_.fit_noise();
  std::vector<Weight>& weights = posterior_.store.weights.all();
  const double moved = prior_.fit(weights, posterior_.noise_variance(), effect_unit());
  categories_.fit(weights, prior_, posterior_.noise_variance(), effect_unit());
  const double noise = posterior_.noise_variance();
  for (Weight& weight : weights) {
    // The mode moves as the new prior would move it if the weights were independent.
    const Likelihood own = likelihood_of(weight, prior_.family());
    weight.ridge = ridge(weight.group, noise > 0 ? own.over_noise(std::sqrt(noise)) : Likelihood{});
    weight.theta = own.precision_times_mean / (own.precision + weight.ridge);
  }
  return moved;
}

Regression Regression::without_rows() const {
  Regression copy(settings_, posterior_.family());
  copy.curves = curves;
  copy.posterior_ = posterior_.without_rows();
  copy.prior_ = prior_;
  copy.categories_ = categories_;
  copy.origin_ = origin_;
  copy.adaptive_ = adaptive_;
  return copy;
}

void Regression::archive(Archive& archive, const Encoder& encoder) {
  prior_.archive(archive);
  categories_.archive(archive);
  if (settings_.forgets_on_change) adaptive_.archive(archive);
  archive.number("origin", origin_);
  archive.number("unapplied_discount", unapplied_discount_, 0);
  posterior_.archive(archive, [&] { archive_entries(archive, encoder); });
  curves.archive(archive, *this, encoder);
}

// A row's entries follow from its sides, and a weight's prior from its group.
void Regression::archive_entries(Archive& archive, const Encoder& encoder) {
  sparse::Store& store = posterior_.store;
  Archive::require(store.weights.size() <= kMostWeights, "weights.count");
  archive.each("weights.group", store.weights.all(), &Weight::group);
  const bool has_ridges = categories_.are_few() && archive.optional("weights.ridge");
  if (has_ridges) archive.each("weights.ridge", store.weights.all(), &Weight::ridge, 1e-300);
  std::vector<Source> sources(store.size());
  std::vector<Side*> context_sides, item_sides;
  for (Index k = 0; k < store.size(); ++k) {
    if (!archive.restoring()) sources[k] = *store[store.begin() + k].source;
    context_sides.push_back(&sources[k].context);
    item_sides.push_back(&sources[k].item);
  }
  archive.each("rows.position", sources, &Source::position, kNoPosition);
  archive.each("rows.version", sources, &Source::version, 0);
  if (archive.optional("rows.number")) archive.each("rows.number", sources, &Source::number);
  encoder.contexts.archive_sides(archive, context_sides);
  encoder.items.archive_sides(archive, item_sides);
  if (!archive.restoring()) return;

  for (Weight& weight : store.weights.all()) {
    const bool is_known =
        pair_in(weight.group) < kPairs && category_in(weight.group) <= categories_.size();
    Archive::require(is_known, "weights.group");
    if (!has_ridges) weight.ridge = ridge(weight.group);
  }
  Index entries = 0;
  for (Index k = 0; k < store.size(); ++k) {
    sparse::Row& row = store[store.begin() + k];
    entries_.clear();
    sources[k].each_cross([&](const Cross& cross, const Term&) {
      const Weight* weight = find(cross);
      Archive::require(weight && ++entries < 4 * kMostStoredEntries, "terms.key");
      entries_.push_back({store.weights.index_of(*weight), float(cross.x)});
    });
    row.entries = entries_;
    row.source = std::make_shared<Source>(std::move(sources[k]));
  }
}

}  // namespace lmcts::online::ranker

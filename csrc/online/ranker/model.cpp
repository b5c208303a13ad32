#include "online/ranker/model.hpp"

namespace lmcts::online::ranker {
namespace {

constexpr Index kMostStoredEntries = 1 << 21;

// A row can bring about kMostCrosses new weights, and so can a stored one that is scored anew.
constexpr Index kWeightsBeforePurge = Model::kMostWeights - 2 * kMostCrosses;

// Stored rows visited for each new one: a few, and more as its reward was a surprise. So rare
// rewards move the mode as far as they should, also when they all come at the end.
constexpr double kVisits = 3, kVisitsPerSurprise = 3, kMostEntriesVisited = 1e6;

// After a batch that is much of the history, the prior is fitted until it moves no more than this.
constexpr int kMostFits = 8;
constexpr double kAtRest = 0.1;

// A discount is applied when it has mounted up to this, which spreads its cost.
constexpr double kDiscountStep = 0.92;

// After a change, the earlier rows weigh this share of those since. Errors of these sizes, in
// spreads of the rewards, are put down to the model's own bias.
constexpr double kKeptAfterChange = 0.125, kLevelBias = 0.01, kContrastBias = 0.1;

// A prior that was fitted to many rows is too sure of itself when so few of them are left.
constexpr double kFewestForOldPrior = 100;

}  // namespace

Model::Model(const Settings& settings, const Declared& declared)
    : contexts(declared, true),
      items(declared, false),
      settings_(settings),
      posterior_(settings.family, {settings.most_rows, kMostStoredEntries, kMostWeights / 4}),
      prior_(settings.family) {}

void Model::learn(std::vector<Observation> rows, const Poll& poll) {
  observations_ += std::ssize(rows);
  std::erase_if(rows, [](const Observation& row) { return row.weight == 0; });
  const Index count = std::ssize(rows);
  if (settings_.discount == 1 && !settings_.forgets_on_change) {
    for (Index i = count - 1; i > 0; --i) {
      std::swap(rows[i], rows[Index(posterior_.uniform() * (i + 1))]);
    }
  }
  std::vector<const Side*> context_sides, item_sides;
  for (Index i = 0; count > 1 && i < count; ++i) {
    context_sides.push_back(&rows[i].source.context);
    item_sides.push_back(&rows[i].source.item);
  }
  contexts.calibrate(context_sides);
  items.calibrate(item_sides);
  for (Observation& row : rows) {
    contexts.observe(row.source.context);
    items.observe(row.source.item);
    poll();
  }
  for (Observation& row : rows) {
    learn_row(std::move(row));
    poll();
  }
  for (int fit = 0; fit < kMostFits && count > 1 && 8 * count >= posterior_.effective_rows();
       ++fit) {
    const double moved = fit_prior();
    replay(std::min(count, posterior_.store.size()), poll);
    if (moved < kAtRest) break;
  }
  curves.fit(*this, count, poll);
}

// Scores the sides, and adds the weights that are new.
std::vector<sparse::Entry> Model::entries_of(Source& source) {
  score_context(source.context);
  score_item(source.item);
  source.version = version();
  Keyed<Weight>& weights = posterior_.store.weights;
  entries_.clear();
  source.each_cross([&](const Cross& cross, const Term&) {
    const auto [index, is_new] = weights.insert(cross.key);
    if (is_new) {
      weights[index].group = cross.pair;
      weights[index].ridge = prior_.precision(cross.pair);
    }
    entries_.push_back({index, float(cross.x)});
  });
  return entries_;
}

void Model::learn_row(Observation observation) {
  if ((unapplied_discount_ *= settings_.discount) < kDiscountStep) {
    posterior_.discount(std::exchange(unapplied_discount_, 1));
  }
  sparse::Store& store = posterior_.store;
  if (store.weights.size() >= kWeightsBeforePurge) {
    store.purge(kMostWeights / 2, posterior_.rows_learned());
  }
  auto& [source, reward, weight] = observation;
  if (!usual_position_ && settings_.family == Family::kGaussian) origin_ = reward;
  usual_position_ = std::min(source.position, usual_position_.value_or(source.position));

  sparse::Row row{.weight = weight, .reward = reward - origin_, .entries = entries_of(source)};
  row.source = std::make_shared<Source>(std::move(source));
  const auto [forecast, surprise] = posterior_.learn(std::move(row));
  const sparse::Row& stored = store[store.end() - 1];
  curves.add(*this);
  const double visits = std::min({kVisits + kVisitsPerSurprise * surprise, 2.0 * store.size(),
                                  kMostEntriesVisited / stored.entries.size()});
  const bool changed = settings_.forgets_on_change && has_changed(stored, forecast);
  replay(visits, kNoPoll);
  if (posterior_.fit_is_due() || changed) fit_prior();
}

// A row whose numbers would now be scored otherwise is crossed again before its visit.
void Model::replay(double visits, const Poll& poll) {
  posterior_.replay(visits, poll, [this](sparse::Row& row) {
    const Source& old = *row.source;
    if (old.version == version() || (old.context.numbers.empty() && old.item.numbers.empty()))
      return;
    if (posterior_.store.weights.size() > kWeightsBeforePurge) return;
    const auto source = std::make_shared<Source>(old);
    posterior_.replace(row, entries_of(*source));
    row.source = source;
  });
}

double Model::fit_prior() {
  posterior_.fit_noise();
  std::vector<Weight>& weights = posterior_.store.weights.all();
  const double moved = prior_.fit(weights, posterior_.noise_variance());
  for (Weight& weight : weights) weight.set_ridge(prior_.precision(weight.group));
  return moved;
}

// Forgets, if the rewards have been off their forecasts for a while.
bool Model::has_changed(const sparse::Row& row, const sparse::Forecast& forecast) {
  const double expected = posterior_.mean(forecast.predictor);
  const double error = row.weight * (row.reward - expected),
               slope = posterior_.variance_at(expected);
  const double variance = row.weight * posterior_.noise_variance() * slope *
                          (1 + row.weight * slope * forecast.variance);
  const double spread = std::sqrt(posterior_.reward_variance());
  // Where high and low rewards trade places, their mean stays and only their contrast falls.
  const double contrast =
      spread > 0 ? std::clamp((expected - posterior_.rewards().mean) / spread, -2.0, 2.0) : 0;
  if (!std::isfinite(error * error + variance + contrast)) return false;
  const double tolerance = row.weight * spread;
  const double level = level_changes_.observe(error, variance, kLevelBias * tolerance);
  const double fall =
      contrast_changes_.observe(error * contrast, variance * contrast * contrast,
                                kContrastBias * tolerance * std::fabs(contrast), true);
  const double factor = kKeptAfterChange * (level > 0 ? level : fall) / posterior_.effective_rows();
  if (!(factor > 0 && factor < 0.5)) return false;
  level_changes_ = contrast_changes_ = {};
  posterior_.discount(factor);
  curves = {};
  if (posterior_.effective_rows() < kFewestForOldPrior) prior_ = Prior(settings_.family);
  return true;
}

Model Model::without_rows() const {
  Model copy(settings_, {});
  copy.contexts = contexts;
  copy.items = items;
  copy.curves = curves;
  copy.posterior_ = posterior_.without_rows();
  copy.prior_ = prior_;
  copy.observations_ = observations_;
  copy.usual_position_ = usual_position_;
  copy.origin_ = origin_;
  return copy;
}

void Model::archive(Archive& archive) {
  contexts.archive(archive);
  items.archive(archive);
  prior_.archive(archive);
  level_changes_.archive(archive);
  contrast_changes_.archive(archive);
  archive.count("observations", observations_);
  Index position = usual_position_.value_or(kNoPosition - 1);
  archive.count("usual_position", position, Archive::kHighestCount, kNoPosition - 1);
  if (position >= kNoPosition) usual_position_ = position;
  archive.number("origin", origin_);
  archive.number("unapplied_discount", unapplied_discount_, 0);
  posterior_.archive(archive, [&] { archive_entries(archive); });
  curves.archive(archive, *this);
}

// A row's entries follow from its sides, and a weight's prior from its group.
void Model::archive_entries(Archive& archive) {
  sparse::Store& store = posterior_.store;
  Archive::require(store.weights.size() <= kMostWeights, "weights.count");
  archive.each("weights.group", store.weights.all(), &Weight::group, 0, kPairs - 1);
  std::vector<Source> sources(store.size());
  std::vector<Side*> context_sides, item_sides;
  for (Index k = 0; k < store.size(); ++k) {
    if (!archive.restoring()) sources[k] = *store[store.begin() + k].source;
    context_sides.push_back(&sources[k].context);
    item_sides.push_back(&sources[k].item);
  }
  archive.each("rows.position", sources, &Source::position, kNoPosition);
  archive.each("rows.version", sources, &Source::version, 0);
  contexts.archive_sides(archive, context_sides);
  items.archive_sides(archive, item_sides);
  if (!archive.restoring()) return;

  for (Weight& weight : store.weights.all()) weight.ridge = prior_.precision(weight.group);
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

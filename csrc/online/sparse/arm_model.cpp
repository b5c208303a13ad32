#include "online/sparse/arm_model.hpp"

#include "online/features/cells.hpp"

namespace lmcts::online::sparse {
namespace {

constexpr Index kEntriesPerRow = 32;

// Each entry of a new row pays for so many entries to be visited, by the solver and again by the
// chain. A row pays for kFewestEntries at least, and a visit costs kVisitCost beyond its entries.
constexpr double kWorkPerEntry = 6, kFewestEntries = 10, kVisitCost = 1;
// The most passes over the stored rows after one update, however few they are.
constexpr double kMostPasses = 100;
// In a batch, those of its visits that a row makes before the next is added.
constexpr double kVisitsAtOnce = 2;

// Values that differ only by rounding are the same.
double distance(double value, double origin) {
  return std::fabs(value - origin) > 1e-13 * std::fabs(value) ? value - origin : 0;
}

}  // namespace

ArmModel::ArmModel(const Settings& settings, std::uint64_t seed)
    : settings_(settings),
      posterior_(settings.family, {settings.max_rows, kEntriesPerRow * settings.max_rows, kMaxDim}),
      chain_(settings.family, settings.temperature),
      stream_(seed) {}

double ArmModel::noise_variance() const {
  const double estimate = posterior_.noise_variance();
  return settings_.noise_variance.value_or(estimate > 0 ? estimate : 1);
}

// However many features a row has, its predictor's prior deviation is about 1 in log odds, or twice
// that of the noise. `scale` is the root mean square of the feature's non-zero values.
double ArmModel::ridge_for(double scale) const {
  const double per_row = settings_.family == Family::kGaussian ? 0.25 : 1;
  return settings_.ridge.value_or(per_row * priors_row_size_ * scale * scale);
}

void ArmModel::follow_row_size(Index size, double weight) {
  row_size_ = std::lerp(row_size_, size, weight / (posterior_.rewards().weight + weight));
  const double change = std::max(1.0, row_size_) / priors_row_size_;
  if (settings_.ridge || std::fabs(change - 1) < 0.05) return;
  priors_row_size_ *= change;
  for (Weight& each : posterior_.store.weights.all()) {
    if (each.key != kIntercept) each.set_ridge(change * each.ridge);
  }
}

// Adds the weights that are new, and brings their priors up to date.
Row ArmModel::row_of(std::span<const NonZero> given, double reward, double weight) {
  Keyed<Weight>& weights = posterior_.store.weights;
  const auto index_of = [&](std::uint32_t key, double ridge, double origin) {
    const auto [index, is_new] = weights.insert(key);
    if (is_new) {
      weights[index].ridge = ridge;
      origins_.push_back(origin);
    }
    return index;
  };
  Row row{.weight = weight, .reward = reward};
  row.entries.reserve(given.size() + 1);
  if (settings_.intercept) {
    // A gaussian intercept is all but free, so that the rewards' level does not matter.
    const double ridge = settings_.family == Family::kGaussian ? 1e-12 : 0.1;
    row.entries.push_back({index_of(kIntercept, ridge, 0), 1});
  }
  for (auto [key, value] : given) {
    std::uint32_t index = index_of(key, ridge_for(1), settings_.ridge ? 0 : value);
    const double origin = origins_[index];
    if (origin != 0) row.entries.push_back({index, 1});
    const float x = distance(value, origin);
    if (x == 0) continue;
    if (origin != 0) index = index_of(key | kDistance, ridge_for(x), 0);
    Weight& scaled = weights[index];
    scaled.set_ridge(std::lerp(scaled.ridge, ridge_for(x), weight / (scaled.count + weight)));
    row.entries.push_back({index, x});
  }
  return row;
}

Store::Number& ArmModel::newest_like(const Row& row) {
  std::uint64_t hash = 0;
  for (const Entry& entry : row.entries) {
    hash = mix(hash + (std::uint64_t{std::bit_cast<std::uint32_t>(entry.x)} << 32 | entry.index));
  }
  return newest_[hash % newest_.size()];
}

void ArmModel::learn(const Matrix& rows, Index first, Index last, const double* rewards,
                     const double* weights) {
  Store& store = posterior_.store;
  const auto same = [](const Entry& a, const Entry& b) { return a.index == b.index && a.x == b.x; };
  double work = 0;
  for (Index i = first; i < last; ++i) {
    ++observations_;
    if (weights[i] == 0) continue;
    if (work > 0) posterior_.replay(kVisitsAtOnce, kNoPoll);
    work += kWorkPerEntry * std::max<double>(rows[i].size(), kFewestEntries);
    follow_row_size(rows[i].size(), weights[i]);
    Row row = row_of(rows[i], rewards[i], weights[i]);
    const Store::Number like = newest_like(row), end = store.end();
    const bool has_twin =
        store.holds(like) && std::ranges::equal(store[like].entries, row.entries, same);
    posterior_.learn(std::move(row), has_twin ? &store[like] : nullptr);
    for (Store::Number n = end; n != store.end(); ++n) {
      if (store.holds(n)) newest_like(store[n]) = n;
    }
  }
  if (work == 0) return;
  const double visit = kVisitCost + static_cast<double>(store.entries()) / store.size();
  posterior_.replay(std::min(work / visit, kMostPasses * store.size()), kNoPoll);
  if (posterior_.fit_is_due()) posterior_.fit_noise();
  chain_.follow(store);
  chain_.grant(work);
}

void ArmModel::offer(const Matrix& arms) {
  const Keyed<Weight>& weights = posterior_.store.weights;
  const auto look_up = [&](Offered& offered) {
    const Weight* weight = weights.find(offered.key);
    if (!weight) return;
    offered.index = weights.index_of(*weight);
    offered.origin = origins_[offered.index];
  };
  offered_.clear();
  uses_.clear();
  ends_.clear();
  // All the keys come first, so that their cache misses overlap.
  for (Index arm = 0; arm < arms.size(); ++arm) {
    for (const auto [key, value] : arms[arm]) {
      uses_.push_back({offered_.insert(key).first, value});
      weights.prefetch(key);
    }
    ends_.push_back(uses_.size());
  }
  for (Offered& offered : offered_.all()) look_up(offered);

  // As in `row_of`. A distance follows all the arms' own non-zeros, which stay where they are.
  distances_.clear();
  for (std::size_t at = 0, arm = 0; at < uses_.size(); ++at) {
    while (at == ends_[arm]) ++arm;
    auto [place, x] = uses_[at];
    if (const double origin = offered_[place].origin; origin != 0) {
      uses_[at].value = 1;
      if ((x = distance(x, origin)) == 0) continue;
      place = offered_.insert(offered_[place].key | kDistance).first;
      look_up(offered_[place]);
      distances_.push_back({arm, {place, x}});
    }
    offered_[place].scale = std::max(offered_[place].scale, std::fabs(x));
  }
  in_chain_.clear();
  for (const Offered& offered : offered_.all()) {
    if (offered.index == kUnlearned || weights[offered.index].rows == 0) continue;
    in_chain_.push_back(offered.index);
  }
}

void ArmModel::score(double* scores) const {
  for (std::size_t at = 0, arm = 0; arm < ends_.size(); ++arm) {
    double total = 0;
    for (; at < ends_[arm]; ++at) total += uses_[at].value * offered_[uses_[at].index].theta;
    scores[arm] = total;
  }
  for (const auto& [arm, use] : distances_) scores[arm] += use.value * offered_[use.index].theta;
}

void ArmModel::draw(double* scores) {
  const double temperature = settings_.temperature, sigma = std::sqrt(noise_variance());
  deviations_.resize(in_chain_.size());
  if (temperature > 0) chain_.draw(posterior_.store, in_chain_, stream_, deviations_.data());
  const double* from_chain = deviations_.data();
  const float* normals = stream_.normals(1, round_up(offered_.size() - in_chain_.size(), 4));
  for (Offered& offered : offered_.all()) {
    const Weight unlearned{.ridge = ridge_for(offered.scale)};
    const Weight& weight =
        offered.index == kUnlearned ? unlearned : posterior_.store.weights[offered.index];
    offered.theta = weight.theta;
    if (weight.rows > 0) {
      offered.theta += sigma * *from_chain++;
    } else if (weight.ridge > 0) {
      // No stored row ties it to another feature, so it is drawn exactly.
      offered.theta += sigma * std::sqrt(temperature * weight.variance()) * *normals++;
    }
  }
  score(scores);
}

Index ArmModel::choose() {
  scores_.mean.resize(ends_.size());
  draw(scores_.mean.data());
  Index arm = 0;
  policy_.rank(scores_, 1, stream_, &arm);
  return arm;
}

void ArmModel::predict(double* means) {
  const Keyed<Weight>& weights = posterior_.store.weights;
  for (Offered& offered : offered_.all()) {
    offered.theta = offered.index == kUnlearned ? 0 : weights[offered.index].theta;
  }
  score(means);
  for (double& mean : std::span(means, ends_.size())) {
    mean = posterior_.mean(mean + intercept());
    if (!std::isfinite(mean)) {
      throw Divergence("the model's means are not finite; scale the features down");
    }
  }
}

double ArmModel::intercept() const {
  const Weight* weight = posterior_.store.weights.find(kIntercept);
  return weight ? weight->theta : 0;
}

void ArmModel::archive(Archive& archive) {
  stream_.archive(archive);
  archive.count("observations", observations_);
  archive.number("row_size", row_size_, 0);
  archive.number("priors_row_size", priors_row_size_, 1);
  posterior_.archive(archive, [&] { archive_entries(archive); });
  chain_.archive(archive, posterior_.store);
}

void ArmModel::archive_entries(Archive& archive) {
  Store& store = posterior_.store;
  archive.each("weights.ridge", store.weights.all(), &Weight::ridge, 1e-300);
  archive.array("weights.origin", origins_, store.weights.size());
  std::vector<Entry> entries;
  std::vector<Index> sizes;
  for (Store::Number n = store.begin(); n != store.end(); ++n) {
    entries.insert(entries.end(), store[n].entries.begin(), store[n].entries.end());
    sizes.push_back(std::ssize(store[n].entries));
  }
  archive.length("entries.count", entries, "entries.index");
  archive.each("entries.index", entries, &Entry::index, 0, store.weights.size() - 1);
  archive.each("entries.x", entries, &Entry::x);
  archive.each("rows.entries", sizes, std::identity(), 0);
  if (!archive.restoring()) return;

  auto next = entries.begin();
  for (Store::Number n = store.begin(); n != store.end(); ++n) {
    const Index size = sizes[n - store.begin()];
    Archive::require(size <= entries.end() - next, "rows.entries");
    store[n].entries.assign(next, next + size);
    next += size;
    newest_like(store[n]) = n;
  }
  Archive::require(next == entries.end(), "entries.count");
}

}  // namespace lmcts::online::sparse

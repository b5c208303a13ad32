#include "online/dense/history.hpp"

#include "common/philox.hpp"

namespace lmcts::online::dense {
namespace {

// A row gets this part of the mean importance on top of its own, which may be out of date.
constexpr double kCommonShare = 0.1;

// The chain clips the remainders' pull, so more than this would only starve the other rows.
constexpr double kHighestImportance = 30;

// A survivor of more leverage than this would overcorrect its own direction.
constexpr double kSurvivorLeverage = 0.5;

constexpr double kLowestDecay = 1e-30;

}  // namespace

void History::reshape(Index stride, Index capacity) {
  capacity_ = capacity;
  while (size() > capacity_) thin();
  rows_.widen(stride);
}

void History::merge(const Merge& merge) {
  for (Index i = 0; i < size(); ++i) merge.apply(rows_[i]);
}

void History::discount(double factor) {
  decay_ *= factor;
  if (decay_ >= kLowestDecay) return;
  for (Entry& entry : entries_) entry.weight *= decay_;
  decay_ = 1;
}

// Of the two lightest among eight rows, one survives with a chance in proportion to its mass. A
// row with unusual features has a large variance, and counts as heavier.
void History::thin() {
  const auto mass = [this](Index i) {
    return entries_[i].weight * (entries_[i].variance + typical_variance_);
  };
  const Words random = philox(0, thinned_++, 0, 0);
  const Index spacing = 1 + random.word[1] % (size() / 8);
  std::array<Index, 8> candidates;
  for (Index k = 0; k < 8; ++k) candidates[k] = (random.word[0] + k * spacing) % size();
  std::ranges::partial_sort(candidates, candidates.begin() + 2, {}, mass);
  Index gone = candidates[0], kept = candidates[1];
  const double both = mass(gone) + mass(kept);
  if (random.word[2] * 0x1p-32 * both < mass(gone)) std::swap(gone, kept);

  Entry& survivor = entries_[kept];
  const double curvature = survivor.expansion.curvature;
  const double leverage = weight(kept) * curvature * survivor.variance;
  const double growth = std::fmin(both / mass(kept), kSurvivorLeverage / leverage);
  if (growth > 1 && std::isfinite(growth)) {
    survivor.weight *= growth;
    survivor.lowest_curvature = curvature - (curvature - survivor.lowest_curvature) / growth;
    importance_.set(kept, importance_[kept] + importance_[gone]);
  }
  remove(gone);
}

void History::drop_before(Index number) {
  for (Index i = size() - 1; i >= 0; --i) {
    if (entries_[i].number < number) remove(i);
  }
}

void History::remove(Index gone) {
  const Index last = size() - 1;
  std::copy_n(rows_[last], gone < last ? rows_.stride() : 0, rows_[gone]);
  entries_[gone] = entries_[last];
  importance_.set(gone, importance_[last]);
  importance_.set(last, 0);
  entries_.pop_back();
  rows_.resize(last);
}

void History::add(const Vector& row, const Expansion& expansion, double weight, double variance,
                  Index number) {
  if (size() >= capacity_) thin();
  rows_.append(row.data());
  entries_.push_back({expansion, weight / decay_, number});
  weigh(size() - 1, expansion.point, variance);
}

// A row matters as much as its remainder can pull, two deviations either side of the mode.
void History::weigh(Index i, double predictor, double variance) {
  entries_[i].variance = variance = std::fmin(variance, 1e100);
  typical_variance_ += (variance - typical_variance_) / std::min<Index>(size(), 256);
  const double deviation = std::sqrt(variance);
  const double remainders = std::fabs(expansion(i).remainder(family_, predictor - 2 * deviation)) +
                            std::fabs(expansion(i).remainder(family_, predictor + 2 * deviation));
  const double own = std::fmin(weight(i) * deviation * remainders, kHighestImportance);
  importance_.set(i, own + kCommonShare * importance_.total() / size() + 1e-30);
}

Terms History::reexpand(Index i, double predictor, double variance) {
  const Expansion before = expansion(i);
  Expansion& after = entries_[i].expansion = Expansion::at(family_, before.toward(predictor));
  after.curvature = std::max(after.curvature, entries_[i].lowest_curvature);
  weigh(i, predictor, variance);
  return Terms{after.curvature - before.curvature, after.pull(0) - before.pull(0)} * weight(i);
}

void History::archive(Archive& archive, Index width) {
  rows_.archive(archive, "history.rows", width);
  entries_.resize(size());
  archive.each("history.point", entries_, [](Entry& e) -> auto& { return e.expansion.point; });
  archive.each("history.mean", entries_, [](Entry& e) -> auto& { return e.expansion.mean; });
  archive.each("history.curvature", entries_,
               [](Entry& e) -> auto& { return e.expansion.curvature; });
  archive.each("history.lowest_curvature", entries_, &Entry::lowest_curvature);
  archive.each("history.weight", entries_, &Entry::weight, 0);
  archive.each("history.variance", entries_, &Entry::variance, 0);
  if (archive.optional("history.number")) archive.each("history.number", entries_, &Entry::number);
  importance_.archive(archive, size());
  archive.number("history.decay", decay_, kLowestDecay);
  archive.number("history.typical_variance", typical_variance_);
  archive.count("history.thinned", thinned_);
}

}  // namespace lmcts::online::dense

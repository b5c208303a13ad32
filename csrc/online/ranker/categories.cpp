#include "online/ranker/categories.hpp"

#include <bitset>

namespace lmcts::online::ranker {
namespace {

// With so many categories, each is expected to have half the variance of one that is alone.
constexpr double kHalvingCount = 6;

}  // namespace

Categories::Number Categories::find(const Term& item) const {
  const Category* found = is_category(item) ? categories_.find(item.key) : nullptr;
  return found ? categories_.index_of(*found) + 1 : 0;
}

// The constant counts as a category that all items have. So the context's own slopes widen as an
// item's do, and an effect that all items share is not put down to each of them apart.
Categories::Number Categories::insert(const Term& item) {
  if (!is_category(item) || size() == kMost) return find(item);
  return categories_.insert(item.key).first + 1;
}

void Categories::observe(const Side& item, double weight, double square) {
  for (const Term& term : item.terms) {
    const Number number = find(term);
    if (number == 0) continue;
    categories_[number - 1].squares += weight * square;
    categories_[number - 1].weight += weight;
  }
}

void Categories::discount(double factor) {
  for (Category& category : categories_.all()) {
    category.squares *= factor;
    category.weight *= factor;
  }
}

void Categories::fit(std::span<const sparse::Weight> weights, const Prior& prior,
                     double noise_variance, double unit) {
  for (Category& category : categories_.all()) category.variance = category.standout_odds = 0;
  if (!are_few() || noise_variance == 0) return;
  std::bitset<kGroups> columns;  // The context's, which share the variance.
  for (const sparse::Weight& weight : weights) {
    if (category_in(weight.group)) columns.set(pair_in(weight.group) / kGroups % kGroups);
  }
  if (columns.none()) return;

  // Each weight's evidence, with its pair's variance integrated out.
  const double each = unit / columns.count();
  std::vector<Evidence> evidence(size());
  for (const sparse::Weight& weight : weights) {
    if (category_in(weight.group) == 0) continue;
    const Likelihood own = likelihood_of(weight, prior.family())
                               .over_noise(std::sqrt(noise_variance))
                               .beside(1 / prior.precision(pair_in(weight.group)));
    evidence[category_in(weight.group) - 1].add(own.in_units(each));
  }
  const double expected = 1 / (1 + std::pow(size() / kHalvingCount, 2));
  const Vector variances = fit_variances(evidence, expected);
  for (Index k = 0; k < size(); ++k) {
    categories_[k].variance = each * variances[k];
    categories_[k].standout_odds =
        expected / std::max<double>(columns.count(), evidence[k].weights());
  }
}

void Categories::archive(Archive& archive) {
  if (!archive.optional("item_categories.count")) return;
  std::vector<Category>& all = categories_.all();
  archive.length("item_categories.count", all, "item_categories.key");
  archive.each("item_categories.key", all, &Category::key);
  archive.each("item_categories.variance", all, &Category::variance, 0);
  archive.each("item_categories.standout_odds", all, &Category::standout_odds, 0);
  archive.each("item_categories.squares", all, &Category::squares, 0);
  archive.each("item_categories.weight", all, &Category::weight, 0);
  if (!archive.restoring()) return;
  Archive::require(size() <= kMost && categories_.reindex(), "item_categories.key");
}

}  // namespace lmcts::online::ranker

#include "online/ranker/draws.hpp"

namespace lmcts::online::ranker {
namespace {

// An item that is poor on average may be best for a few words, which a draw over so many weights
// hardly ever finds. So what is unknown of its words is not drawn, but earns it a bonus. That is
// larger for an item that was seldom played, and vanishes with the words' learned prior.
constexpr double kOptimism = 15, kWordShare = 0.1;

}  // namespace

void to_scores(const Model& model, const Offer& offer, double temperature, Scores& scores) {
  const double unit = model.noise_variance() > 0 ? std::sqrt(model.noise_variance()) : 1;
  scores.reset(model.settings().family, temperature);
  std::vector<Index> noise_of;
  for (const Offer::Effect& effect : offer.effects()) {
    noise_of.push_back(scores.shared_noises);
    scores.shared_noises += effect.users > 1;
  }
  for (const Offer::Item& item : offer.items()) {
    double own = 0, all = 0, words = 0;
    for (const auto [index, x] : offer.uses(item)) {
      const Offer::Effect& effect = offer.effects()[index];
      all += effect.variance * x * x;
      words += effect.word_variance * x * x;
      if (effect.users == 1) {
        own += effect.variance * x * x;
      } else {
        scores.loadings.push_back({noise_of[index], unit * x * std::sqrt(effect.variance)});
      }
    }
    const double bonus = kOptimism * std::sqrt(temperature * (all + kWordShare * words) * words);
    scores.mean.push_back(item.mean + unit * bonus);
    scores.sd.push_back(unit * std::sqrt(own));
    scores.loading_ends.push_back(scores.loadings.size());
  }
  if (model.settings().family != Family::kGaussian) return;
  scores.rows = model.effective_rows();
  scores.plays = [&offer, typical = model.typical_weight()](Index place) {
    return offer.items()[place].fewest_plays / typical;
  };
}

}  // namespace lmcts::online::ranker

#include "online/ranker/offer.hpp"

#include "online/policy/temperature.hpp"

namespace lmcts::online::ranker {
namespace {

// The least of temperature="auto". Independent weights understate how unevenly items are known.
constexpr double kLeastTemperature = 0.2;

// What is unknown about a context's term counts only as far as that term has come before: a visitor
// who may not return is no reason to explore. It counts half once so many rows have had the term. A
// digest's is taken to be in this share of the rows.
constexpr double kFamiliarRows = 50, kDigestShare = 0.01;

// Where an item has many categories, its crosses' variances add up to more than is unknown about
// their sum, and only this share of them is drawn.
constexpr double kCrossShare = 1.0 / 3;

// A learned prior can rule out an effect that only one segment has. So where the items' categories
// are few, a choice draws each one's effect in a segment as if its prior variance were at least
//
//     min(kWidest, kWidening·(the segment's rows)/categories²)
//
// in large effects. The more often a segment comes, the more it is worth trying each item there.
constexpr double kWidening = 0.5, kWidest = 16;
constexpr double kWideLogOdds = 0.25;  // A large effect, as a variance, but for gaussian rewards.

// An item that is poor on average may be best for a few words, which a draw over so many weights
// hardly ever finds. So words use an upper confidence bound in place of a draw. With w their
// variance and v that of the item's other terms, its score gains
//
//     kOptimism·sqrt(T·w·(v + kWordShare·w))
//
// Their crosses with an item's number are drawn, or an extreme price would earn a bonus.
constexpr double kOptimism = 18, kWordShare = 0.1;

// An item is steady while its errors' variance is below this share of all rewards'.
constexpr double kSteadyShare = 0.1;

// A word, or one of five tags or more.
bool is_one_of_many(const Term& term) {
  return term.role == Term::kWord || (is_tag(term) && term.x < 0.5);
}

}  // namespace

void Offer::clear() {
  terms_.clear();
  effect_of_.clear();
  ends_.clear();
  identities_.clear();
  effects_.clear();
}

void Offer::add(const Side& item) {
  if (terms() + std::ssize(item.terms) > kMostTerms) throw Fault{"request", "", 0, kMostTerms};
  for (const Term& term : item.terms) {
    const std::uint32_t index = effects_.insert(identity(term)).first;
    if (effects_[index].users++ == 0) effects_[index].term = term;
    effect_of_.push_back(index);
  }
  terms_.insert(terms_.end(), item.terms.begin(), item.terms.end());
  ends_.push_back(terms_.size());
  identities_.push_back(Curves::identity_of(item));
}

void Offer::meet(const Regression& part, const Side& context) {
  const sparse::Posterior& posterior = part.posterior();
  const bool few = part.categories().are_few();
  const double unit =
      part.effect_unit() * (posterior.family() == Family::kGaussian ? 1 : kWideLogOdds);
  const double categories = std::max(size(), part.categories().size());
  const auto wide_variance = [&](double rows) {
    return unit * std::min(kWidest, kWidening * rows / (categories * categories));
  };
  context_.clear();
  partners_.assign(1, {1, wide_variance(posterior.effective_rows()), 1.0 * (exploring_ && few)});
  double columns = 0;
  for (const Term& term : context.terms) {
    Partner partner;
    if (exploring_) {
      double rows = kDigestShare * posterior.effective_rows();
      if (term.role < Term::kDigest) {
        const Weight* own = part.find(cross(term, kConstant));
        if (!own && term.role != Term::kWord) continue;  // A new word may still match an item's.
        rows = own ? own->count / posterior.typical_weight() : 0;
      }
      const double share = few && !is_one_of_many(term) ? 1 : kCrossShare;
      partner = {share * rows / (rows + kFamiliarRows), wide_variance(rows),
                 1.0 * (few && is_tag(term))};
      columns += is_tag(term) ? term.x * term.x : term.linear;
    }
    context_.push_back(term);
    partners_.push_back(partner);
  }
  for (Partner& partner : std::span(partners_).subspan(1))
    partner.wide_share /= std::max(1.0, columns);
}

void Offer::include(const Regression& part, const Cross& cross, Effect& effect) const {
  const Weight* weight = part.find(cross);
  const double precision = weight ? weight->precision : 0;
  const double ridge = weight ? weight->ridge : part.ridge(group_of(cross, effect.category));
  if (weight) effect.mean += cross.x * weight->theta;
  const bool of_context = cross.context && cross.context != &kConstant;
  const Partner& partner = partners_[of_context ? cross.context - context_.data() + 1 : 0];
  double variance = partner.familiarity / (ridge + precision);
  if (effect.category && partner.wide_share > 0) {
    variance = std::max(variance, partner.wide_share * partner.wide_variance /
                                      (1 + partner.wide_variance * precision));
  }
  const bool of_words =
      exploring_ && !effect.term.scored && of_context && is_one_of_many(*cross.context);
  (of_words ? effect.word_variance : effect.variance) += cross.x * cross.x * variance;
}

// A category's own noise starts from the variance of all rewards, with the weight of one row.
void Offer::describe_category(const Regression& part, Effect& effect) const {
  const sparse::Posterior& posterior = part.posterior();
  const Weight* own = part.find(cross(kConstant, effect.term));
  effect.plays = own ? own->count / posterior.typical_weight() : 0;
  const double noise = posterior.noise_variance();
  if (!effect.category || posterior.family() != Family::kGaussian || noise == 0) return;
  const Categories::Category& seen = part.categories()[effect.category];
  const double one_row = posterior.typical_weight();
  const double own_noise =
      (one_row * noise * part.effect_unit() + seen.squares) / (one_row + seen.weight);
  effect.variance *= std::max(1.0, own_noise / noise);
  effect.steady = seen.squares < kSteadyShare * seen.weight * posterior.reward_variance();
}

void Offer::score_part(const Regression& part, const Side& context, Index position, Scores& scores,
                       const Poll& poll) {
  const double noise = part.posterior().noise_variance(), unit = noise > 0 ? std::sqrt(noise) : 1;
  scores.reset(part.posterior().family(),
               exploring_ ? part.settings().temperature.value_or(kLeastTemperature) : 1);
  meet(part, context);
  const Partners partners(context_);

  Effect common;
  partners.each_cross(kConstant, [&](const Cross& cross) { include(part, cross, common); });
  if (position != kNoPosition) include(part, position_cross(position), common);
  common.noise = scores.shared_noises++;
  for (Effect& effect : effects_.all()) {
    if (effects_.index_of(effect) % 64 == 0) poll();
    effect = {effect.key, effect.term, effect.users, part.categories().find(effect.term)};
    Term term = effect.term;
    term.x = 1;
    partners.each_cross(term, [&](const Cross& cross) { include(part, cross, effect); });
    if (effect.users > 1) effect.noise = scores.shared_noises++;
    if (is_category(effect.term)) describe_category(part, effect);
  }

  similarities_.clear();
  least_played_.clear();
  double offered = 0, best_mean = -kInfinity, of_best = 0;
  for (std::size_t item = 0, first = 0; item < ends_.size(); first = ends_[item++]) {
    double mean = common.mean, own = 0, all = 0, words = 0;
    const auto use = [&](const Effect& effect, double x) {
      mean += x * effect.mean;
      all += x * x * effect.variance;
      words += x * x * effect.word_variance;
      if (effect.users == 1) {
        own += x * x * effect.variance;
      } else {
        scores.loadings.push_back({effect.noise, unit * x * std::sqrt(effect.variance)});
      }
    };
    const Effect*& least = least_played_.emplace_back();
    for (std::size_t at = first; at < ends_[item]; ++at) {
      const Effect& effect = effects_[effect_of_[at]];
      use(effect, terms_[at].x);
      if (!least || effect.plays < least->plays) least = &effect;
    }
    const auto terms = std::span(terms_).subspan(first, ends_[item] - first);
    partners.each_similarity(terms, [&](Cross cross) {
      const auto [index, is_new] = similarities_.insert(cross.key);
      const float x = std::exchange(cross.x, 1);
      if (is_new) {
        include(part, cross, similarities_[index]);
        similarities_[index].noise = scores.shared_noises++;
      }
      use(similarities_[index], x);
    });
    // What all items have in common changes no choice.
    if (!exploring_) scores.loadings.push_back({common.noise, unit * std::sqrt(common.variance)});
    const double bonus =
        kOptimism * std::sqrt(scores.temperature * (all + kWordShare * words) * words);
    scores.mean.push_back(mean + unit * bonus);
    scores.sd.push_back(unit * std::sqrt(own));
    scores.loading_ends.push_back(scores.loadings.size());
    offered += all / size();
    if (mean > best_mean) std::tie(best_mean, of_best) = std::pair(mean, all);
  }
  // The item that is likeliest to be played stands for the rows that were.
  if (exploring_ && !part.settings().temperature) {
    scores.temperature = std::max(kLeastTemperature, automatic_temperature(offered, of_best));
  }
}

void Offer::score(Model& model, const Side& context, Index position, Purpose purpose,
                  Scores& scores, const Poll& poll) {
  exploring_ = purpose == Purpose::kExplore;
  const auto score_with_curves = [&](Regression& part, Scores& of_part) {
    score_part(part, context, position, of_part, poll);
    part.curves.correct(part, model.encoder, context, identities_, purpose, of_part);
    of_part.origin = part.origin();
  };
  if (model.size) score_with_curves(*model.size, size_scores_);
  score_with_curves(model.main, scores);
  if (model.size) scores.temperature = std::max(scores.temperature, size_scores_.temperature);
  if (model.parts) model.parts->combine(scores, model.size ? &size_scores_ : nullptr);

  const sparse::Posterior& posterior = model.main.posterior();
  scores.rows = posterior.effective_rows();
  const bool two_values = posterior.family() == Family::kBernoulli && !model.size;
  scores.long_tails = !two_values || (model.parts && model.parts->lowest() < 0);
  scores.first_plays =
      !model.settings().temperature && scores.long_tails && model.main.categories().are_few();
  scores.plays = [this](Index item) {
    return least_played_[item] ? least_played_[item]->plays : kInfinity;
  };
  if (scores.first_plays)
    scores.steady = [this](Index item) {
      return least_played_[item] && least_played_[item]->steady;
    };
  double size = 0;
  for (const double factor : scores.factor) size = std::max(size, std::fabs(factor));
  scores.reward_deviation =
      std::sqrt(posterior.reward_variance()) * (scores.factor.empty() ? 1 : size);
}

}  // namespace lmcts::online::ranker

#include "online/ranker/offer.hpp"

namespace lmcts::online::ranker {
namespace {

// A context's term counts half once so many rows have had it. A digest's is taken to be in this
// share of the rows.
constexpr double kFamiliarRows = 50, kDigestShare = 0.01;

// Crosses are many, and their variances add up to more than is unknown about their sum.
constexpr double kCrossShare = 1.0 / 3;

constexpr double kDoubt = 20, kLeastPriorShare = 1e-6;

// An item that is poor on average may be best for a few words, which a draw over so many weights
// hardly ever finds. So what is unknown of its words is not drawn, but earns it a bonus. That is
// larger for an item that was seldom played, and vanishes with the words' learned prior.
constexpr double kOptimism = 15, kWordShare = 0.1;

// A word, or one of five tags or more.
bool is_one_of_many(const Term& term) {
  return term.role == Term::kWord || (term.role == Term::kNarrow && !term.scored && term.x < 0.5);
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

void Offer::meet(const Model& model, const Side& context, bool exploring) {
  const sparse::Posterior& posterior = model.posterior();
  exploring_ = exploring;
  const bool drifts = exploring && model.settings().discount < 1 &&
                      posterior.noise_variance() > 0 && posterior.family() == Family::kGaussian;
  prior_share_ =
      drifts ? std::max(kLeastPriorShare, posterior.noise_variance() / posterior.reward_variance())
             : 1;
  context_.clear();
  familiarity_.clear();
  for (const Term& term : context.terms) {
    double rows = kDigestShare * posterior.effective_rows();
    if (exploring && term.role < Term::kDigest) {
      const Weight* own = model.find(cross(term, kConstant));
      if (!own && term.role != Term::kWord) continue;  // A new word may still match an item's.
      rows = own ? own->count / posterior.typical_weight() : 0;
    }
    context_.push_back(term);
    familiarity_.push_back(exploring ? kCrossShare * rows / (rows + kFamiliarRows) : 1);
  }
}

void Offer::include(const Model& model, const Cross& cross, Effect& effect) const {
  const Weight* weight = model.find(cross);
  const double ridge = weight ? weight->ridge : model.prior().precision(cross.pair);
  if (weight) effect.mean += cross.x * weight->theta;
  double variance = cross.x * cross.x / (prior_share_ * ridge + (weight ? weight->precision : 0));
  const bool of_context = cross.context && cross.context != &kConstant;
  if (of_context) variance *= familiarity_[cross.context - context_.data()];
  const bool of_words = exploring_ && of_context && is_one_of_many(*cross.context);
  (of_words ? effect.word_variance : effect.variance) += variance;
}

void Offer::score(Model& model, const Side& context, Index position, Purpose purpose,
                  Scores& scores, const Poll& poll) {
  const sparse::Posterior& posterior = model.posterior();
  const bool exploring = purpose == Purpose::kExplore,
             gaussian = posterior.family() == Family::kGaussian;
  const double noise = posterior.noise_variance(), unit = noise > 0 ? std::sqrt(noise) : 1;
  scores.reset(posterior.family(), exploring ? model.settings().temperature : 1);
  meet(model, context, exploring);
  const Partners partners(context_);

  Effect common;
  partners.each_cross(kConstant, [&](const Cross& cross) { include(model, cross, common); });
  if (position != kNoPosition) include(model, position_cross(position), common);
  common.noise = scores.shared_noises++;
  for (Effect& effect : effects_.all()) {
    if (effects_.index_of(effect) % 64 == 0) poll();
    effect = {effect.key, effect.term, effect.users};
    Term term = effect.term;
    term.x = 1;
    partners.each_cross(term, [&](const Cross& cross) { include(model, cross, effect); });
    if (effect.users > 1) effect.noise = scores.shared_noises++;
    if (!is_category(effect.term)) continue;
    const Weight* own = model.find(cross(kConstant, term));
    effect.plays = own ? (gaussian ? own->precision : own->count) / posterior.typical_weight() : 0;
    // A category that a few rows have put far from the others may only be noisier than they are.
    if (own && exploring && gaussian && noise > 0) {
      effect.variance += kDoubt * own->theta * own->theta / noise / std::pow(1 + effect.plays, 1.5);
    }
  }

  similarities_.clear();
  plays_.clear();
  for (std::size_t item = 0, first = 0; item < ends_.size(); first = ends_[item++]) {
    double mean = common.mean, own = 0, all = 0, words = 0, plays = kInfinity;
    const auto use = [&](const Effect& effect, double x) {
      mean += x * effect.mean;
      all += x * x * effect.variance;
      words += x * x * effect.word_variance;
      plays = std::min(plays, effect.plays);
      if (effect.users == 1) {
        own += x * x * effect.variance;
      } else {
        scores.loadings.push_back({effect.noise, unit * x * std::sqrt(effect.variance)});
      }
    };
    for (std::size_t at = first; at < ends_[item]; ++at)
      use(effects_[effect_of_[at]], terms_[at].x);
    partners.each_similarity(std::span(terms_).subspan(first, ends_[item] - first),
                             [&](Cross cross) {
                               const auto [index, is_new] = similarities_.insert(cross.key);
                               const float x = std::exchange(cross.x, 1);
                               if (is_new) {
                                 include(model, cross, similarities_[index]);
                                 similarities_[index].noise = scores.shared_noises++;
                               }
                               use(similarities_[index], x);
                             });
    if (!exploring) scores.loadings.push_back({common.noise, unit * std::sqrt(common.variance)});
    const double bonus =
        kOptimism * std::sqrt(scores.temperature * (all + kWordShare * words) * words);
    scores.mean.push_back(mean + unit * bonus);
    scores.sd.push_back(unit * std::sqrt(own));
    scores.loading_ends.push_back(scores.loadings.size());
    plays_.push_back(plays);
  }
  model.curves.correct(model, context, identities_, purpose, scores);
  scores.origin = model.origin();
  if (posterior.family() == Family::kBernoulli) return;
  scores.rows = posterior.effective_rows();
  scores.plays = [this](Index item) { return plays_[item]; };
}

}  // namespace lmcts::online::ranker

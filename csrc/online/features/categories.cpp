#include "online/features/categories.hpp"

#include "online/features/cells.hpp"

namespace lmcts::online {
namespace {

constexpr Index kFewestContenders = 256, kContendersPerPlace = 4;

// A contender must be ahead by this many standard deviations, so that equals do not trade places.
constexpr double kLead = 3;

Index short_hash(std::string_view text) { return static_cast<Index>(hash_text(text) >> 12); }

}  // namespace

void Categories::add(std::string_view text, Index feature) {
  names_.add(text);
  places_.push_back({std::string(text), feature, contender_weight(text)});
}

void Categories::tally(std::string_view text, Index place, double weight) {
  place >= 0 ? void(places_[place].weight += weight) : contend(text, weight);
}

double Categories::contender_weight(std::string_view text) const {
  const Index hash = short_hash(text);
  const auto found = std::ranges::lower_bound(contenders_, hash, {}, &Contender::hash);
  return found != contenders_.end() && found->hash == hash ? found->weight : 0;
}

// Misra and Gries's count of frequent items: when the list is full, all lose the median weight. So
// weights are never overstated, and any category with a large enough share of the rows stays in.
void Categories::contend(std::string_view text, double weight) {
  const Index hash = short_hash(text);
  const auto found = std::ranges::lower_bound(contenders_, hash, {}, &Contender::hash);
  if (found != contenders_.end() && found->hash == hash) return void(found->weight += weight);
  contenders_.insert(found, {hash, weight});
  const Index size = std::ssize(contenders_);
  if (size <= std::max(kFewestContenders, kContendersPerPlace * std::ssize(places_))) return;
  std::vector<Contender> by_weight = contenders_;
  std::ranges::nth_element(by_weight, by_weight.begin() + size / 2, {}, &Contender::weight);
  for (Contender& contender : contenders_) contender.weight -= by_weight[size / 2].weight;
  std::erase_if(contenders_, [](const Contender& contender) { return contender.weight <= 0; });
}

Index Categories::place_to_take(std::string_view text, double unit) const {
  const double weight = contender_weight(text);
  if (places_.empty() || spare == kNoFeature || weight <= kLead * kLead * unit) return -1;
  const auto rarest = std::ranges::min_element(places_, {}, &Place::weight);
  const bool ahead = weight - rarest->weight > kLead * std::sqrt(unit * (weight + rarest->weight));
  return ahead ? rarest - places_.begin() : -1;
}

void Categories::take_place(Index place, std::string_view text) {
  const Place loser = places_[place];
  places_[place] = {std::string(text), loser.feature, contender_weight(text)};
  std::erase_if(contenders_, [hash = short_hash(text)](auto& one) { return one.hash == hash; });
  names_.rename(place, text);
  contend(loser.text, loser.weight);
}

void Categories::archive(Archive& archive, Index dim) {
  archive.count("categories.spare", spare, dim - 1, kNoFeature);
  archive.length("categories.count", places_, "categories.feature");
  archive.each("categories.feature", places_, &Place::feature, 0, dim - 1);
  archive.each("categories.weight", places_, &Place::weight, 0);
  for (Index place = 0; place < std::ssize(places_); ++place) {
    archive.text("categories.text", places_[place].text);
    if (!archive.restoring()) continue;
    Archive::require(names_.add(places_[place].text), "categories.text");
  }
  archive.length("contenders.count", contenders_, "contenders.hash");
  archive.each("contenders.hash", contenders_, &Contender::hash, 0);
  archive.each("contenders.weight", contenders_, &Contender::weight, 0);
  Archive::require(std::ranges::is_sorted(contenders_, {}, &Contender::hash), "contenders.hash");
}

}  // namespace lmcts::online

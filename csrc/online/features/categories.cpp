#include "online/features/categories.hpp"

namespace lmcts::online {
namespace {

constexpr Index kFewestContenders = 256, kContendersPerPlace = 4;

// A contender must be ahead by this many standard deviations, so that equals do not trade places.
constexpr double kLead = 3;

}  // namespace

void Categories::add(std::uint64_t hash, Index feature) {
  places_[places_.insert(hash).first] = {hash, feature, contenders_.count(hash)};
  contenders_.remove(hash);
}

void Categories::tally(std::string_view text, Index place, double weight, Index row) {
  if (place < 0) return contend(hash_text(text), weight);
  Place& own = places_[place];
  if (std::exchange(own.last_row, row) == row) return;
  own.weight += weight;
  ++own.rows;
  if (!own.text && std::ssize(text) <= kLongestName) own.text = text;
}

void Categories::contend(std::uint64_t hash, double weight) {
  contenders_.add(hash, weight);
  contenders_.limit(std::max(kFewestContenders, kContendersPerPlace * places_.size()));
}

Index Categories::place_to_take(std::uint64_t hash, double unit) const {
  const double weight = contenders_.count(hash);
  if (places().empty() || spare == kNoFeature || weight <= kLead * kLead * unit) return -1;
  const auto rarest = std::ranges::min_element(places(), {}, &Place::weight);
  const bool ahead = weight - rarest->weight > kLead * std::sqrt(unit * (weight + rarest->weight));
  return ahead ? rarest - places().begin() : -1;
}

void Categories::take_place(Index place, std::uint64_t hash) {
  const Place loser = places_[place];
  places_[place] = {hash, loser.feature, contenders_.count(hash)};
  contenders_.remove(hash);
  contend(loser.key, loser.weight);
  places_.reindex();
}

void Categories::archive(Archive& archive, Index dim) {
  std::vector<Place>& places = places_.all();
  archive.count("categories.spare", spare, dim - 1, kNoFeature);
  archive.length("categories.count", places, "categories.feature");
  archive.each("categories.feature", places, &Place::feature, 0, dim - 1);
  archive.each("categories.weight", places, &Place::weight, 0);
  archive.each("categories.rows", places, &Place::rows, 0);
  for (Place& place : places) {
    archive_if_common(archive, "categories", place.rows >= kSeveralRows, place.text, place.key);
  }
  if (archive.restoring()) Archive::require(places_.reindex(), "categories.text");
  contenders_.archive(archive, "contenders");
}

}  // namespace lmcts::online

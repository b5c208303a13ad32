// Which of a column's categories have features of their own. The commonest hold the places, and the
// rest share one spare feature.
#pragma once

#include "online/archive.hpp"
#include "online/features/merge.hpp"
#include "online/features/names.hpp"

namespace lmcts::online {

class Categories {
 public:
  struct Place {
    std::string text;
    Index feature = 0;
    double weight = 0;  // Of the rows that had it.
  };

  Index spare = kNoFeature;

  bool empty() const { return places_.empty() && spare == kNoFeature; }
  const std::vector<Place>& places() const { return places_; }

  // The category's place, or −1.
  Index find(std::string_view text) const { return names_.find(text); }
  Index feature(Index place) const { return place < 0 ? spare : places_[place].feature; }

  void add(std::string_view text, Index feature);
  void tally(std::string_view text, Index place, double weight);

  // The place that a category without one should take over, or −1. A typical row has the weight
  // `unit`.
  Index place_to_take(std::string_view text, double unit) const;
  void take_place(Index place, std::string_view text);

  void archive(Archive& archive, Index dim);

 private:
  // A category without a place is known by 52 bits of its hash.
  struct Contender {
    Index hash = 0;
    double weight = 0;
  };

  double contender_weight(std::string_view text) const;
  void contend(std::string_view text, double weight);

  std::vector<Place> places_;
  Names names_;
  std::vector<Contender> contenders_;  // In order of their hashes.
};

}  // namespace lmcts::online

// How a schema gives features to new columns and categories, within the room that its model has.
#include "online/features/schema.hpp"

namespace lmcts::online {
namespace {

// A vector is not folded into fewer features than this.
constexpr Index kNarrowestFold = 16;

// Past a column's first few categories, some room is left for the columns that have yet to come.
constexpr Index kFewPlaces = 4, kMostKeptFree = 16;

// So many of one row's tags get a place without having been seen before.
constexpr Index kMostNewTags = 8;

}  // namespace

// The changes that one routed row calls for. Each method returns whether it has one to make.
// Without an `update` that is all it does, which spares an ordinary row the copy of the schema.
class Schema::Growth {
 public:
  Growth(Schema& schema, const Cells& cells, Index most_features, PendingUpdate* update)
      : schema_(schema),
        columns_(schema.columns_),
        cells_(cells),
        most_features_(most_features),
        update_(update) {}

  bool add_for_cells() {
    bool changes = false;
    for (Index i = 0; i < std::ssize(cells_.items); ++i) {
      const Cell& cell = cells_.items[i];
      if (cell.column < 0) continue;
      if (cell.is_category) {
        changes |= schema_.places_[i] < 0 && add_category(cell);
      } else {
        changes |= lacks_numbers(cell) && add_numbers(cell);
      }
    }
    return changes;
  }

  // Flags for missing values, sentinels and restarts.
  bool mend_numbers() {
    bool changes = false;
    for (Index at = 0; at < columns_.size(); ++at) {
      Numbers& numbers = schema_.encodings_[at].numbers;
      if (numbers.empty()) continue;
      const double* values = schema_.values_[at];
      changes |= numbers.needs_restart();
      if (update_ && numbers.needs_restart()) numbers.restart(update_->merges);
      if (!numbers.has_flag() && earns_flag(columns_[at], values) && room() > 0) {
        changes = true;
        if (update_) numbers.add_flag(schema_.dim_++, values);
      }
      if (numbers.is_new_sentinel(values) && room() > 0) {
        changes = true;
        if (update_) numbers.add_sentinel(*values, schema_.dim_++, update_->merges);
      }
    }
    return changes;
  }

 private:
  bool lacks_numbers(const Cell& cell) const {
    return !cell.is_category && cell.column >= 0 && schema_.encodings_[cell.column].numbers.empty();
  }

  // One feature is held back for each column of categories that has no spare yet.
  Index room() const {
    const auto lacks_spare = [](const Encoding& encoding) {
      return !encoding.categories.empty() && encoding.categories.spare == kNoFeature;
    };
    return most_features_ - schema_.dim_ - std::ranges::count_if(schema_.encodings_, lacks_spare);
  }

  // The flag would mark this row's state, which must be the rarer of the two.
  bool earns_flag(const Column& column, bool present) const {
    const Index with = column.number_rows, without = columns_.rows() - with;
    const Index alike = 1 + (present ? with : without), others = present ? without : with;
    return alike <= others && columns_.earns(alike, schema_.dim_ + 1);
  }

  // If the row's new vectors cannot all be whole, they share half of the room.
  Index widest_fitting(Index room) const {
    Index vectors = 0, wanted = 0;
    for (const Cell& cell : cells_.items) {
      if (!lacks_numbers(cell)) continue;
      ++vectors;
      wanted += std::min(cell.numbers.size, kWidestVector) + 1;
    }
    return wanted <= room ? kWidestVector : std::max(kNarrowestFold, room / 2 / vectors);
  }

  bool add_numbers(const Cell& cell) {
    const Index length = cell.numbers.size, left = room();
    if (length > 1 && widest_ == 0) widest_ = widest_fitting(left);
    const Index width = length > 1 ? std::min(length, widest_) : 1;
    if (width > left) columns_.warn("no room", cells_[cell.name]);
    if (width > left || !update_) return width <= left;
    // A model with a prior about zero is not shifted for the rows in which the column only waited.
    const Index waited =
        schema_.treatment_ == Treatment::kWinsorised ? 0 : columns_[cell.column].number_rows;
    schema_.encodings_[cell.column].numbers =
        Numbers(cells_.numbers(cell), length, schema_.dim_, width, columns_.rows() > waited,
                schema_.treatment_, update_->previews[{cell.hash, length}]);
    schema_.dim_ += width;
    return true;
  }

  bool add_category(const Cell& cell) {
    Categories& categories = schema_.encodings_[cell.column].categories;
    const std::uint64_t hash = hash_text(cells_[cell.text]);
    if (categories.find(hash) >= 0) return false;
    if (std::exchange(tagged_column_, cell.column) != cell.column) new_tags_ = 0;
    const bool unseen = cell.kind != Cell::kWord && !categories.is_contender(hash);
    if (unseen && ++new_tags_ > kMostNewTags && !columns_.admits_all) return false;
    const Index placed = std::ssize(categories.places());
    const bool earned = columns_.earns(columns_[cell.column].rows + 1, schema_.dim_ + 1);
    const bool bounded = cell.kind == Cell::kClock || cell.kind == Cell::kWord;
    const Index kept_free =
        placed < kFewPlaces ? categories.empty() : std::min(kMostKeptFree, most_features_ / 16);
    if (earned && (placed < schema_.max_categories_ || bounded) && room() > kept_free) {
      if (update_) categories.add(hash, schema_.dim_++);
      return true;
    }
    if (categories.spare == kNoFeature) {
      if (earned && placed == 0) columns_.warn("no room", cells_[cell.name]);
      if (!earned || schema_.dim_ >= most_features_) return false;
      if (update_) categories.spare = schema_.dim_++;
      return true;
    }
    const double typical_weight =
        std::min(1.0, schema_.weight_ / std::max<Index>(1, columns_.rows()));
    const Index place = categories.place_to_take(hash, typical_weight);
    if (place < 0 || !update_) return place >= 0;
    // The loser's rows join the spare feature, where its later rows will go.
    update_->merges.push_back({categories.feature(place), categories.spare});
    categories.take_place(place, hash);
    return true;
  }

  Schema& schema_;
  const Columns& columns_;
  const Cells& cells_;
  const Index most_features_;
  PendingUpdate* const update_;
  Index widest_ = 0, tagged_column_ = -1, new_tags_ = 0;
};

bool Schema::needs_growth(const Cells& cells, Index most_features) {
  Growth trial(*this, cells, most_features, nullptr);
  return columns_.would_admit(cells) || trial.add_for_cells() || trial.mend_numbers();
}

// Leaves the cells sorted and routed.
void Schema::grow(PendingUpdate& update, Index most_features) {
  Cells& cells = update.cells;
  columns_.admit(cells);
  encodings_.resize(columns_.size());
  // Vectors come last, because they can be folded into whatever room is left.
  std::ranges::sort(cells.items, {}, [&](const Cell& cell) {
    const int turn = cell.is_category ? 1 : cell.numbers.size > 1 ? 2 : 0;
    return std::tuple(turn, cells[cell.name], cells[cell.text]);
  });
  Growth growth(*this, cells, most_features, &update);
  route(cells);
  growth.add_for_cells();
  route(cells);
  growth.mend_numbers();
}

}  // namespace lmcts::online

// From cells to terms.
#include "online/features/hashed.hpp"

namespace lmcts::online {
namespace {

enum Part : Index {
  kPresent = -1,
  kFarBelow = -2,
  kFarAbove = -3,
  kMiddleBand = -100,
  kFirstOfDigest = 1 << 20
};

// A column is often missing once it is in less than this share of the rows.
constexpr double kNearlyAlways = 0.98;

// More categories than this seldom come in the same combination twice.
constexpr Index kMostCombined = 4;

// Where a side has few numbers, each also falls into a band, which learns what a line cannot.
constexpr Index kMostBanded = 12, kMostGroupsWithBands = 48;
constexpr double kBandWidth = 0.8, kOutermostBand = 2;

std::uint64_t key_of(std::uint64_t column, std::uint64_t part) {
  return mix(column + 0x9E3779B97F4A7C15u * part) >> 11;
}

// The size of a whole number in such a column means nothing.
bool names_identifiers(std::string_view name) {
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  return name == "id" || name == "ID" || ends("_id") || ends(".id") || ends("_ID") || ends("Id");
}

void sort_terms(std::vector<Term>& terms) {
  const auto order = [](const Term& term) { return std::tuple(term.role, term.key, term.group); };
  std::ranges::sort(terms, {}, order);
}

}  // namespace

HashedSchema::Column* HashedSchema::find(std::string_view name, std::uint64_t hash,
                                         Changes* changes) {
  if (const auto found = places_.find(hash); found != places_.end())
    return &columns_[found->second];
  if (!changes || std::ssize(columns_) == kMostColumns) return nullptr;
  places_[hash] = std::ssize(columns_);
  Column& column = columns_.emplace_back(Column{std::string(name), next_group()});
  column.hash = hash;
  column.coded = declared_.is_categorical(name) || names_identifiers(name);
  if (declared_.is_text(name)) column.digest_group = next_group();
  return &column;
}

HashedSchema::Column& HashedSchema::changed(Column& column, Changes& changes) {
  changes.before.emplace_back(&column - columns_.data(), column);
  if (column.has_categories || column.length > 0) changes.mixed.push_back(column.name);
  return column;
}

void HashedSchema::take_back(Changes& changes) {
  for (; !changes.before.empty(); changes.before.pop_back()) {
    columns_[changes.before.back().first] = std::move(changes.before.back().second);
  }
  for (; std::ssize(columns_) > changes.columns; columns_.pop_back()) {
    places_.erase(columns_.back().hash);
  }
  groups_ = changes.groups;
  numbers_ = changes.numbers;
}

bool HashedSchema::is_numeric(const Cell& cell, std::string_view name, const Column* column,
                              bool learning) const {
  if (cell.numbers.size == 0) return false;
  if (column ? column->coded : declared_.is_categorical(name) || names_identifiers(name)) {
    return false;
  }
  if (column && column->length > 0) return true;
  const bool only_categories = column && column->has_categories;
  return cell.kind != Cell::kCode && (learning || !only_categories);
}

void HashedSchema::read(Cells& cells, Side& side, Changes* changes) {
  side.terms.clear();
  side.numbers.clear();
  members_.clear();
  // So that the order of a dict's keys does not decide which columns get a group.
  if (changes)
    std::ranges::stable_sort(cells.items, {}, [&](const Cell& c) { return cells[c.name]; });
  for (const Cell& cell : cells.items) {
    const std::string_view name = cells[cell.name];
    const std::uint64_t hash = hash_text(name);
    Column* column = find(name, hash, changes);
    if (is_numeric(cell, name, column, changes)) {
      read_numbers(cells, cell, column, side, changes);
      continue;
    }
    if (changes && column && !column->has_categories) {
      changed(*column, *changes).has_categories = true;
      column->coded |= cell.kind == Cell::kCode && column->length == 0;
    }
    const auto add = [&](Cell::Span text) {
      const bool word = cell.kind == Cell::kWord;
      const Term term{key_of(word ? 0 : hash, hash_text(cells[text])), 1,
                      std::uint8_t(column ? column->group : kSharedGroup),
                      word ? Term::kWord : Term::kNarrow};
      members_.push_back({hash, term, column ? column->digest_group : kSharedGroup});
    };
    if (cell.numbers.size == 0 || cell.text.size > 0) {
      add(cell.text);
      continue;
    }
    for (Index k = 0; k < cell.numbers.size; ++k) add(cells.keep_as_text(cells.numbers(cell)[k]));
  }
  finish_sets(side);
  if (combines_) combine(side, changes);
}

void HashedSchema::combine(Side& side, Changes* changes) {
  Index count = 0;
  std::uint64_t keys = 0;
  for (const Term& term : side.terms) {
    if (term.role != Term::kNarrow || term.x != 1) continue;
    ++count;
    keys += term.key;
  }
  if (count < 2 || count > kMostCombined) return;
  const Column* column = find(kCombined, hash_text(kCombined), changes);
  if (!column) return;
  side.terms.push_back({key_of(column->hash, keys), 1, std::uint8_t(column->group), Term::kNarrow});
}

void HashedSchema::read_numbers(const Cells& cells, const Cell& cell, Column* column, Side& side,
                                Changes* changes) {
  const double* values = cells.numbers(cell);
  const Index length = cell.numbers.size, width = std::min(length, kWidestVector);
  const auto fault = [&](const char* kind, double found, double limit) {
    return Fault{kind, std::string(cells[cell.name]), found, limit};
  };
  for (const double value : std::span(values, length)) {
    if (!(std::fabs(value) <= kHighestMagnitude)) throw fault("number", value, kHighestMagnitude);
  }
  const bool has_room =
      (column || std::ssize(columns_) < kMostColumns) && numbers_ + width <= kMostScores;
  if (column && column->length == 0 && changes && has_room) {
    changed(*column, *changes).length = length;
    column->scores.resize(width);
    numbers_ += width;
    const bool banded = length == 1 && groups_ < kMostGroupsWithBands &&
                        std::ranges::count(cells.items, Cell::kNumber, &Cell::kind) <= kMostBanded;
    if (length > 1 || banded) column->digest_group = next_group();
  }
  if (!column || column->length == 0) {
    const std::uint64_t hash = hash_text(cells[cell.name]);
    // A request for a column that has not been learned from counts toward the limits, as its
    // update will, but its numbers add nothing.
    const double scale = has_room ? 0 : 1 / std::sqrt(width);
    const Term::Role role = length > kLongestShortVector ? Term::kElement : Term::kNarrow;
    for (Index k = 0; k < width; ++k) {
      const double x = scale * StandardScore::compressed(folded(values, length, width, k));
      side.terms.push_back({key_of(hash, k), float(x), kSharedGroup, role});
    }
    return;
  }
  if (length != column->length) throw fault("length", length, column->length);
  const Index place = column - columns_.data();
  std::size_t& at = column->read_at;
  const bool repeated = at < side.numbers.size() && side.numbers[at].column == place;
  if (!repeated) at = side.numbers.size();
  for (Index k = 0; k < width; ++k) {
    const double value = folded(values, length, width, k);
    if (!repeated) side.numbers.push_back({place, value});
    if (repeated && side.numbers[at + k].value != value) throw fault("twice", 0, 0);
  }
}

// Each column's distinct tags or words share a length of 1. Where only some words can be kept,
// those with the lowest hashes are, so that two texts keep the same ones.
void HashedSchema::finish_sets(Side& side) {
  const auto order = [](const Member& m) { return std::tuple(m.column, m.term.role, m.term.key); };
  std::ranges::sort(members_, {}, order);
  const auto same = [&](const Member& a, const Member& b) { return order(a) == order(b); };
  members_.erase(std::unique(members_.begin(), members_.end(), same), members_.end());
  for (auto first = members_.begin(), last = first; first != members_.end(); first = last) {
    last = std::find_if(first, members_.end(), [&](const Member& member) {
      return member.column != first->column || member.term.role != first->term.role;
    });
    const bool words = first->term.role == Term::kWord;
    const Index count = words ? std::min<Index>(last - first, kMostWordsKept) : last - first;
    const Index digest = words ? std::min(count, kTextDigest) : 0;
    for (Index k = 0; k < count; ++k) {
      Term term = first[k].term;
      term.x = 1 / std::sqrt(float(count));
      side.terms.push_back(term);
      if (k >= digest) continue;
      side.terms.push_back({term.key, 1 / std::sqrt(float(digest)),
                            std::uint8_t(first->digest_group), Term::kDigest});
    }
  }
}

std::array<Index, 4> HashedSchema::sizes(const Side& side) const {
  std::array<Index, 4> sizes{};
  for (const Term& term : side.terms) {
    if (!term.scored) ++sizes[term.role % sizes.size()];
  }
  for (const Side::Number& number : side.numbers) {
    ++sizes[columns_[number.column].length > kLongestShortVector ? Term::kElement : Term::kNarrow];
  }
  // No digest is more than half as long as its vector.
  sizes[Term::kDigest] += std::min(sizes[Term::kElement] / 2, 4 * kVectorDigest);
  return sizes;
}

void HashedSchema::observe(const Side& side) {
  ++rows_;
  for (auto number = side.numbers.begin(); number != side.numbers.end();) {
    Column& column = columns_[number->column];
    for (StandardScore& score : column.scores) version_ += score.observe(number++->value);
    if (++column.rows >= kNearlyAlways * rows_ || column.often_missing) continue;
    column.often_missing = true;
    ++version_;
  }
}

void HashedSchema::score(Side& side) const {
  std::erase_if(side.terms, [](const Term& term) { return term.scored || term.x == 0; });
  for (std::size_t at = 0; at < side.numbers.size();) {
    const Column& column = columns_[side.numbers[at].column];
    const auto add = [&](Index part, double x) {
      side.terms.push_back({key_of(column.hash, part), float(x), std::uint8_t(column.group),
                            Term::kNarrow, true, part == 0});
    };
    if (column.often_missing) add(kPresent, 1);
    if (column.length > 1) {
      score_vector(column, &side.numbers[at], side);
    } else if (const double z = column.scores[0].spreads_out(side.numbers[at].value);
               std::fabs(z) > StandardScore::kFar) {
      add(z < 0 ? kFarBelow : kFarAbove, 1);
    } else {
      if (z != 0) add(0, StandardScore::compressed(z));
      if (column.digest_group != kSharedGroup && column.scores[0].varies()) {
        const double band = std::clamp(std::round(z / kBandWidth), -kOutermostBand, kOutermostBand);
        add(kMiddleBand + Index(band), 1);
        side.terms.back().group = column.digest_group;
      }
    }
    at += column.scores.size();
  }
  sort_terms(side.terms);
}

void HashedSchema::score_vector(const Column& column, const Side::Number* numbers,
                                Side& side) const {
  const Index width = std::ssize(column.scores);
  const bool is_long = column.length > kLongestShortVector;
  const double share = 1 / std::sqrt(width);
  double scores[kWidestVector];
  for (Index k = 0; k < width; ++k) {
    const StandardScore& score = column.scores[k];
    const double z = score.varies() ? score.spreads_out(numbers[k].value) : 0;
    scores[k] = share * StandardScore::compressed(z);
    if (z == 0) continue;
    const std::uint64_t key = is_long ? column.length << 20 | k : key_of(column.hash, k);
    side.terms.push_back({key, float(scores[k]), std::uint8_t(column.group),
                          is_long ? Term::kElement : Term::kNarrow, true, !is_long});
    if (is_long || column.digest_group == kSharedGroup) continue;
    side.terms.push_back({std::uint64_t(column.length << 20 | k), float(scores[k]),
                          std::uint8_t(column.digest_group), Term::kMatched, true});
  }
  for (Index k = 0; is_long && k < kVectorDigest; ++k) {
    const float x = folded(scores, width, kVectorDigest, k);
    if (x == 0) continue;
    side.terms.push_back({key_of(column.hash, kFirstOfDigest + k), x,
                          std::uint8_t(column.digest_group), Term::kDigest, true});
  }
}

bool HashedSchema::can_score(const Side& side) const {
  for (std::size_t at = 0, width; at < side.numbers.size(); at += width) {
    if (side.numbers[at].column >= std::ssize(columns_)) return false;
    width = columns_[side.numbers[at].column].scores.size();
    if (width == 0 || at + width > side.numbers.size()) return false;
  }
  return true;
}

void HashedSchema::archive(Archive& archive) {
  declared_.archive(archive);
  archive.count("schema.groups", groups_, kSharedGroup, 1);
  archive.count("schema.rows", rows_);
  archive.count("schema.version", version_);
  archive.length("columns.count", columns_, "columns.coded");
  Archive::require(std::ssize(columns_) <= kMostColumns, "columns.count");
  for (Column& column : columns_) {
    archive.text("columns.name", column.name);
    archive.count("columns.group", column.group, kSharedGroup, 1);
    archive.count("columns.digest_group", column.digest_group, kSharedGroup, 1);
    archive.count("columns.has_categories", column.has_categories, 1);
    archive.count("columns.coded", column.coded, 1);
    archive.count("columns.length", column.length, kLongestVector);
    archive.count("columns.rows", column.rows);
    archive.count("columns.often_missing", column.often_missing, 1);
    column.scores.resize(std::min(column.length, kWidestVector));
    for (StandardScore& score : column.scores) score.archive(archive);
    if (!archive.restoring()) continue;
    numbers_ += std::ssize(column.scores);
    column.hash = hash_text(column.name);
    Archive::require(places_.emplace(column.hash, places_.size()).second, "columns.name");
  }
}

void HashedSchema::archive_sides(Archive& archive, std::span<Side* const> sides) const {
  std::vector<Term> terms;
  std::vector<Side::Number> numbers;
  struct Sizes {
    Index terms, numbers;
  };
  std::vector<Sizes> sizes;
  for (const Side* side : sides) {
    terms.insert(terms.end(), side->terms.begin(), side->terms.end());
    numbers.insert(numbers.end(), side->numbers.begin(), side->numbers.end());
    sizes.push_back({std::ssize(side->terms), std::ssize(side->numbers)});
  }
  archive.each("sides.terms", sizes, &Sizes::terms, 0);
  archive.each("sides.numbers", sizes, &Sizes::numbers, 0);
  archive.length("terms.count", terms, "terms.key");
  archive.each("terms.key", terms, &Term::key);
  archive.each("terms.x", terms, &Term::x);
  std::vector<float> kinds;
  for (const Term& term : terms) {
    kinds.push_back(32 * term.group + 4 * term.role + 2 * term.linear + term.scored);
  }
  archive.values("terms.kind", kinds.data(), std::ssize(kinds));
  archive.length("values.count", numbers, "values.value");
  archive.each("values.column", numbers, &Side::Number::column, 0, std::ssize(columns_) - 1);
  archive.each("values.value", numbers, &Side::Number::value);
  if (!archive.restoring()) return;

  for (std::size_t k = 0; k < terms.size(); ++k) {
    Archive::require(0 <= kinds[k] && kinds[k] < 32 * kGroups, "terms.kind");
    const int kind = kinds[k];
    terms[k] = {terms[k].key,  terms[k].x,       std::uint8_t(kind / 32), Term::Role(kind / 4 % 8),
                kind % 2 == 1, kind / 2 % 2 == 1};
    Archive::require(terms[k].role <= Term::kMatched, "terms.kind");
  }
  auto term = terms.begin();
  auto number = numbers.begin();
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const bool fits =
        sizes[i].terms <= terms.end() - term && sizes[i].numbers <= numbers.end() - number;
    Archive::require(fits, "sides.terms");
    Side& side = *sides[i] = {{term, term + sizes[i].terms}, {number, number + sizes[i].numbers}};
    term += sizes[i].terms;
    number += sizes[i].numbers;
    Archive::require(std::ranges::is_sorted(side.terms, {}, &Term::role), "terms.kind");
    Archive::require(can_score(side), "values.column");
  }
}

}  // namespace lmcts::online

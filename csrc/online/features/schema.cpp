#include "online/features/schema.hpp"

#include <bitset>

namespace lmcts::online {
namespace {

// Leaves one cell for each bucket that a column's words fall in.
void hash_words(Cells& cells) {
  std::map<std::string, std::bitset<Schema::kWordBuckets>, std::less<>> filled;
  Index kept = 0;
  for (Cell cell : cells.items) {
    if (cell.kind == Cell::kWord) {
      const Index bucket = hash_text(cells[cell.text]) % Schema::kWordBuckets;
      auto buckets = filled.find(cells[cell.name]);
      if (buckets == filled.end()) buckets = filled.emplace(cells[cell.name], 0).first;
      if (buckets->second[bucket]) continue;
      buckets->second[bucket] = true;
      cell.text = cells.keep(std::to_string(bucket));
    }
    cells.items[kept++] = cell;
  }
  cells.items.resize(kept);
}

// What can be said against a plain array before any of it is learned.
void check_array(Index width, const Declared& declared, Index most_features) {
  if (width > most_features) throw Fault{"features", "", double(width), double(most_features)};
  for (const std::string& name : declared.categorical()) {
    Index position = -1;
    if (name[0] == kIntegerName) std::from_chars(&name[1], name.data() + name.size(), position);
    if (position < 0 || position >= width) throw Fault{"position", name, 0, double(width)};
  }
}

}  // namespace

// An array has no names to go by, so another width than the settled one is a mistake.
void Schema::require_shape(const Source& source) const {
  const Index width = source.array_width();
  if (rows_of_shape_ < kSeveralRows || width == array_width_ || source.rows() == 0) return;
  const char* kind = width < 0 ? "not an array" : array_width_ < 0 ? "an array" : "array width";
  throw Fault{kind, "", double(width), double(array_width_)};
}

void Schema::read(Source& source, Index row, Cells& cells, bool learning) {
  cells.clear();
  source.read(row, cells);
  if (cells.has_words) hash_words(cells);
  columns_.interpret(cells, learning);
  route(cells);
}

void Schema::route(const Cells& cells) {
  ++routed_;
  places_.assign(cells.items.size(), -1);
  values_.assign(encodings_.size(), nullptr);
  for (Index i = 0; i < std::ssize(cells.items); ++i) {
    const Cell& cell = cells.items[i];
    if (cell.column < 0) continue;
    const Encoding& encoding = encodings_[cell.column];
    if (cell.is_category) {
      places_[i] = encoding.categories.find(hash_text(cells[cell.text]));
    } else if (cell.numbers.size == encoding.numbers.length()) {
      values_[cell.column] = cells.numbers(cell);
    }
  }
}

void Schema::write(const Cells& cells, bool learning, double* row) const {
  for (Index at = 0; at < std::ssize(encodings_); ++at) {
    if (!encodings_[at].numbers.empty()) encodings_[at].numbers.encode(values_[at], learning, row);
  }
  for (Index i = 0; i < std::ssize(cells.items); ++i) {
    const Cell& cell = cells.items[i];
    if (!cell.is_category || cell.column < 0) continue;
    const Index feature = encodings_[cell.column].categories.feature(places_[i]);
    if (feature != kNoFeature) row[feature] = 1;
  }
}

void Schema::tally(const PendingUpdate& update) {
  const Cells& cells = update.cells;
  weight_ += update.weight;
  if (std::exchange(array_width_, update.array_width) != array_width_) rows_of_shape_ = 0;
  rows_of_shape_ += !cells.items.empty();
  for (Index at = 0; at < std::ssize(encodings_); ++at) {
    if (values_[at]) encodings_[at].numbers.tally(values_[at], update.weight);
  }
  for (Index i = 0; i < std::ssize(cells.items); ++i) {
    const Cell& cell = cells.items[i];
    if (!cell.is_category || cell.column < 0) continue;
    encodings_[cell.column].categories.tally(cells[cell.text], places_[i], update.weight,
                                             columns_.rows());
  }
  columns_.tally(cells);
}

void Schema::encode(Source& source, double* rows, bool learning) {
  require_shape(source);
  Cells cells = std::move(spare_cells_);
  for (Index row = 0; row < source.rows(); ++row) {
    read(source, row, cells, learning);
    write(cells, learning, rows + row * dim_);
  }
  spare_cells_ = std::move(cells);
}

Schema::Previews Schema::preview(Source& source, const double* weights, Cells& cells) {
  Previews previews;
  const Index stride = std::max<Index>(1, source.rows() / Quantiser::kCalibrationRows);
  for (Index row = 0; row < source.rows(); row += stride) {
    if (weights && weights[row] == 0) continue;
    read(source, row, cells, true);
    for (const Cell& cell : cells.items) {
      const bool known = cell.column >= 0 && values_[cell.column];
      if (cell.is_category || known || cell.numbers.size > kWidestVector) continue;
      std::vector<double>& values = previews[{cell.hash, cell.numbers.size}];
      values.insert(values.end(), cells.numbers(cell), cells.numbers(cell) + cell.numbers.size);
    }
  }
  return previews;
}

Schema::PendingUpdate Schema::prepare(Source& source, const double* weights, Index most_features) {
  PendingUpdate update;
  update.rows = source.rows();
  update.array_width = source.array_width();
  require_shape(source);
  if (update.rows > 0 && update.array_width >= 0 && update.array_width != array_width_) {
    check_array(update.array_width, columns_.declared(), most_features);
  }
  Cells& cells = update.cells = std::move(spare_cells_);
  if (update.rows >= Quantiser::kFewestValues) update.previews = preview(source, weights, cells);
  Schema* next = this;
  for (Index row = 0; row < update.rows; ++row) {
    next->read(source, row, cells, true);
    update.routed = routed_;
    update.weight = weights ? weights[row] : 1;
    if (update.weight == 0) continue;
    const bool grows = next->needs_growth(cells, most_features);
    if (!grows && update.rows == 1) break;
    if (!update.grown) next = (update.grown = std::make_unique<Schema>(*this)).get();
    if (grows) next->grow(update, most_features);
    next->tally(update);
  }
  return update;
}

void Schema::encode(PendingUpdate& update, Source& source, double* rows) {
  if (update.rows > 1 && update.grown) return update.grown->encode(source, rows, true);
  if (update.rows == 1) (update.grown ? *update.grown : *this).write(update.cells, true, rows);
}

void Schema::commit(PendingUpdate update) {
  if (update.grown) {
    *this = std::move(*update.grown);
  } else if (update.rows == 1 && update.weight > 0) {
    // A signal's handler may have made a request in between.
    if (update.routed != routed_) route(update.cells);
    tally(update);
  }
  observations_ += update.rows;
  spare_cells_ = std::move(update.cells);
}

void Schema::archive(Archive& archive) {
  columns_.archive(archive);
  int treatment = int(treatment_);
  archive.count("treatment", treatment, int(Treatment::kWinsorised));
  treatment_ = Treatment(treatment);
  columns_.admits_all = treatment_ == Treatment::kExact;
  archive.count("max_categories", max_categories_, Archive::kHighestCount, 1);
  archive.count("dim", dim_, 1 << 20);
  archive.count("array_width", array_width_, kMostNumbers, -1);
  archive.count("rows_of_shape", rows_of_shape_);
  archive.count("observations", observations_);
  archive.number("weight", weight_, 0);
  encodings_.resize(columns_.size());
  for (Encoding& encoding : encodings_) {
    encoding.numbers.archive(archive, dim_, treatment_);
    encoding.categories.archive(archive, dim_);
  }
}

}  // namespace lmcts::online

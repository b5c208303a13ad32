// From raw contexts to dense rows of numbers.
//
// Features are appended as columns and categories earn them, and each new one is zero for every
// earlier row, so a model can grow without relearning. They are numbered by the row that first
// needs them and then by name, so neither the order of the keys nor the cut into batches matters.
#pragma once

#include <memory>

#include "online/features/categories.hpp"
#include "online/features/columns.hpp"
#include "online/features/numbers.hpp"

namespace lmcts::online {

class Schema {
 public:
  // A free text's words are hashed to so many categories.
  static constexpr Index kWordBuckets = 256;

  // The features of one column.
  struct Encoding {
    Numbers numbers;
    Categories categories;
  };

  Schema() = default;
  // With exact numbers, every column is also admitted at once: the rows are taken as they are.
  Schema(Declared declared, Index max_categories, Treatment treatment)
      : columns_(std::move(declared)), max_categories_(max_categories), treatment_(treatment) {
    columns_.admits_all = treatment == Treatment::kExact;
  }

  const Columns& columns() const { return columns_; }
  const std::vector<Encoding>& encodings() const { return encodings_; }
  Index dim() const { return dim_; }
  Index observations() const { return observations_; }
  // Of the plain arrays that it learned from, or −1.
  Index array_width() const { return array_width_; }

  // Writes (rows, dim) features over zeros. What has not been learned from adds nothing.
  void encode(Source& source, double* rows, bool learning = false);

  // By a column's hash and length: its numbers in some rows of a batch, if it has no features yet.
  using Previews = std::map<std::pair<std::uint64_t, Index>, std::vector<double>>;

  // Learning takes two steps, so that a model can learn in between, and fail.
  struct PendingUpdate {
    Index rows = 0;
    // The schema as it will be, or null if the one row in `cells` changes only the tallies.
    std::unique_ptr<Schema> grown;
    Cells cells = {};
    double weight = 1;
    Index array_width = -1;
    Index routed = 0;
    Previews previews;

    std::vector<Merge> merges;  // For the model to apply before it learns the rows.
  };
  // `weights` may be null. The schema grows to `most_features` at most.
  PendingUpdate prepare(Source& source, const double* weights, Index most_features);
  Index dim(const PendingUpdate& update) const { return update.grown ? update.grown->dim_ : dim_; }
  void encode(PendingUpdate& update, Source& source, double* rows);
  void commit(PendingUpdate update);

  void archive(Archive& archive);

 private:
  Previews preview(Source& source, const double* weights, Cells& cells);
  void require_shape(const Source& source) const;
  void read(Source& source, Index row, Cells& cells, bool learning);
  void route(const Cells& cells);
  void write(const Cells& cells, bool learning, double* row) const;
  void tally(const PendingUpdate& update);

  // growth.cpp
  class Growth;
  bool needs_growth(const Cells& cells, Index most_features);
  void grow(PendingUpdate& update, Index most_features);

  Columns columns_;
  Index max_categories_ = 1;
  Treatment treatment_ = Treatment::kExact;

  std::vector<Encoding> encodings_;  // By column.
  Index dim_ = 0, observations_ = 0;
  double weight_ = 0;
  // The latest rows, and how many, that were all arrays of this width or else all named columns.
  Index array_width_ = -1, rows_of_shape_ = 0;

  // Working space: each category's place, and each column's numbers in the row, if it has any.
  Cells spare_cells_;  // Lent out for a call, so that their memory is used again.
  Index routed_ = 0;   // How many rows have been.
  std::vector<Index> places_;
  std::vector<const double*> values_;
};

}  // namespace lmcts::online

// The most recent distinct rows, held both by row and by feature.
//
// Rows lie in a ring and leave oldest first, so each feature's column is a queue, and a step reads
// it as one contiguous list.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "online/sparse/features.hpp"
#include "online/sparse/fifo.hpp"

namespace lmcts::sparse {

// A non-zero. In a row `at` is the feature's slot, and in a column it is the row's place.
struct Link {
  std::uint32_t at;
  float value;
  bool operator==(const Link&) const = default;
};

struct Row {
  double predictor;  // At the mode.
  double mean;       // The family's mean at `predictor`.
  double deviation;  // The chain's predictor is predictor + σ·deviation.
  double weight, reward;
};

struct alignas(64) Column {
  Fifo<Link> links;
  std::uint32_t slot;
  // The row visits that updates and draws have granted since they last stepped this feature.
  std::uint32_t update_credit = 0, draw_credit = 0;
  // The last step's noise ε, and its size, which is one over the curvature.
  float noise = 0;
  double step_size = 0;
};

class Buffer {
 public:
  static constexpr std::size_t kLinksPerRow = 32;

  explicit Buffer(std::uint32_t max_rows) : max_rows_(max_rows) {}

  std::uint32_t size() const { return size_; }

  // Whether a row with so many links fits. An empty buffer takes any row.
  bool has_room(std::size_t links) const {
    return size_ == 0 || (size_ < max_rows_ && links_.size() + links <= kLinksPerRow * max_rows_);
  }

  // The place of the row that has `age` older ones.
  std::uint32_t place(std::uint32_t age) const { return (oldest_ + age) % max_rows_; }
  Row& row(std::uint32_t place) { return rows_[place]; }
  const Row& row(std::uint32_t place) const { return rows_[place]; }
  std::span<const Link> links(std::uint32_t place) const {
    return links_.items().subspan(extents_[place].first - links_gone_, extents_[place].count);
  }

  LMCTS_INLINE void prefetch_row(std::uint32_t place) const {
    __builtin_prefetch(&rows_[place].predictor);
    __builtin_prefetch(&rows_[place].reward);
  }

  // Two hints, to give in this order some time before a step.
  LMCTS_INLINE static void prefetch_links(const Column& column) {
    __builtin_prefetch(column.links.items().data());
  }
  LMCTS_INLINE void prefetch_rows(const Column& column) const {
    const auto links = column.links.items();
    for (const Link link : {links.front(), links[links.size() / 2], links.back()}) {
      prefetch_row(link.at);
    }
  }

  std::vector<Column>& columns() { return columns_; }
  const std::vector<Column>& columns() const { return columns_; }

  // The place of a stored row with these very links, or kNone. Only the newest row of each bucket
  // is remembered, so now and then a twin is missed, which costs room and no accuracy.
  std::uint32_t twin(std::span<const Link> wanted) const {
    const std::uint32_t place = newest_[bucket(wanted)];
    return place != kNone && std::ranges::equal(links(place), wanted) ? place : kNone;
  }

  void open_column(std::uint32_t slot, Features& features) {
    columns_.emplace_back().slot = slot;
    features[slot].column = static_cast<std::uint32_t>(columns_.size() - 1);
  }

  void push(const Row& row, std::span<const Link> row_links, Features& features) {
    const std::uint32_t at = place(size_++);
    if (at == rows_.size()) {
      rows_.emplace_back();
      extents_.emplace_back();
    }
    rows_[at] = row;
    extents_[at] = {links_gone_ + links_.size(), row_links.size()};
    newest_[bucket(row_links)] = at;
    for (const Link link : row_links) {
      if (features[link.at].column == kNone) open_column(link.at, features);
      columns_[features[link.at].column].links.push({at, link.value});
      links_.push(link);
    }
  }

  // Drops the oldest row, and the columns that this empties.
  void pop(Features& features) {
    const auto row_links = links(oldest_);
    if (auto& newest = newest_[bucket(row_links)]; newest == oldest_) newest = kNone;
    for (const Link link : row_links) {
      const std::uint32_t column = features[link.at].column;
      columns_[column].links.pop(1);
      if (columns_[column].links.size() > 0) continue;
      std::swap(columns_[column], columns_.back());
      features[columns_[column].slot].column = column;
      features[link.at].column = kNone;
      columns_.pop_back();
    }
    links_gone_ += row_links.size();
    links_.pop(row_links.size());
    oldest_ = place(1);
    --size_;
  }

 private:
  static constexpr int kBucketBits = 16;

  struct Extent {
    std::size_t first, count;  // `first` counts every link ever stored.
  };

  static std::size_t bucket(std::span<const Link> row_links) {
    std::uint64_t hash = 0;
    for (const Link link : row_links) {
      const std::uint64_t bits = std::bit_cast<std::uint32_t>(link.value);
      hash = scramble(std::rotl(hash, 29) ^ (bits << 32 | link.at));
    }
    return hash >> (64 - kBucketBits);
  }

  std::uint32_t max_rows_, oldest_ = 0, size_ = 0;
  std::vector<Row> rows_;
  std::vector<Extent> extents_;
  Fifo<Link> links_;
  std::size_t links_gone_ = 0;
  std::vector<Column> columns_;
  std::vector<std::uint32_t> newest_ = std::vector<std::uint32_t>(1 << kBucketBits, kNone);
};

}  // namespace lmcts::sparse

#include "online/sparse/chain.hpp"

namespace lmcts::online::sparse {
namespace {

// In visits to rows: what starting a step costs; what a new row grants each of its columns; what a
// draw shares among the columns on offer; and what it grants the sweep over all columns.
constexpr Index kStepCost = 4, kVisitsPerEntry = 8, kOfferVisits = 512, kSweepVisitsPerDraw = 128;

// A feature that waits more draws than this for a step would make them all alike. So each draw
// keeps only kKeptNoise of its last step's noise, and makes up the variance with fresh noise.
constexpr Index kLongWait = 32;
constexpr double kKeptNoise = 0.5;

// How many rows ahead of a visit its memory is asked for.
constexpr std::size_t kLookAhead = 16;

}  // namespace

void Chain::link(const Store& store, Store::Number number) {
  for (const Entry& entry : store[number].entries) {
    if (column_of_[entry.index] == kNoColumn) {
      column_of_[entry.index] = columns_.size();
      columns_.emplace_back().weight = entry.index;
    }
    std::vector<Link>& links = columns_[column_of_[entry.index]].links;
    const std::size_t stored = store.weights[entry.index].rows;
    if (links.size() >= 2 * stored) links = {links.end() - stored, links.end()};
    links.push_back({number, entry.x});
  }
}

void Chain::follow(Store& store) {
  column_of_.resize(store.weights.size(), kNoColumn);
  if (followed_ != store.end() && !store.holds(followed_)) followed_ = store.begin();
  for (; followed_ != store.end(); ++followed_) {
    link(store, followed_);
    Row& row = store[followed_];
    row.deviation = 0;
    for (const Entry& entry : row.entries) {
      Column& column = columns_[column_of_[entry.index]];
      row.deviation += double{column.deviation} * entry.x;
      column.credit = std::min(column.credit + kVisitsPerEntry, kMostCredit);
    }
  }
  if (std::ssize(columns_) > store.weights_in_use() * 5 / 4) close_empty_columns(store);
}

void Chain::close_empty_columns(const Store& store) {
  for (const Column& column : columns_) column_of_[column.weight] = kNoColumn;
  std::erase_if(columns_, [&](const Column& c) { return store.weights[c.weight].rows == 0; });
  for (std::size_t k = 0; k < columns_.size(); ++k) column_of_[columns_[k].weight] = k;
}

// The sweep's next columns, each once at most, and then those on offer that can pay.
void Chain::mark_due(const Store& store, std::span<const std::uint32_t> indices, Index share) {
  due_.clear();
  grant(kSweepVisitsPerDraw);
  Index left = std::ssize(columns_);
  for (; left > 0; --left, ++sweep_next_) {
    if (sweep_next_ >= std::ssize(columns_)) sweep_next_ = 0;
    const Index rows = store.weights[columns_[sweep_next_].weight].rows;
    if (rows + kStepCost > sweep_credit_) break;
    sweep_credit_ -= rows + kStepCost;
    if (rows > 0) due_.push_back(&columns_[sweep_next_]);
  }
  if (left == 0) sweep_credit_ = 0;

  // Which columns are due is too erratic for a branch.
  std::size_t count = due_.size();
  due_.resize(count + indices.size());
  for (const std::uint32_t index : indices) {
    Column& column = columns_[column_of_[index]];
    const Index credit = column.credit + share;
    const bool due = credit >= store.weights[index].rows + kStepCost;
    column.credit = credit * !due;
    due_[count] = &column;
    count += due;
  }
  due_.resize(count);
}

template <class F>
void Chain::step(Store& store, Column& column, float noise) {
  constexpr bool kQuadratic = std::is_same_v<F, Gaussian>;
  const Weight& weight = store.weights[column.weight];
  const auto links = std::span(column.links).last(weight.rows);
  double curvature = weight.ridge + weight.folded, gradient = curvature * column.deviation;
  float largest = 0;
  for (std::size_t i = 0; i < links.size(); ++i) {
    __builtin_prefetch(&store[links[std::min(i + kLookAhead, links.size() - 1)].row]);
    const auto [number, x] = links[i];
    const Row& row = store[number];
    curvature += row.weight * x * x * std::max(0.0, F::variance(row.mean));
    gradient += row.weight * x *
                (kQuadratic ? row.deviation : F::mean(row.predictor + row.deviation) - row.mean);
    largest = std::max(largest, std::fabs(x));
  }
  column.noise = noise;
  column.step_size = 1 / curvature;
  const double spread = std::sqrt(temperature_ * column.step_size);
  double drift = gradient * column.step_size;

  // The curvature is a guide until some row's predictor has changed by 1, or by half of itself if
  // it is far out on the flat. Beyond that, the drift may only undo the noise.
  if (!kQuadratic && (std::fabs(drift) - 2 * spread) * largest > 1) {
    double trusted = kInfinity;
    for (const auto [number, x] : links) {
      const double predictor = store[number].predictor + store[number].deviation;
      trusted = std::min(trusted, std::max(1.0, std::fabs(predictor) / 2) / std::fabs(x));
    }
    drift = std::clamp(drift, -2 * spread - trusted, 2 * spread + trusted);
  }
  const double before = column.deviation;
  column.deviation = saturated(before - drift + spread * noise);
  for (const auto [number, x] : links) store[number].deviation += (column.deviation - before) * x;
}

void Chain::draw(Store& store, std::span<const std::uint32_t> indices, Stream& stream,
                 double* out) {
  const Index share = std::max(1 + kStepCost, kOfferVisits / std::max<Index>(indices.size(), 1));
  mark_due(store, indices, share);
  // Asking for all of their memory first overlaps the misses.
  for (const Column* column : due_) __builtin_prefetch(&column->links.back());
  for (const Column* column : due_) __builtin_prefetch(&store[column->links.back().row]);
  const float* normals = stream.normals(1, round_up(due_.size() + indices.size(), 4));
  with_family(family_, [&]<class F>(F) {
    for (Column* column : due_) step<F>(store, *column, *normals++);
  });

  const double fresh = std::sqrt(1 - kKeptNoise * kKeptNoise);
  for (const std::uint32_t index : indices) {
    const Column& column = columns_[column_of_[index]];
    double deviation = column.deviation;
    if (store.weights[index].rows > kLongWait * share) {
      const double noise = fresh * *normals++ - (1 - kKeptNoise) * column.noise;
      deviation += std::sqrt(temperature_ * column.step_size) * noise;
    }
    *out++ = deviation;
  }
}

void Chain::archive(Archive& archive, Store& store) {
  archive.count("chain.sweep_next", sweep_next_);
  archive.count("chain.sweep_credit", sweep_credit_, kMostCredit);
  archive.length("chain.count", columns_, "chain.weight");
  archive.each("chain.weight", columns_, &Column::weight, 0, store.weights.size() - 1);
  archive.each("chain.credit", columns_, &Column::credit, 0, kMostCredit);
  archive.each("chain.deviation", columns_, &Column::deviation);
  archive.each("chain.noise", columns_, &Column::noise);
  archive.each("chain.step_size", columns_, &Column::step_size, 0);
  store.archive_each(archive, "rows.deviation", &Row::deviation);
  if (!archive.restoring()) return;
  column_of_.assign(store.weights.size(), kNoColumn);
  for (std::size_t k = 0; k < columns_.size(); ++k) {
    Archive::require(std::exchange(column_of_[columns_[k].weight], k) == kNoColumn, "chain.weight");
  }
  for (followed_ = store.begin(); followed_ != store.end(); ++followed_) link(store, followed_);
}

}  // namespace lmcts::online::sparse

#include "online/sparse/store.hpp"

#include "common/family.hpp"

namespace lmcts::online::sparse {

Store Store::without_rows() const {
  Store copy;
  copy.begin_ = copy.end_ = end_;
  copy.weights = weights;
  for (Weight& weight : copy.weights.all()) {
    weight.rows = 0;
    weight.folded = weight.precision;
    weight.linear = weight.theta / weight.variance();
  }
  return copy;
}

Row& Store::push(Row row) {
  if (size() == std::ssize(ring_)) {
    std::vector<Row> larger(std::max<Index>(16, 2 * size()));
    for (Number n = begin_; n != end_; ++n) larger[n & (larger.size() - 1)] = std::move((*this)[n]);
    ring_ = std::move(larger);
    mask_ = ring_.size() - 1;
  }
  return (*this)[end_++] = std::move(row);
}

void Store::attach(const Row& row) {
  for (const Entry& entry : row.entries) weights_in_use_ += weights[entry.index].rows++ == 0;
  entries_ += std::ssize(row.entries);
}

void Store::detach(const Row& row) {
  for (const Entry& entry : row.entries) weights_in_use_ -= --weights[entry.index].rows == 0;
  entries_ -= std::ssize(row.entries);
}

void Store::purge(Index kept, double rows_learned) {
  std::vector<Weight>& all = weights.all();
  const auto worth = [&](const Weight& weight) {
    const double idle = 1 + std::fabs(rows_learned - weight.last_seen);
    return std::pair(weight.rows > 0 ? kInfinity : weight.count / idle, weight.key);
  };
  std::vector<std::pair<double, std::uint64_t>> worths(all.size());
  std::ranges::transform(all, worths.begin(), worth);
  const auto best_lost = worths.begin() + std::max(kept, weights_in_use_);
  if (best_lost == worths.end()) return;
  std::ranges::nth_element(worths, best_lost, std::greater());

  std::vector<std::uint32_t> moved_to(all.size());
  std::uint32_t count = 0;
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (worth(all[index]) > *best_lost) all[moved_to[index] = count++] = all[index];
  }
  all.resize(count);
  weights.reindex();
  for (Row& row : ring_) {
    for (Entry& entry : row.entries) entry.index = moved_to[entry.index];
  }
}

void Store::archive_each(Archive& archive, const std::string& name, double Row::* member,
                         double lowest, double highest) {
  std::vector<double*> places;
  for (Number n = begin_; n != end_; ++n) places.push_back(&((*this)[n].*member));
  archive.each(name, places, [](double* place) -> double& { return *place; }, lowest, highest);
}

void Store::archive(Archive& archive) {
  std::vector<Weight>& all = weights.all();
  archive.length("weights.count", all, "weights.key");
  archive.each("weights.key", all, &Weight::key);
  archive.each("weights.theta", all, &Weight::theta);
  archive.each("weights.precision", all, &Weight::precision, 0);
  archive.each("weights.folded", all, &Weight::folded, 0);
  archive.each("weights.linear", all, &Weight::linear);
  archive.each("weights.seen", all, &Weight::count, 0);
  archive.each("weights.last_seen", all, &Weight::last_seen, 0);
  if (archive.restoring()) Archive::require(weights.reindex(), "weights.key");

  Index count = size();
  archive.count("rows.first", begin_);
  if (archive.restoring()) end_ = begin_;
  archive.count("rows.count", count);
  archive.expect("rows.reward", count);
  while (size() < count) push({});
  archive_each(archive, "rows.weight", &Row::weight, 0);
  archive_each(archive, "rows.predictor", &Row::predictor);
  archive_each(archive, "rows.mean", &Row::mean);
  archive_each(archive, "rows.freedom", &Row::freedom, 0, 1);
}

}  // namespace lmcts::online::sparse

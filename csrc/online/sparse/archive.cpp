// A posterior's saved fields, and the checks that make a restored one safe to play.
#include "online/sparse/posterior.hpp"

namespace lmcts::sparse {
namespace {

using online::Archive;

constexpr double kLargest = std::numeric_limits<double>::max();

}  // namespace

void Posterior::archive(Archive& archive) {
  std::uint32_t high = stream_.seed() >> 32, low = static_cast<std::uint32_t>(stream_.seed());
  std::uint64_t used = stream_.used();
  archive.count("stream.seed_high", high);
  archive.count("stream.seed_low", low);
  archive.count("totals.used", used);
  stream_ = Stream(std::uint64_t{high} << 32 | low, used);
  archive.count("totals.observations", totals_.observations);
  archive.number("totals.typical_weight", totals_.typical_weight, 0);
  archive.number("totals.weight", totals_.weight, 0);
  archive.number("totals.row_size", totals_.row_size, 0);
  archive.number("totals.reward_mean", totals_.reward_mean);
  archive.number("totals.reward_squares", totals_.reward_squares);
  archive.number("totals.error_squares", totals_.error_squares, 0);
  archive.count("totals.update_next", update_sweep_.next, kNone);
  archive.count("totals.update_credit", update_sweep_.credit, most_credit());
  archive.count("totals.draw_next", draw_sweep_.next, kNone);
  archive.count("totals.draw_credit", draw_sweep_.credit, most_credit());
  archive_features(archive);
  archive_columns(archive);
  archive_rows(archive);
}

void Posterior::archive_features(Archive& archive) {
  std::vector<Feature> all;
  for (std::uint32_t slot = 0; slot < features_.size(); ++slot) all.push_back(features_[slot]);
  archive.length("features.count", all, "features.key");
  archive.each("features.key", all, &Feature::key, 0, kNone - 1);
  archive.each("features.mode", all, &Feature::mode);
  archive.each("features.precision", all, &Feature::precision, 0);
  archive.each("features.linear", all, &Feature::linear);
  archive.each("features.deviation", all, &Feature::deviation);
  archive.each("features.scale", all, &Feature::scale, 0);
  archive.each("features.weight", all, &Feature::weight);
  archive.each("features.origin", all, &Feature::rounded_origin);
  if (!archive.restoring()) return;
  for (const Feature& feature : all) {
    Archive::require(features_.find(feature.key) == kNone, "features.key");
    Archive::require(feature.marks_presence() || feature.weight >= 0, "features.weight");
    features_.add(feature);
  }
}

// In the sweeps' order.
void Posterior::archive_columns(Archive& archive) {
  std::vector<std::uint32_t> slots;
  for (const Column& column : buffer_.columns()) slots.push_back(column.slot);
  archive.length("columns.count", slots, "columns.slot");
  archive.each("columns.slot", slots, std::identity(), 0, features_.size() - 1.0);
  for (std::size_t i = 0; archive.restoring() && i < slots.size(); ++i) {
    const Feature& feature = features_[slots[i]];
    Archive::require(feature.column == kNone && feature.scale > 0, "columns.slot");
    buffer_.open_column(slots[i], features_);
  }
  std::vector<Column>& columns = buffer_.columns();
  archive.each("columns.update_credit", columns, &Column::update_credit, 0, most_credit());
  archive.each("columns.draw_credit", columns, &Column::draw_credit, 0, most_credit());
  archive.each("columns.noise", columns, &Column::noise);
  archive.each("columns.step_size", columns, &Column::step_size, 0);
}

// Oldest first.
void Posterior::archive_rows(Archive& archive) {
  std::vector<Row> rows;
  std::vector<std::uint32_t> sizes;
  std::vector<Link> links;
  for (std::uint32_t age = 0; age < buffer_.size(); ++age) {
    const auto own = buffer_.links(buffer_.place(age));
    rows.push_back(buffer_.row(buffer_.place(age)));
    sizes.push_back(static_cast<std::uint32_t>(own.size()));
    links.insert(links.end(), own.begin(), own.end());
  }
  const FamilyFacts family = facts(settings_.family);
  archive.length("rows.count", rows, "rows.links");
  sizes.resize(rows.size());
  archive.each("rows.links", sizes, std::identity());
  archive.each("rows.predictor", rows, &Row::predictor);
  archive.each("rows.deviation", rows, &Row::deviation);
  archive.each("rows.weight", rows, &Row::weight, 0);
  archive.each("rows.reward", rows, &Row::reward, std::max(family.lowest_reward, -kLargest),
               family.highest_reward);
  archive.length("links.count", links, "links.slot");
  archive.each("links.slot", links, &Link::at, 0, features_.size() - 1.0);
  archive.each("links.value", links, &Link::value);
  if (!archive.restoring()) return;

  std::vector<std::uint32_t> last_row(features_.size(), kNone);
  std::span<const Link> left = links;
  for (Row& row : rows) {
    const std::uint32_t age = buffer_.size(), size = sizes[age];
    Archive::require(size <= left.size() && buffer_.has_room(size), "rows.links");
    for (const Link link : left.first(size)) {
      Archive::require(features_[link.at].column != kNone && last_row[link.at] != age,
                       "links.slot");
      last_row[link.at] = age;
    }
    row.mean = with_family(settings_.family, [&]<class F>(F) { return F::mean(row.predictor); });
    buffer_.push(row, left.first(size), features_);
    left = left.subspan(size);
  }
  Archive::require(left.empty(), "links.count");
  for (const Column& column : buffer_.columns()) {
    Archive::require(column.links.size() > 0, "columns.slot");
  }
}

}  // namespace lmcts::sparse

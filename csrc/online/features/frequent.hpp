// Approximate counts of the frequent items of a stream, in bounded memory (Misra and Gries, 1982).
//
// When the list is too long, all items lose the median count. So counts are never overstated, and
// any item with a large enough share of the stream stays in. Items are known by 52 bits of a hash.
#pragma once

#include "online/archive.hpp"

namespace lmcts::online {

class FrequentItems {
 public:
  double count(std::uint64_t hash) const {
    const auto found = std::ranges::lower_bound(items_, key_of(hash), {}, &Item::key);
    return found != items_.end() && found->key == key_of(hash) ? found->count : 0;
  }

  void add(std::uint64_t hash, double count) {
    const auto found = std::ranges::lower_bound(items_, key_of(hash), {}, &Item::key);
    if (found != items_.end() && found->key == key_of(hash)) {
      found->count += count;
    } else {
      items_.insert(found, {key_of(hash), count});
    }
  }

  void remove(std::uint64_t hash) {
    const auto found = std::ranges::lower_bound(items_, key_of(hash), {}, &Item::key);
    if (found != items_.end() && found->key == key_of(hash)) items_.erase(found);
  }

  void limit(Index most) {
    if (std::ssize(items_) <= most) return;
    std::vector<Item> by_count = items_;
    const auto median = by_count.begin() + by_count.size() / 2;
    std::ranges::nth_element(by_count, median, {}, &Item::count);
    change([&](double count) { return count - median->count; });
  }

  void halve() {
    change([](double count) { return std::floor(count / 2); });
  }

  void archive(Archive& archive, const std::string& name) {
    archive.length(name + ".count", items_, name + ".hash");
    archive.each(name + ".hash", items_, &Item::key, 0);
    archive.each(name + ".weight", items_, &Item::count, 0);
    Archive::require(std::ranges::is_sorted(items_, {}, &Item::key), name + ".hash");
  }

 private:
  struct Item {
    Index key = 0;
    double count = 0;
  };

  static Index key_of(std::uint64_t hash) { return static_cast<Index>(hash >> 12); }

  template <class NewCount>
  void change(NewCount new_count) {
    for (Item& item : items_) item.count = new_count(item.count);
    std::erase_if(items_, [](const Item& item) { return item.count <= 0; });
  }

  std::vector<Item> items_;  // In order of their keys.
};

}  // namespace lmcts::online

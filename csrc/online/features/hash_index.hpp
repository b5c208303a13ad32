// Finds a position in a list by a 64-bit hash, in a table with linear probing.
#pragma once

#include <utility>
#include <vector>

#include "common/lanes.hpp"

namespace lmcts::online {

class HashIndex {
 public:
  // −1 if it has none.
  Index find(std::uint64_t hash) const { return slots_[slot_of(hash)].position; }

  // False if the hash has a position already, which it keeps.
  bool add(std::uint64_t hash, Index position) {
    if (find(hash) >= 0) return false;
    if (2 * ++count_ > std::ssize(slots_)) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
        if (slot.position >= 0) slots_[slot_of(slot.hash)] = slot;
      }
    }
    slots_[slot_of(hash)] = {hash, position};
    return true;
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    Index position = -1;
  };

  std::size_t slot_of(std::uint64_t hash) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    while (slots_[at].position >= 0 && slots_[at].hash != hash) at = (at + 1) & mask;
    return at;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1);
  Index count_ = 0;
};

}  // namespace lmcts::online

// Places by name, in a table with open addressing, looked up without making a string.
#pragma once

#include <bit>

#include "online/features/cells.hpp"

namespace lmcts::online {

class Names {
 public:
  // −1 if it has none.
  Index find(std::string_view name) const {
    const std::uint64_t hash = hash_text(name);
    for (std::size_t at = hash;; ++at) {
      const Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.place < 0 || (slot.hash == hash && names_[slot.place] == name)) return slot.place;
    }
  }

  // The name gets the next place. False if it has one already.
  bool add(std::string_view name) {
    if (find(name) >= 0) return false;
    names_.emplace_back(name);
    2 * names_.size() > slots_.size() ? rebuild() : enter(std::ssize(names_) - 1);
    return true;
  }

  void rename(Index place, std::string_view name) {
    names_[place] = name;
    rebuild();
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    Index place = -1;
  };

  void enter(Index place) {
    const std::uint64_t hash = hash_text(names_[place]);
    std::size_t at = hash;
    while (slots_[at & (slots_.size() - 1)].place >= 0) ++at;
    slots_[at & (slots_.size() - 1)] = {hash, place};
  }

  void rebuild() {
    slots_.assign(std::bit_ceil(4 * names_.size()), {});
    for (Index place = 0; place < std::ssize(names_); ++place) enter(place);
  }

  std::vector<std::string> names_;
  std::vector<Slot> slots_ = std::vector<Slot>(1);
};

}  // namespace lmcts::online

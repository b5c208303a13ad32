// The one serialiser: saving and restoring through a single description of each class's state.
//
// A class lists its fields once, in `archive`. Fields of one name are laid end to end, so a model
// with many actions saves as few arrays as a model with one. docs/format.md describes the names.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "common/errors.hpp"
#include "common/lanes.hpp"

namespace lmcts::online {

template <class T>
using Fields = std::map<std::string, std::vector<T>>;

struct Record {
  Fields<double> doubles;
  Fields<float> floats;
  Fields<std::string> texts;

  bool operator==(const Record&) const = default;
};

class Archive {
 public:
  static constexpr Index kHighestCount = Index{1} << 53;

  template <class Object>
  static Record save(Object& object) {
    Archive saving({}, false);
    object.archive(saving);
    return std::move(saving.record_);
  }

  // Throws std::invalid_argument for a record that `save` could not have written.
  template <class Object>
  static void restore(Object& object, Record record) {
    Archive restoring(std::move(record), true);
    object.archive(restoring);
    restoring.require_all_used<double>();
    restoring.require_all_used<float>();
    restoring.require_all_used<std::string>();
  }

  bool restoring() const { return restoring_; }

  // Whether to archive a part that a record may lack: `wanted` when saving, and when restoring
  // whether the record has the field `name`.
  template <class T = double>
  bool optional(const std::string& name, bool wanted = true) {
    return restoring_ ? !fields<T>()[name].empty() : wanted;
  }

  // Whether to archive the fields named "cache.…", which hold what could be worked out again. A
  // record may lack them, and those of another version are dropped, so a change to what is cached
  // needs only a new `version`, and no new format.
  bool cache(Index version) {
    std::vector<double>& stored = record_.doubles["cache.version"];
    if (!restoring_) stored = {static_cast<double>(version)};
    used_["cache.version"] = 1;
    if (stored.size() == 1 && stored[0] == version) return true;
    const auto is_cached = [](const auto& field) { return field.first.starts_with("cache."); };
    std::erase_if(record_.doubles, is_cached);
    std::erase_if(record_.floats, is_cached);
    return false;
  }

  // Before restoring allocates for `count` values: they must be in the record.
  template <class T = double>
  void expect(const std::string& name, Index count) {
    require(!restoring_ || count <= std::ssize(fields<T>()[name]) - used_[name], name);
  }

  template <class T>
  void values(const std::string& name, T* values, Index count) {
    std::vector<T>& stored = fields<T>()[name];
    if (!restoring_) return void(stored.insert(stored.end(), values, values + count));
    expect<T>(name, count);
    std::copy_n(stored.begin() + used_[name], count, values);
    used_[name] += count;
    if constexpr (std::is_floating_point_v<T>) {
      require(std::all_of(values, values + count, [](T value) { return std::isfinite(value); }),
              name);
    }
  }

  // The first `count` of a vector, which restoring pads with zeros to a multiple of `block`.
  template <class T>
  void array(const std::string& name, std::vector<T>& all, Index count, Index block = 1) {
    expect<T>(name, count);
    if (restoring_) all.assign(round_up(count, block), T{});
    values(name, all.data(), count);
  }

  void text(const std::string& name, std::string& value) { values(name, &value, 1); }

  void number(const std::string& name, double& value, double lowest = -kLargest) {
    values(name, &value, 1);
    require(!restoring_ || value >= lowest, name);
  }

  template <class Integer>
  void count(const std::string& name, Integer& value, Index highest = kHighestCount,
             Index lowest = 0) {
    auto real = static_cast<double>(value);
    values(name, &real, 1);
    value = checked<Integer>(name, real, lowest, highest);
  }

  // The length of a list whose items each have a value in the field `witness`.
  template <class Witness = double, class List>
  void length(const std::string& name, List& list, const std::string& witness) {
    Index size = std::ssize(list);
    count(name, size);
    expect<Witness>(witness, size);
    list.resize(size);
  }

  // One field for a member of every item. `member(item)` is a reference to a number.
  template <class List, class Member>
  void each(const std::string& name, List& items, Member member, double lowest = -kLargest,
            double highest = kLargest) {
    using Value = std::remove_reference_t<std::invoke_result_t<Member, decltype(items[0])>>;
    std::vector<std::conditional_t<std::is_same_v<Value, float>, float, double>> column;
    column.reserve(items.size());
    for (auto& item : items) column.push_back(std::invoke(member, item));
    values(name, column.data(), std::ssize(column));
    for (Index i = 0; restoring_ && i < std::ssize(column); ++i) {
      std::invoke(member, items[i]) = checked<Value>(name, column[i], lowest, highest);
    }
  }

  static void require(bool holds, const std::string& name) {
    if (!holds) refuse("the field '" + name + "' is damaged", "what `save` wrote");
  }

 private:
  static constexpr double kLargest = std::numeric_limits<double>::max();

  Archive(Record record, bool restoring) : record_(std::move(record)), restoring_(restoring) {}

  template <class T>
  Fields<T>& fields() {
    if constexpr (std::is_same_v<T, double>) {
      return record_.doubles;
    } else if constexpr (std::is_same_v<T, float>) {
      return record_.floats;
    } else {
      return record_.texts;
    }
  }

  template <class Value>
  static Value checked(const std::string& name, double value, double lowest, double highest) {
    const bool fits =
        value >= std::max(lowest, static_cast<double>(std::numeric_limits<Value>::lowest())) &&
        value <= std::min(highest, static_cast<double>(std::numeric_limits<Value>::max()));
    const bool whole = value == std::floor(value) && std::fabs(value) <= kHighestCount;
    require(fits && (std::is_floating_point_v<Value> || whole), name);
    return static_cast<Value>(value);
  }

  template <class T>
  void require_all_used() {
    for (const auto& [name, stored] : fields<T>()) {
      require(stored.empty() || used_[name] == std::ssize(stored), name);
    }
  }

  Record record_;
  bool restoring_;
  std::map<std::string, Index> used_;
};

}  // namespace lmcts::online

// What a column's name says, what the user has said of it, and how a rare one is kept out of files.
#pragma once

#include <optional>
#include <utility>

#include "online/archive.hpp"
#include "online/features/cells.hpp"
#include "online/features/words.hpp"

namespace lmcts::online {

// The same for names that differ only in letter case, spaces, dashes and underscores. Those between
// two numbers or before a lone one count, so that pixel_1_11 is not pixel_11_1.
inline std::uint64_t loose_hash(std::string_view name) {
  const auto is_digit = [](char32_t c) { return '0' <= c && c <= '9'; };
  std::uint64_t hash = 0;
  const auto add = [&](char32_t letter) { hash = mix(hash + letter); };
  bool separated = false, after_letter = false;
  for (std::size_t at = name.starts_with(kIntegerName); at < name.size();) {
    const char32_t letter = lower_case(next_letter(name, at));
    if (letter <= ' ' || letter == '_' || letter == '-' || letter == 0xA0) {
      separated = true;
      continue;
    }
    if (separated && is_digit(letter) && !after_letter) add('_');
    if (letter == U'ß') add('s');
    add(letter == U'ß' ? 's' : letter);
    separated = false;
    after_letter = !is_digit(letter) && letter != '.';
  }
  return hash;
}

// Such as id, shop_id, "Visit ID", SKUId, item.id or tag_ids.
inline bool names_identifiers(std::string_view name) {
  if (name.ends_with("Id")) return true;
  std::string spaced;
  for (const char letter : name.substr(name.rfind('.') + 1)) {
    const bool after_small = !spaced.empty() && 'a' <= spaced.back() && spaced.back() <= 'z';
    if (after_small && 'A' <= letter && letter <= 'Z') spaced += ' ';
    spaced += letter;
  }
  static constexpr std::string_view kLastWords[] = {
      "id",     "ids",    "uid",     "uuid",      "guid",      "userid",
      "itemid", "shopid", "eventid", "sessionid", "requestid", "customerid"};
  bool first = true, starts_with_id = false, ends_with_id = false;
  each_word(std::move(spaced), [&](std::string_view word) {
    if (std::exchange(first, false)) starts_with_id = word == "id";
    ends_with_id = std::ranges::count(kLastWords, word) > 0;
  });
  return starts_with_id || ends_with_id;
}

// The arguments `categorical` and `text`.
class Declared {
 public:
  Declared() = default;
  Declared(std::vector<std::string> categorical, std::vector<std::string> text = {})
      : categorical_{std::move(categorical)}, text_{std::move(text)} {
    categorical_.sort();
    text_.sort();
  }

  // A key `_text` marks free text too, as in Personalizer's requests and logs.
  bool marks_text = true;

  const std::vector<std::string>& categorical() const { return categorical_.names; }
  bool is_categorical(std::string_view name) const { return categorical_.has(name); }
  bool is_text(std::string_view name) const {
    return (marks_text && (name == "_text" || name.ends_with("._text"))) || text_.has(name);
  }

  void add_to(Checksum& checksum) const {
    checksum.add(marks_text, categorical_.hashes.size());
    for (const List* list : {&categorical_, &text_}) {
      for (const std::uint64_t hash : list->hashes) checksum.add(hash);
    }
  }

  void archive(Archive& archive) {
    categorical_.archive(archive, "categorical");
    text_.archive(archive, "text");
    archive.count("text.marked", marks_text, 1);
  }

 private:
  struct List {
    std::vector<std::string> names;
    std::vector<std::uint64_t> hashes = {};

    bool has(std::string_view name) const {
      return !hashes.empty() && std::ranges::binary_search(hashes, loose_hash(name));
    }
    void sort() {
      std::ranges::sort(names);
      hashes.resize(names.size());
      std::ranges::transform(names, hashes.begin(), loose_hash);
      std::ranges::sort(hashes);
    }
    void archive(Archive& archive, const std::string& field) {
      archive.length<std::string>(field + ".count", names, field + ".name");
      for (std::string& name : names) archive.text(field + ".name", name);
      sort();
    }
  };

  List categorical_, text_;
};

// A field holds 53 bits exactly, so a hash takes two values.
inline void archive_hash(Archive& archive, const std::string& field, std::uint64_t& hash) {
  std::uint32_t halves[] = {std::uint32_t(hash >> 32), std::uint32_t(hash)};
  for (std::uint32_t& half : halves) archive.count(field, half);
  hash = std::uint64_t{halves[0]} << 32 | halves[1];
}

// Archives a text if it is `common`, and otherwise only its hash. Returns whether the text is
// there.
inline bool archive_if_common(Archive& archive, const std::string& group, bool common,
                              std::optional<std::string>& text, std::uint64_t& hash) {
  bool spelled = common && text;
  archive.count(group + ".spelled", spelled, 1);
  if (!spelled) {
    archive_hash(archive, group + ".hash", hash);
    return false;
  }
  archive.text(group + ".text", archive.restoring() ? text.emplace() : *text);
  hash = hash_text(*text);
  return true;
}

}  // namespace lmcts::online

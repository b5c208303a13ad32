// Letters and words, by rules that depend on no locale and no version of Unicode.
#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>

namespace lmcts::online {

enum class Letter { kSeparator, kPartOfWord, kWholeWord };

constexpr Letter kind_of_letter(char32_t c) {
  const auto within = [c](char32_t first, char32_t last) { return first <= c && c <= last; };
  if (c < 0x80) {
    const bool alphanumeric = within('0', '9') || within('a', 'z') || within('A', 'Z');
    return alphanumeric ? Letter::kPartOfWord : Letter::kSeparator;
  }
  // Latin, Arabic, Indic, general and East Asian punctuation, variation selectors and the BOM.
  if (c < 0xC0 || c == 0x60C || c == 0x61F || within(0x964, 0x965) || within(0x2000, 0x206F) ||
      within(0x3000, 0x303F) || within(0xFE00, 0xFE0F) || c == 0xFEFF) {
    return Letter::kSeparator;
  }
  // Currency signs, symbols, kana, Han and emoji, which are written without spaces.
  const bool whole = within(0x20A0, 0x2BFF) || within(0x3040, 0x9FFF) || c >= 0x1F000;
  return whole ? Letter::kWholeWord : Letter::kPartOfWord;
}

// The letter of UTF-8 text that starts at `at`, which moves past it.
inline char32_t next_letter(std::string_view text, std::size_t& at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  const int ones = std::countl_one(lead);
  const std::size_t end = at + std::clamp<std::size_t>(ones, 1, text.size() - at);
  char32_t letter = lead & (0x7F >> ones);
  while (++at < end) letter = letter << 6 | (text[at] & 0x3F);
  return letter;
}

// For the Latin, Greek and Cyrillic alphabets.
constexpr char32_t lower_case(char32_t c) {
  const auto within = [c](char32_t first, char32_t last) { return first <= c && c <= last; };
  if (c < 0xC0) return within('A', 'Z') ? c + 32 : c;
  if (within(0xC0, 0xDE) || within(0x391, 0x3AB) || within(0x410, 0x42F)) return c + 32;
  if (within(0x400, 0x40F)) return c + 80;
  if (within(0x139, 0x148) || within(0x179, 0x17E)) return c + c % 2;
  return within(0x100, 0x177) || c == 0x3C2 ? c | 1 : c;
}

// `text` is UTF-8. Letters beyond ASCII are in lower case already.
template <class Visit>
void each_word(std::string text, Visit visit) {
  std::size_t first = 0;
  const auto end_word = [&](std::size_t last) {
    if (last > first) visit(std::string_view(text).substr(first, last - first));
    first = last;
  };
  for (std::size_t at = 0, next = 0; at < text.size(); at = next) {
    const char32_t letter = next_letter(text, next);
    if ('A' <= letter && letter <= 'Z') text[at] += 'a' - 'A';
    const Letter kind = kind_of_letter(letter);
    if (kind == Letter::kPartOfWord) continue;
    end_word(at);
    if (kind == Letter::kWholeWord) end_word(next);
    first = next;
  }
  end_word(text.size());
}

}  // namespace lmcts::online

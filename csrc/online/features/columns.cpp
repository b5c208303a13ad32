// How columns are admitted, and what is counted of them.
#include "online/features/columns.hpp"

#include <span>

namespace lmcts::online {
namespace {

constexpr Index kMostColumnsInAll = 8192, kFewestWaiting = 8192;

// The counts of waiting columns are halved this often, so that admission follows a column's share
// of the rows however long the model runs.
constexpr Index kRowsPerHalving = 4096;

// After so many rows of numbers whose type is a category's, whole ones are categories for good.
constexpr Index kSettledCodes = 20;

// A column holds bags once three lists, and a tenth of its last few hundred rows, have changed its
// length. One stray list changes it twice. It holds vectors again at a fifth of that share.
constexpr double kLengthDiscount = 1 - 1.0 / 256, kFewestChanges = 2.5, kBagShare = 0.1;

bool spells_whole_number(std::string_view text) {
  text.remove_prefix(text.starts_with('-'));
  return !text.empty() && std::ranges::all_of(text, [](char c) { return '0' <= c && c <= '9'; });
}

// `listed` is 0 for a number that was in no list. Two sizes of embedding may alternate.
void tally_length(Column& column, Index listed, bool is_bag) {
  const bool known = listed == 0 || column.last_length == 0 || listed == column.last_length ||
                     (listed > kLongestShortVector && listed == column.length_before);
  column.recent_rows = kLengthDiscount * column.recent_rows + 1;
  column.length_changes = kLengthDiscount * column.length_changes + (is_bag || !known);
  if (listed > 0 && listed != column.last_length) {
    column.length_before = std::exchange(column.last_length, listed);
  }
  const double share = column.holds_bags ? kBagShare / 5 : kBagShare;
  column.holds_bags = column.length_changes > std::max(kFewestChanges, share * column.recent_rows);
}

}  // namespace

Column::Coding Columns::coding_of(std::string_view name) const {
  if (declared_.is_categorical(name)) return Column::kCategorical;
  return names_identifiers(name) ? Column::kIdentifiers : Column::kByValues;
}

Index Columns::cost(const Column& column) const {
  return ceil_div(std::clamp<Index>(column.length, 1, kWidestVector), numbers_per_column_);
}

// The columns that the row's cells lack, each once, with the rows that they have waited for.
std::vector<Columns::Newcomer> Columns::newcomers(const Cells& cells) const {
  std::vector<Newcomer> found;
  for (const Cell& cell : cells.items) {
    if (cell.column >= 0) continue;
    const Index length = cell.is_category ? 0 : cell.numbers.size;
    const auto add_one = [&](bool for_vectors) {
      Column column{cell.hash, 0, for_vectors || length == 1 ? length : 0, for_vectors};
      if (position(by_key_, column.key()) >= 0) return;
      column.rows = waiting_.count(column.key());
      column.number_rows = column.length > 0 ? column.rows : 0;
      found.push_back({column, cells[cell.name]});
    };
    add_one(false);
    if (length > 1 || position(by_key_, cell.hash) >= 0) add_one(true);
  }
  const auto order = [](const Newcomer& each) {
    return std::tuple(each.column.for_vectors, each.name, -each.column.length);
  };
  std::ranges::sort(found, {}, order);
  const auto repeats =
      std::ranges::unique(found, {}, [](const Newcomer& each) { return each.column.key(); });
  found.erase(repeats.begin(), repeats.end());
  return found;
}

// Each is charged for all of its kind that the row brings, so a stray row of many keys gets none.
std::vector<Columns::Newcomer> Columns::admissible(const Cells& cells) const {
  std::vector<Newcomer> found = newcomers(cells);
  Index with_names = total_cost_, with_vectors = total_cost_, count = size();
  for (const auto& [column, name] : found) {
    with_names += !column.for_vectors;
    with_vectors += cost(column);
  }
  std::erase_if(found, [&](const Newcomer& each) {
    if (!earns(each.column.rows + 1, each.column.for_vectors ? with_vectors : with_names))
      return true;
    if (++count > kMostColumnsInAll) warn("no room", each.name);
    return count > kMostColumnsInAll;
  });
  return found;
}

void Columns::admit(Cells& cells) {
  const std::vector<Newcomer> admitted = admissible(cells);
  if (admitted.empty()) return;
  for (const auto& [column, name] : admitted) {
    waiting_.remove(column.key());
    add(name, column);
  }
  for (Cell& cell : cells.items) {
    if (cell.column >= 0) continue;
    if (!cell.is_category) cell.column = position(by_key_, mix(cell.hash + cell.numbers.size));
    const Index named = position(by_key_, cell.hash);
    const bool fits =
        cell.is_category || (cell.numbers.size == 1 && named >= 0 && columns_[named].length <= 1);
    if (fits) cell.column = named;
  }
}

Index Columns::add(std::string_view name, Column column) {
  // A vector's column is spelled as the first one of its name is.
  const Index named = position(by_key_, column.hash);
  names_.push_back(named >= 0 && names_[named] ? *names_[named] : std::string(name));
  column.loose_hash = loose_hash(name);
  column.coding = coding_of(name);
  columns_.push_back(column);
  index(size() - 1);
  return size() - 1;
}

// False if another column has its key.
bool Columns::index(Index at) {
  const Column& column = columns_[at];
  const auto enter = [at](Keyed<Position>& table, std::uint64_t key) {
    const auto [entry, is_new] = table.insert(key);
    if (is_new) table[entry].column = at;
    return is_new;
  };
  total_cost_ += cost(column);
  if (!column.for_vectors) enter(by_loose_hash_, column.loose_hash);
  return enter(by_key_, column.key());
}

void Columns::tally(const Cells& cells) {
  const std::vector<Newcomer> waiting = newcomers(cells);
  for (const Newcomer& each : waiting) waiting_.add(each.column.key(), 1);
  waiting_.limit(std::max<Index>(kFewestWaiting, 2 * std::ssize(waiting)));

  // True for a column's first cell in this row.
  const auto count_row = [&](Index at, const Cell& cell) {
    Column& column = columns_[at];
    if (std::exchange(column.last_row, rows_) == rows_) return false;
    if (!names_[at] && hash_text(cells[cell.name]) == column.hash) names_[at] = cells[cell.name];
    ++column.rows;
    return true;
  };
  for (const Cell& cell : cells.items) {
    const bool in_named = cell.column >= 0 && !columns_[cell.column].for_vectors;
    const Index at = in_named ? cell.column : position(by_key_, cell.hash);
    if (at < 0) continue;
    Column& named = columns_[at];
    const bool first = count_row(at, cell);
    const bool was_mixed = named.has_categories && named.number_rows > 0;
    if (cell.is_category) {
      named.has_categories = true;
      if (first && named.coding == Column::kByValues) {
        const bool marked = cell.kind == Cell::kCode ||
                            (cell.kind == Cell::kText && spells_whole_number(cells[cell.text]));
        const bool plain = cell.kind == Cell::kNumber || cell.kind == Cell::kList;
        named.code_rows = std::max<Index>(0, named.code_rows + marked - plain);
        if (cell.kind == Cell::kCode && named.code_rows >= kSettledCodes)
          named.coding = Column::kIdentifiers;
      }
    } else {
      tally_length(named, cell.listed, cell.kind == Cell::kBag);
      if (cell.column < 0) continue;
      count_row(cell.column, cell);
      columns_[cell.column].length = cell.numbers.size;
      ++columns_[cell.column].number_rows;
    }
    if (!was_mixed && named.has_categories && named.number_rows > 0)
      warnings_.push_back({"mixed", std::string(cells[cell.name])});
  }
  if (++rows_ % kRowsPerHalving == 0) waiting_.halve();
}

void Columns::warn(const char* kind, std::string_view column) const {
  if (std::ranges::count(kinds_warned_, kind) > 0) return;
  kinds_warned_.push_back(kind);
  warnings_.push_back({kind, std::string(column)});
}

void Columns::roll_back(Checkpoint checkpoint) {
  const bool shrinks = std::ssize(checkpoint.columns) < size();
  columns_ = std::move(checkpoint.columns);
  waiting_ = std::move(checkpoint.waiting);
  rows_ = checkpoint.rows;
  warnings_.clear();
  if (!shrinks) return;
  names_.resize(size());
  by_key_ = by_loose_hash_ = {};
  total_cost_ = 0;
  for (Index at = 0; at < size(); ++at) index(at);
}

void Columns::archive(Archive& archive) {
  declared_.archive(archive);
  archive.count("columns.rows_in_all", rows_);
  waiting_.archive(archive, "waiting");
  archive.length("columns.count", columns_, "columns.rows");
  archive.each("columns.rows", columns_, &Column::rows, 0);
  archive.each("columns.number_rows", columns_, &Column::number_rows, 0);
  archive.each("columns.code_rows", columns_, &Column::code_rows, 0);
  archive.each("columns.has_categories", columns_, &Column::has_categories, 0);
  archive.each("columns.length", columns_, &Column::length, 0, kLongestVector);
  archive.each("columns.for_vectors", columns_, &Column::for_vectors, 0);
  archive.each("lists.last_length", columns_, &Column::last_length, 0);
  archive.each("lists.length_before", columns_, &Column::length_before, 0);
  archive.each("lists.recent_rows", columns_, &Column::recent_rows, 0);
  archive.each("lists.length_changes", columns_, &Column::length_changes, 0);
  archive.each("lists.are_bags", columns_, &Column::holds_bags, 0);
  names_.resize(size());
  for (Index at = 0; at < size(); ++at) {
    Column& column = columns_[at];
    int coding = column.coding;
    archive.count("columns.coding", coding, Column::kCategorical);
    column.coding = Column::Coding(coding);
    const bool common = column.rows >= std::min(kSeveralRows, ceil_div(rows_, 2));
    if (archive_if_common(archive, "columns", common, names_[at], column.hash)) {
      column.loose_hash = loose_hash(*names_[at]);
    } else {
      archive_hash(archive, "columns.hash", column.loose_hash);
    }
    if (archive.restoring()) Archive::require(index(at), "columns.text");
  }
}

}  // namespace lmcts::online

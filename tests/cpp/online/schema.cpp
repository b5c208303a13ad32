// The schema's whole life cycle for the sanitizers, on rows that make it grow, swap and restart.
#include "online/features/schema.hpp"

#include "damage.hpp"

namespace lmcts::online {
namespace {

using test::check;

class Rows : public Source {
 public:
  Rows(Index first, Index count) : first_(first), count_(count) {}

  Index rows() const override { return count_; }

  void read(Index row, Cells& cells) override {
    const Index t = first_ + row;
    const double numbers[] = {t == 1 ? 1e9 : double(mix(t) % 100), double(t % 3), 1};
    if (t % 11 != 5)
      cells.items.push_back({Cell::kNumber, cells.keep("x"), {}, cells.keep(numbers, 1)});
    if (t > 3) cells.items.push_back({Cell::kList, cells.keep("e"), {}, cells.keep(numbers, 3)});
    cells.items.push_back({Cell::kList, cells.keep("bag"), {}, cells.keep(numbers, 1 + t % 3)});
    const double rare = t;
    const Cell::Span key = cells.keep("key " + std::to_string(t % 450));
    if (t > 20) cells.items.push_back({Cell::kNumber, key, {}, cells.keep(&rare, 1)});
    const double town = t < 400 || t % 2 ? t : -1;
    cells.items.push_back({Cell::kText, cells.keep("town"), cells.keep_as_text(town), {}});
  }

 private:
  Index first_, count_;
};

// Returns how many merges the rows asked for.
Index teach(Schema& schema, Index first, Index count) {
  Rows source(first, count);
  Schema::PendingUpdate update = schema.prepare(source, nullptr, 100);
  std::vector<double> rows(count * schema.dim(update));
  schema.encode(update, source, rows.data());
  const Index merges = std::ssize(update.merges);
  schema.commit(std::move(update));
  return merges;
}

void rows_one_by_one_leave_the_schema_of_their_batch() {
  Schema batch({}, 4, Treatment::kWinsorised), single = batch;
  Index merges = 0, in_batches = 0;
  for (Index t = 0; t < 900; ++t) merges += teach(single, t, 1);
  // In a longer batch, a new column would be rounded on a grid of its own.
  for (Index t = 0; t < 900; t += 15) in_batches += teach(batch, t, 15);
  check(merges >= 2 && in_batches == merges, "an outlier and a category are taken back");
  check(Archive::save(batch) == Archive::save(single), "the same state");

  test::damaged_records_are_refused_or_safe(Archive::save(batch), 1500, [](Record record) {
    Schema damaged;
    Archive::restore(damaged, std::move(record));
    try {
      teach(damaged, 900, 20);
    } catch (const Fault& fault) {
      check(fault.kind == std::string_view("not an array"), "only a damaged array width refuses");
    }
  });
}

}  // namespace
}  // namespace lmcts::online

int main() { lmcts::online::rows_one_by_one_leave_the_schema_of_their_batch(); }

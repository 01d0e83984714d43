// `percentile`: counts of the values, each rounded to three significant digits, which is within 0.5%. Counts merge and
// subtract exactly. Rounding in decimal gives the same bucket on every machine, which a logarithm would not.
//
// A row holds the counts of the buckets that share their sign, exponent and first digit. One more row has the total of
// each such page, so an update rewrites two short rows, however many values there are.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "worker/engine/processors/collector.h"
#include "worker/value/json.h"
#include "worker/value/number.h"

namespace millrace::processors {
namespace {

constexpr std::string_view kTotalsRow = "t";
constexpr int kExponentBias = 400;
constexpr int kDigitsPerExponent = 1000;
constexpr int kBucketsPerPage = 100;

// Buckets are in the order of their numbers. Zero has its own.
std::int32_t bucket_of(const Value& value) {
  const Value number = value.resolved();
  if (!number.is_number() || !std::isfinite(number.to_double())) {
    throw expr::ValueError(fmt::format("a percentile needs finite numbers, not {}", expr::describe(value)));
  }
  const double real = number.to_double();
  if (real == 0) return 0;
  std::array<char, 16> text{};  // As 1.23e+04.
  const char* end =
      std::to_chars(text.data(), text.data() + text.size(), std::abs(real), std::chars_format::scientific, 2).ptr;
  int exponent = 0;
  std::from_chars(&text[6], end, exponent);
  const int digits = ((text[0] - '0') * 100) + ((text[2] - '0') * 10) + (text[3] - '0');
  const int bucket = ((kExponentBias + (text[5] == '-' ? -exponent : exponent)) * kDigitsPerExponent) + digits;
  return real < 0 ? -bucket : bucket;
}

Value value_in(std::int32_t bucket) {
  const int size = std::abs(bucket);
  const std::string text =
      fmt::format("{}e{}", size % kDigitsPerExponent, (size / kDigitsPerExponent) - kExponentBias - 2);
  const double real = std::min(expr::nearest_double(text), std::numeric_limits<double>::max());
  return Value::real(bucket < 0 ? -real : real);
}

std::int32_t page_of(std::int32_t bucket) { return bucket / kBucketsPerPage; }

std::string page_row(std::int32_t page) {
  std::string row = "p";
  append_big_endian(row, page);
  return row;
}

// A row of counts: for each number that has one, in ascending order, the number as i32 and the count as i64.
class Counts {
 public:
  explicit Counts(const Value& row) : bytes_(row.is_null() ? "" : row.text()) {}

  [[nodiscard]] std::size_t size() const { return bytes_.size() / kPairBytes; }
  [[nodiscard]] std::int32_t number(std::size_t index) const { return read_big_endian<std::int32_t>(from(index)); }
  [[nodiscard]] std::int64_t count(std::size_t index) const {
    return read_big_endian<std::int64_t>(from(index).substr(sizeof(std::int32_t)));
  }
  [[nodiscard]] std::int64_t total() const {
    std::int64_t total = 0;
    for (std::size_t index = 0; index < size(); ++index) total += count(index);
    return total;
  }
  [[nodiscard]] Value row() const { return bytes_.empty() ? Value() : Value::bytes(bytes_); }

  // Returns false, with nothing changed, if the count would be negative.
  bool add(std::int32_t to, std::int64_t more) {
    std::size_t index = 0;
    while (index < size() && number(index) < to) ++index;
    const bool is_there = index < size() && number(index) == to;
    const std::int64_t sum = (is_there ? count(index) : 0) + more;
    if (sum < 0) return false;
    std::string pair;
    append_big_endian(pair, to);
    append_big_endian(pair, sum);
    bytes_.replace(index * kPairBytes, is_there ? kPairBytes : 0, pair, 0, sum == 0 ? 0 : kPairBytes);
    return true;
  }

  // The number that has `rank`, from 1, which becomes the rank among those of that number.
  std::int32_t find(std::int64_t& rank) const {
    std::size_t index = 0;
    for (; index + 1 < size() && rank > count(index); ++index) rank -= count(index);
    return number(index);
  }

 private:
  static constexpr std::size_t kPairBytes = sizeof(std::int32_t) + sizeof(std::int64_t);
  [[nodiscard]] std::string_view from(std::size_t index) const { return {&bytes_[index * kPairBytes], kPairBytes}; }

  std::string bytes_;
};

class PercentileCollector final : public Collector {
 public:
  PercentileCollector(const Field& field, Collecting& shared)
      : shared_(shared), rows_(*shared.rows), share_(std::llround(field.percent * kPartsPerPercent)) {}

  void add(const Record& record, const Value& value, State& state) override {
    const std::int32_t bucket = bucket_of(value);
    count(shared_.ensure_set(state, record.window), bucket, 1, state);
  }

  void subtract(const Record& record, const Value& value, State& state) override {
    const std::int32_t bucket = bucket_of(value);
    if (const std::optional<RowSet> set = shared_.set_of(state, record.window)) count(*set, bucket, -1, state);
  }

  void merge(const Record& record, State& state, const State& other) override {
    const RowSet into = *shared_.set_of(state, record.window);
    const RowSet from = *shared_.set_of(other, record.window);
    const Counts pages(rows_.get(from, kTotalsRow));
    for (std::size_t index = 0; index < pages.size(); ++index) move_row(page_row(pages.number(index)), from, into);
    move_row(kTotalsRow, from, into);
    state.result = result_of(into, Counts(rows_.get(into, kTotalsRow)));
  }

 private:
  // In whole numbers, so that the 99.9th percentile of 1,000 values is the 999th.
  static constexpr std::int64_t kPartsPerPercent = 10'000'000;
  static constexpr std::int64_t kParts = 100 * kPartsPerPercent;

  void count(const RowSet& set, std::int32_t bucket, std::int64_t more, State& state) {
    const std::string row = page_row(page_of(bucket));
    Counts page(rows_.get(set, row));
    if (!page.add(bucket, more)) return;
    Counts totals(rows_.get(set, kTotalsRow));
    totals.add(page_of(bucket), more);
    rows_.put(set, row, page.row());
    rows_.put(set, kTotalsRow, totals.row());
    state.result = result_of(set, totals);
  }

  void move_row(std::string_view row, const RowSet& from, const RowSet& into) {
    const Counts moved(rows_.get(from, row));
    Counts sum(rows_.get(into, row));
    for (std::size_t index = 0; index < moved.size(); ++index) sum.add(moved.number(index), moved.count(index));
    rows_.put(into, row, sum.row());
    rows_.put(from, row, {});
  }

  Value result_of(const RowSet& set, const Counts& totals) {
    const std::int64_t total = totals.total();
    if (total == 0) return {};
    const std::int64_t rounded_up = (total / kParts * share_) + (((total % kParts * share_) + kParts - 1) / kParts);
    std::int64_t rank = std::max<std::int64_t>(1, rounded_up);
    const Counts page(rows_.get(set, page_row(totals.find(rank))));
    return page.size() == 0 ? Value() : value_in(page.find(rank));
  }

  Collecting& shared_;
  ValueRows& rows_;
  std::int64_t share_;  // Of kParts.
};

}  // namespace

std::unique_ptr<Collector> make_percentile_collector(const Field& field, Collecting& shared) {
  return std::make_unique<PercentileCollector>(field, shared);
}

}  // namespace millrace::processors

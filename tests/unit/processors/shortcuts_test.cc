// Adding in place, panes, growing sessions, lists of sliding windows, and updates that overtake a suppression's
// backlog: each must give what the plain way gives, with less work.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "tests/unit/processors/counting_engine.h"
#include "tests/unit/processors/rig.h"
#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/fields.h"
#include "worker/expr/expression.h"

namespace millrace::processors {
namespace {

using enum FieldKind;
using Lines = std::vector<std::string>;
using serde::exact_format;
using serde::string_format;

// As a manifest's, with a count of its evaluations.
Function cel(const std::string& source, int* evaluations = nullptr) {
  const auto code = expr::Expression::compile(source, {"value", "window.start"});
  return {{{"f", code}}, [code, evaluations](const Record& record) {
            if (evaluations != nullptr) ++*evaluations;
            const Value start = Value::integer(record.window.value_or(Window{}).start);
            return code.evaluate({&record.value, &start});
          }};
}

// The same aggregation, without its way of adding in place.
class OnCopies final : public Aggregation {
 public:
  explicit OnCopies(AggregationPtr inner) : inner_(std::move(inner)) {}
  void start(const Record& record, CacheEntry& entry) const override { inner_->start(record, entry); }
  void add(const Record& record, CacheEntry& entry) const override { inner_->add(record, entry); }
  void subtract(const Record& record, CacheEntry& entry) const override { inner_->subtract(record, entry); }
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override {
    inner_->merge(record, entry, other);
  }

 private:
  AggregationPtr inner_;
};

StoreSpec store_for(const std::optional<Windows>& windows) {
  return windows ? windowed_store("totals", string_format(), exact_format(), *windows)
                 : key_value_store("totals", string_format(), exact_format());
}

Factory show_order_time() {
  return stateless([](Context& context, const Record& record) {
    context.forward(
        record.with_value(Value::list({record.value, Value::integer(context.order_time())}), record.old_value));
  });
}

Rig rig_of(const Aggregate& aggregate, const RigOptions& options) {
  return {{aggregate_stream(aggregate), show_order_time()}, {aggregate.store}, options};
}

std::vector<std::optional<Windows>> all_windows() {
  return {std::nullopt,
          Windows{.size = 20, .advance = 20, .grace = 5},
          Windows{.size = 40, .advance = 10},
          Windows{.size = 35, .advance = 10, .grace = 8},
          Windows{.size = 35, .advance = 10, .grace = 3, .offset = 4},
          Windows{.size = 40, .advance = 10, .grace = 3, .cumulates = true},
          Windows{.kind = WindowKind::kSession, .size = 4, .grace = 6},
          Windows{.kind = WindowKind::kSliding, .size = 25, .grace = 10}};
}

std::vector<AggregationPtr> all_aggregations() {
  const Predicate is_even = {{{"where", expr::Expression::compile("true", {})}},
                             [](const Record& record) { return record.value.field("id").as_int() % 2 == 0; }};
  const Folder add_digit = [](const Record& record, const Value& so_far) {
    const std::int64_t id = record.value.field("id").as_int();
    if (id % 37 == 0) throw expr::ValueError("no");
    return id % 41 == 0 || so_far.is_null() ? Value() : Value::integer(((so_far.as_int() * 3) + id) % 1000);
  };
  const Joiner join_digits = [](const Record&, const Value& left, const Value& right) {
    return Value::integer(left.as_int() + right.as_int() + 1);
  };
  return {counting(),
          by_fields({{"n", kCount},
                     {"even", kSum, cel("value.n"), {}, is_even},
                     {"sum", kSum, cel("value.n")},
                     {"avg", kAvg, cel("value.n")},
                     {"min", kMin, cel("value.n")},
                     {"max", kMax, cel("value.n")}}),
          by_fields({{"first", kFirst, cel("value.s")},
                     {"last", kLast, cel("value.s")},
                     {"least", kMinBy, cel("value.id"), cel("value.n")},
                     {"most", kMaxBy, cel("value.id"), cel("value.id % 3")}}),
          by_fields({{"mixed", kSum, cel("value.id % 9 == 0 ? decimal('1') : 0.25")}}),
          by_fields({{"by_window", kSum, cel("window.start + value.id")}}),
          folding([](const Record&) { return Value::integer(1); }, add_digit, {}, join_digits)};
}

// Mostly ordinary, and now and then at a limit or beyond it.
std::string any_value(std::mt19937& random, int id) {
  static constexpr std::array kOrdinary{"1", "2", "2.0", "-3", "0.1", "1.25", "1.50", "null"};
  static constexpr std::array kOdd{
      "9223372036854775807", "-9223372036854775807", "1e300", "1e-500", "0.30000000000000004", R"("text")", "1e399",
      "1152921504606846975"};
  const char* const number = (random() % 25 == 0 ? kOdd : kOrdinary).at(random() % kOdd.size());
  const std::size_t length = random() % 30 == 0 ? 600 + (random() % 3000) : random() % 20;
  return fmt::format(R"({{"id":{},"n":{},"s":"{}{}"}})", id, number, id, std::string(length, 'x'));
}

void compare(const std::optional<Windows>& windows, const AggregationPtr& aggregation, const RigOptions& options,
             unsigned seed) {
  StoreSpec store = store_for(windows);
  if (options.takes_early_records && windows) store.definition.lead_ms += 1000;
  Rig quick = rig_of({aggregation, store, windows, true}, options);
  Rig plain = rig_of({std::make_shared<OnCopies>(aggregation), store, windows, true, std::nullopt, true}, options);
  std::mt19937 random(seed);
  Millis now = 100;
  for (int id = 1; id <= 250; ++id) {
    now += random() % 60 == 0 ? 12 : static_cast<Millis>(random() % 2);
    const Millis time = now - static_cast<Millis>(random() % 8 == 0 ? random() % 25 : 0);
    const Millis order_time = now - static_cast<Millis>(random() % 12);
    const std::string key(1, static_cast<char>('a' + (random() % 3)));
    const std::string value = any_value(random, id);
    const std::string trace = std::to_string(id);
    const bool has_header = random() % 4 == 0;
    const auto fate = random() % 100;
    for (Rig* rig : {&quick, &plain}) {
      rig->headers.assign(has_header ? 1 : 0, {"trace", trace});
      rig->order_time = order_time;
      rig->send(key, value, time);
      if (fate < 2 || id == 250) rig->commit();
      if (fate == 2) rig->restart();
    }
    ASSERT_EQ(quick.take_output(), plain.take_output()) << "at record " << id;
  }
  EXPECT_EQ(quick.failures, plain.failures);
  EXPECT_EQ(quick.late, plain.late);
  EXPECT_EQ(quick.rows("totals"), plain.rows("totals"));
}

TEST(Shortcuts, ChangeNoResultItsOrderOrAFailure) {
  unsigned seed = 0;
  for (const std::optional<Windows>& windows : all_windows()) {
    for (const AggregationPtr& aggregation : all_aggregations()) {
      for (const bool early : {false, true}) {
        SCOPED_TRACE(++seed);
        compare(windows, aggregation, {.merges_updates = true, .max_entry_bytes = 6000, .takes_early_records = early},
                seed);
      }
    }
  }
}

TEST(Shortcuts, ListsOfSlidingWindowsChangeNoUpdate) {
  for (unsigned seed = 0; seed < 4; ++seed) compare(all_windows().back(), counting(), {}, seed);
}

TEST(Shortcuts, ARecordIsEvaluatedOnceForAllItsWindowsAndFields) {
  for (const Windows& windows :
       {Windows{.size = 6000, .advance = 100}, Windows{.size = 6000, .advance = 100, .cumulates = true}}) {
    int evaluations = 0;
    const Function n = cel("value.n", &evaluations);
    Rig rig = rig_of({by_fields({{"sum", kSum, n}, {"max", kMax, n}}), store_for(windows), windows},
                     {.merges_updates = true});
    rig.send("a", R"({"n":1})", 12'000);
    evaluations = 0;
    for (Millis time = 12'001; time < 12'100; ++time) rig.send("a", R"({"n":1.5})", time);
    rig.commit();
    EXPECT_EQ(evaluations, 99);
    const Lines output = rig.take_output();
    ASSERT_EQ(output.size(), 60U);
    EXPECT_EQ(output.back(), R"(a[12000,18000] [{"sum":149.5,"max":1.5},-1] @12099)");
  }
}

Rig final_counts(const Windows& windows, std::size_t slice_size) {
  const StoreSpec buffer = buffer_store("buffer", string_format());
  return {{aggregate_stream({counting(), store_for(windows), windows, true}),
           suppress_until_window_closes(windows, buffer), show_order_time()},
          {store_for(windows), buffer},
          {.merges_updates = true, .slice_size = slice_size}};
}

TEST(Shortcuts, UpdatesThatOvertakeClosingWindowsChangeNoFinalResult) {
  unsigned seed = 0;
  for (const std::optional<Windows>& windows : all_windows()) {
    if (!windows) continue;
    const auto results = [&](std::size_t slice_size) {
      Rig rig = final_counts(*windows, slice_size);
      std::mt19937 random(seed);
      for (Millis now = 100; now < 400; ++now) {
        rig.send(std::to_string(random() % 12), "1", now - static_cast<Millis>(random() % 4));
        if (random() % 60 != 0) continue;
        rig.commit();
        if (random() % 2 == 0) rig.finish_with_restarts();
      }
      rig.finish_with_restarts();
      return rig.take_output();
    };
    SCOPED_TRACE(++seed);
    const Lines whole = results(std::numeric_limits<std::size_t>::max());
    EXPECT_GT(whole.size(), 100U);
    EXPECT_EQ(results(5), whole);
  }
}

TEST(Shortcuts, WindowsThatCloseWithinACommitDoNotWaitInTheChangelog) {
  // Each window has 30 keys, which is three slices.
  Rig rig = final_counts({.size = 30, .advance = 30}, 10);
  for (Millis time = 0; time < 300; ++time) rig.send(std::to_string(time % 30), "1", time);
  rig.commit();
  EXPECT_EQ(rig.take_output().size(), 270U);
  EXPECT_EQ(rig.live_changelog_keys("buffer"), 30U);
}

// Rows that the store's engine reads or writes for 50 records of one commit, each of which changes `size` windows.
std::size_t sliding_operations(Millis size, bool merges_updates) {
  Work work;
  const Windows windows{.kind = WindowKind::kSliding, .size = size * 10};
  StoreSpec store = store_for(windows);
  store.definition.open_engine = [&](const std::string&) { return std::make_unique<CountingEngine>(work); };
  Rig rig({aggregate_stream({counting(), store, windows}), stateless([](Context&, const Record&) {})}, {store},
          {.merges_updates = merges_updates});
  Millis time = 100'000;
  for (Millis record = 0; record < size; ++record) rig.send("a", "1", time += 10);
  rig.restart();
  work = {};
  for (int record = 0; record < 50; ++record) rig.send("a", "1", time += 10);
  rig.commit();
  return work.operations;
}

TEST(Shortcuts, ASlidingWindowIsReadOnceInACommitHoweverManyRecordsChangeIt) {
  for (const bool merges_updates : {true, false}) {
    const std::size_t few = sliding_operations(20, merges_updates);
    const std::size_t many = sliding_operations(200, merges_updates);
    EXPECT_GE(many, 200U);
    // A scan, a lookup and a write for each window, and what the scan reads ahead. Not that for each record.
    EXPECT_LE(many, 6U * 200);
    EXPECT_LT(many / 200, few / 20);
  }
}

}  // namespace
}  // namespace millrace::processors

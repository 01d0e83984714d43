// The fields that remember many values: against a model in every window and on grouped tables, and what they cost.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/unit/processors/counting_engine.h"
#include "tests/unit/processors/rig.h"
#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/order_key.h"
#include "worker/plan/fields.h"
#include "worker/value/decimal.h"
#include "worker/value/json.h"

namespace millrace::processors {
namespace {

using enum FieldKind;
using Lines = std::vector<std::string>;
using Input = topology::steps::Aggregate::Input;
using serde::exact_format;
using serde::json_format;
using serde::string_format;

Function part(const char* name) {
  return [name](const Record& record) { return record.value.field(name); };
}

// A row with "bad" fails in the last field, after the others have staged their rows.
Field failing_field() {
  const Function unless_bad = [](const Record& record) {
    if (!record.value.field("bad").is_null()) throw expr::ValueError("bad");
    return Value();
  };
  return {"never", kCountDistinct, unless_bad};
}

struct App {
  std::vector<Field> fields;
  std::optional<Windows> windows = {};
  Input input = Input::kStream;
  serde::FormatPtr format = exact_format();
  RigOptions options = {};
  decltype(state::StoreDefinition::open_engine) open_values = {};
};

StoreSpec store_for(const std::string& name, const std::optional<Windows>& windows, const serde::FormatPtr& format) {
  return windows ? windowed_store(name, string_format(), format, *windows)
                 : key_value_store(name, string_format(), format);
}

// A table's rows are grouped by their "g".
Rig rig_of(const App& app) {
  const bool of_table = app.input == Input::kGroupedTable;
  const StoreSpec groups = store_for("groups", app.windows, app.format);
  StoreSpec values = topology::values_store("values", app.input, app.windows);
  values.definition.open_engine = app.open_values;
  const Aggregate aggregate{of_table ? by_fields_of_table(app.fields) : by_fields(app.fields), groups, app.windows,
                            false, values};
  if (app.input == Input::kStream) return {{aggregate_stream(aggregate)}, {groups, values}, app.options};
  if (!of_table) return {{aggregate_windowed_stream(aggregate)}, {groups, values}, app.options};
  const StoreSpec rows = store_for("rows", app.windows, exact_format());
  return {{table_source({rows, true}), table_group_by(part("g"), {}, string_format(), string_format()),
           aggregate_table(aggregate)},
          {rows, groups, values},
          app.options};
}

std::string json_in(const std::string& line) {
  const std::size_t start = line.find('{');
  return start == std::string::npos ? "null" : line.substr(start, line.rfind('}') + 1 - start);
}
std::string last_value(Rig& rig) {
  const Lines output = rig.take_output();
  return output.empty() ? "" : json_in(output.back());
}
Value last_field(Rig& rig, std::string_view name) { return Value::json(last_value(rig)).field(name).owned(); }

// The model. An event's `id` tells when it arrived.

struct Event {
  int id = 0;
  int n = 0;
  Millis time = 0;
};

std::string text_of(const Event& event, const std::string& more = "") {
  return fmt::format(R"({{"id":{},"n":{},"t":{}{}}})", event.id, event.n, event.time, more);
}

std::vector<Field> modelled_fields() {
  const Predicate is_odd = [](const Record& record) { return record.value.field("n").as_int() % 2 != 0; };
  return {{"top", kTopN, part("id"), part("n"), {}, 3},
          {"bottom", kBottomN, part("id"), part("n"), is_odd, 2},
          {"recent", kCollect, part("id"), {}, {}, 3},
          {"distinct", kCountDistinct, part("n")},
          {"oddDistinct", kCountDistinct, part("n"), {}, is_odd},
          {"about", kApproxCountDistinct, part("n")},
          {"p70", kPercentile, part("n"), {}, {}, 1, 70},
          {"odd", kCount, {}, {}, is_odd},
          {"min", kMin, part("n")},
          {"max", kMax, part("n")},
          failing_field()};
}

template <typename Measure>
Value ids_of(std::vector<Event> events, std::size_t most, const Measure& measure, bool reversed = false) {
  std::ranges::sort(events, {}, measure);
  std::vector<Value> ids;
  for (std::size_t i = 0; i < std::min(most, events.size()); ++i) ids.push_back(Value::integer(events[i].id));
  if (reversed) std::ranges::reverse(ids);
  return Value::list(ids);
}

Value modelled_result(const std::vector<Event>& events) {
  std::vector<Event> odd;
  std::vector<int> numbers;
  std::set<int> odd_numbers;
  for (const Event& event : events) {
    numbers.push_back(event.n);
    if (event.n % 2 == 0) continue;
    odd.push_back(event);
    odd_numbers.insert(event.n);
  }
  std::ranges::sort(numbers);
  const Value distinct = Value::integer(std::ssize(std::set<int>(numbers.begin(), numbers.end())));
  const bool none = numbers.empty();
  const std::pair<const char*, Value> results[] = {
      {"top", ids_of(events, 3, [](const Event& event) { return std::pair(-event.n, event.id); })},
      {"bottom", ids_of(odd, 2, [](const Event& event) { return std::pair(event.n, event.id); })},
      {"recent", ids_of(
                     events, 3, [](const Event& event) { return std::pair(-event.time, -event.id); }, true)},
      {"distinct", distinct},
      {"oddDistinct", Value::integer(std::ssize(odd_numbers))},
      {"about", distinct},
      {"p70", none ? Value() : Value::real(numbers[(((numbers.size() * 7) + 9) / 10) - 1])},
      {"odd", Value::integer(std::ssize(odd))},
      {"min", none ? Value() : Value::integer(numbers.front())},
      {"max", none ? Value() : Value::integer(numbers.back())},
      {"never", Value::integer(0)}};
  std::vector<expr::MapEntry> entries;
  for (const auto& [name, result] : results) entries.push_back({Value::string(name), result});
  return Value::map(entries);
}

// Lists each window's records with a plain `aggregate`, and computes the fields from those.
Rig model_of(const std::optional<Windows>& windows) {
  const auto joined = [](const Record&, const Value& left, const Value& right) {
    std::vector<Value> items(left.items().begin(), left.items().end());
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value::list(items);
  };
  const Folder add = [joined](const Record& record, const Value& list) {
    failing_field().value(record);
    return joined(record, list, Value::list({record.value}));
  };
  const Function compute = [](const Record& record) {
    if (record.value.is_null()) return Value();
    std::vector<Event> events;
    for (const Value& item : record.value.items()) {
      events.push_back({static_cast<int>(item.field("id").as_int()), static_cast<int>(item.field("n").as_int()),
                        item.field("t").as_int()});
    }
    return modelled_result(events);
  };
  const StoreSpec lists = store_for("lists", windows, exact_format());
  const AggregationPtr listing = folding([](const Record&) { return Value::list({}); }, add, {}, joined);
  return {{aggregate_stream({listing, lists, windows}), map_values(compute)}, {lists}};
}

int below(std::mt19937& random, int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); }

TEST(Collectors, AgreeWithAModelInEveryWindow) {
  const std::optional<Windows> kinds[] = {
      std::nullopt,
      Windows{.size = 40, .advance = 40, .grace = 10},
      Windows{.size = 40, .advance = 10},
      Windows{.size = 60, .advance = 20, .grace = 5, .offset = 7, .cumulates = true},
      Windows{.kind = WindowKind::kSliding, .size = 20, .grace = 40},
      Windows{.kind = WindowKind::kSliding, .size = 20},
      Windows{.kind = WindowKind::kSession, .size = 5, .grace = 40},
      Windows{.kind = WindowKind::kSession, .size = 6}};
  for (unsigned seed = 0; seed < 4 * std::size(kinds); ++seed) {
    std::mt19937 random(seed);
    const std::optional<Windows>& windows = kinds[seed / 4];
    const bool restarts = seed % 4 >= 2;
    Rig rig = rig_of({.fields = modelled_fields(),
                      .windows = windows,
                      .format = seed % 4 == 3 ? json_format() : exact_format(),
                      .options = {.slice_size = restarts ? 2U : 1000U}});
    Rig model = model_of(windows);
    Millis now = 0;
    for (int id = 0; id < 120; ++id) {
      now += below(random, 7);
      const Event event{id, below(random, 12) - 3,
                        std::max<Millis>(0, now - (below(random, 3) == 0 ? below(random, 30) : 0))};
      // One that fails must not let any window expire.
      const bool is_bad = below(random, 15) == 0;
      const std::string key = below(random, 4) == 0 ? "a" : "b";
      for (Rig* each : {&rig, &model})
        each->send(key, text_of(event, is_bad ? R"(,"bad":1)" : ""), is_bad ? now + 1000 : event.time);
      if (restarts) {
        rig.finish_with_restarts();
      } else if (below(random, 10) == 0) {
        rig.commit();
      }
      Lines got = rig.take_output();
      const Lines wanted = model.take_output();
      // The order of arrival within one millisecond of stream time does not outlast a restart, so ties may swap.
      const auto without_ties = [&](Lines lines) {
        for (std::string& line : lines) {
          const std::size_t start = line.find("\"top\"");
          if (restarts && windows && windows->kind == WindowKind::kSession && start != std::string::npos)
            line.erase(start, line.find("\"recent\"") - start);
        }
        return lines;
      };
      ASSERT_EQ(without_ties(got), without_ties(wanted)) << "seed " << seed << ", record " << id;
    }
    EXPECT_EQ(rig.failures.size(), model.failures.size());
  }
}

TEST(Collectors, AgreeWithAModelOnGroupedTables) {
  const Windows sessions{.kind = WindowKind::kSession, .size = 1'000'000};
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const bool is_windowed = seed % 4 == 1;
    const bool merges = seed % 4 == 2;
    Rig rig = rig_of({.fields = modelled_fields(),
                      .windows = is_windowed ? std::optional(sessions) : std::nullopt,
                      .input = Input::kGroupedTable,
                      .format = seed % 4 == 3 ? json_format() : exact_format(),
                      .options = {.merges_updates = merges}});
    std::map<std::string, std::pair<std::string, Event>> rows;  // With their groups, as results name them.
    std::map<std::string, std::string> results;
    for (int id = 0; id < 400; ++id) {
      const std::string key = fmt::format("k{}", below(random, 50));
      const std::optional<Window> window = is_windowed ? std::optional(Window{below(random, 2), 5}) : std::nullopt;
      const std::string bounds = window ? fmt::format("[{},5]", window->start) : "";
      const std::string group = below(random, 4) == 0 ? "x" : "y";
      const Event event{id, below(random, 12) - 3, id + below(random, 20)};
      // Groups grow, and then shrink.
      const bool deletes = below(random, 10) < (id % 200 < 100 ? 1 : 8);
      const bool is_bad = !deletes && below(random, 15) == 0;
      const std::string text = text_of(event, fmt::format(R"(,"g":"{}"{})", group, is_bad ? R"(,"bad":1)" : ""));
      rig.deliver(0,
                  {.key = Value::string(key),
                   .value = deletes ? Value() : Value::json(text),
                   .timestamp = event.time,
                   .window = window},
                  false);
      rows.erase(key + bounds);
      if (!deletes && !is_bad) rows[key + bounds] = {group + bounds, event};
      if (below(random, 12) == 0) {
        rig.restart();
      } else if (merges) {
        continue;
      }
      for (const std::string& line : rig.take_output()) results[line.substr(0, line.find(' '))] = json_in(line);
      for (const auto& [name, result] : results) {
        std::vector<Event> events;
        for (const auto& [row, member] : rows) {
          if (member.first == name) events.push_back(member.second);
        }
        if (result == "null" && events.empty()) continue;
        ASSERT_EQ(result, expr::to_json(modelled_result(events)))
            << "seed " << seed << ", change " << id << ", " << name;
      }
    }
    EXPECT_EQ(results.size(), is_windowed ? 4U : 2U);
  }
}

TEST(Collectors, KeepApartRecordsThatCameWithWindows) {
  const Windows windows{.size = 10, .advance = 10, .grace = 100};
  Rig rig = rig_of({{{"n", kCountDistinct, part("n")}}, windows, Input::kWindowedStream});
  const auto count_after = [&](Millis start, int n) {
    rig.deliver(0,
                {.key = Value::string("k"),
                 .value = Value::json(text_of({.n = n})),
                 .timestamp = start,
                 .window = Window{start, start + 10}},
                false);
    return last_field(rig, "n").as_int();
  };
  EXPECT_EQ((std::vector{count_after(0, 1), count_after(10, 1), count_after(0, 2), count_after(10, 1)}),
            (std::vector<std::int64_t>{1, 1, 2, 1}));
}

TEST(Collectors, TellEqualRowsOfATableApart) {
  Rig rig = rig_of({.fields = {{"all", kCollect, part("n"), {}, {}, 5},
                               {"first", kFirst, part("n")},
                               {"last", kLast, part("n")},
                               {"best", kMaxBy, part("n"), part("g")}},
                    .input = Input::kGroupedTable});
  rig.send("a", R"({"g":"x","n":1})", 1);
  rig.send("b", R"({"g":"x","n":2})", 2);
  rig.send("c", R"({"g":"x","n":1})", 3);
  rig.send("c", "null", 4);
  EXPECT_EQ(last_value(rig), R"({"all":[1,2],"first":1,"last":2,"best":1})");
  rig.send("c", R"({"g":"x","n":1})", 5);
  rig.send("a", "null", 6);
  EXPECT_EQ(last_value(rig), R"({"all":[2,1],"first":2,"last":1,"best":2})");
}

TEST(Collectors, LeaveNoRowsOnceATableIsEmpty) {
  Rig rig = rig_of({.fields = modelled_fields(), .input = Input::kGroupedTable});
  for (int id = 0; id < 40; ++id) rig.send(fmt::format("k{}", id), text_of({id, id}, R"(,"g":"x")"), id);
  rig.commit();
  for (int id = 0; id < 40; ++id) rig.send(fmt::format("k{}", id), "null", 50);
  rig.commit();
  EXPECT_EQ(last_value(rig), expr::to_json(modelled_result({})));
  EXPECT_EQ(rig.live_changelog_keys("values"), 1U);  // The counter.
}

TEST(Collectors, GroupsShareNoRowsAfterTheStoreOfValuesWasReplaced) {
  const StoreSpec groups = store_for("groups", {}, exact_format());
  const StoreSpec stores[] = {topology::values_store("old", Input::kStream, {}),
                              topology::values_store("new", Input::kStream, {})};
  std::size_t version = 0;
  const Factory aggregate = [&](Context& context) {
    return aggregate_stream({by_fields({{"n", kCountDistinct, part("n")}}), groups, {}, false, stores[version]})(
        context);
  };
  Rig rig({aggregate}, {groups, stores[0], stores[1]});
  rig.send("a", text_of({.n = 1}), 0);
  version = 1;
  rig.restart();
  rig.send("a", text_of({.n = 2}), 1000);
  rig.send("b", text_of({.n = 2}), 1000);
  EXPECT_EQ(last_value(rig), R"({"n":1})");
}

TEST(Collectors, FieldsMayBeAddedAndListsResized) {
  const StoreSpec groups = store_for("groups", {}, exact_format());
  const StoreSpec rows = store_for("rows", {}, exact_format());
  const StoreSpec values = topology::values_store("values", Input::kGroupedTable, {});
  std::vector<Field> fields = {{"rows", kCount}};
  const Factory aggregate = [&](Context& context) {
    return aggregate_table({by_fields_of_table(fields), groups, {}, false, values})(context);
  };
  Rig rig({table_source({rows, true}), table_group_by(part("g"), {}, string_format(), string_format()), aggregate},
          {rows, groups, values});
  const auto put = [&](int n) { rig.send(fmt::format("k{}", n), text_of({.n = n}, R"(,"g":"x")"), 0); };
  put(100);
  fields.push_back({"top", kTopN, part("n"), part("n"), {}, 1});
  rig.restart();
  for (int n = 20; n > 0; --n) put(n);
  EXPECT_EQ(last_value(rig), R"({"rows":21,"top":[20]})");
  fields.back().limit = 10;
  rig.restart();
  put(100);
  EXPECT_EQ(last_value(rig), R"({"rows":21,"top":[100,20,19,18,17,16,15,14,13,12]})");
  fields.back().limit = 2;
  rig.restart();
  put(0);
  EXPECT_EQ(last_value(rig), R"({"rows":22,"top":[100,20]})");
}

TEST(Collectors, ForgetAGroupInSlices) {
  class Forgetting final : public Processor {
   public:
    Forgetting(std::unique_ptr<Processor> aggregator, int& slices)
        : aggregator_(std::move(aggregator)), slices_(slices) {}
    void process(const Record& record) override { aggregator_->process(record); }
    void advance_time(Millis time) override {
      while (!aggregator_->forget("gone", time)) ++slices_;
    }

   private:
    std::unique_ptr<Processor> aggregator_;
    int& slices_;
  };
  const Aggregate aggregate{by_fields({{"n", kCountDistinct, part("n")}}),
                            store_for("groups", {}, exact_format()),
                            {},
                            false,
                            topology::values_store("values", Input::kStream, {})};
  int slices = 0;
  const Factory step = [&](Context& context) {
    return std::make_unique<Forgetting>(aggregate_stream(aggregate)(context), slices);
  };
  Rig rig({step}, {aggregate.store, *aggregate.values}, {.slice_size = 4});
  for (int n = 0; n < 20; ++n) rig.send("gone", text_of({.n = n}), 0);
  rig.send("kept", text_of({}), 0);
  rig.advance_time(1);
  rig.commit();
  EXPECT_EQ(slices, 4);
  EXPECT_EQ(rig.live_changelog_keys("values"), 2U);  // With the counter.
}

TEST(Collectors, RowsExpireWithTheirWindows) {
  for (const Windows& windows :
       {Windows{.size = 100, .advance = 100}, Windows{.kind = WindowKind::kSliding, .size = 100},
        Windows{.kind = WindowKind::kSession, .size = 100}}) {
    Rig rig = rig_of({.fields = {{"n", kCountDistinct, part("n")}}, .windows = windows, .options = {.slice_size = 4}});
    for (int n = 0; n < 30; ++n) rig.send("k", text_of({.n = n}), 1000 + n);
    rig.commit();
    EXPECT_GE(rig.rows("values"), 30U);
    rig.send("other", text_of({}), 1'000'000);
    const int slices = rig.finish_with_restarts();
    EXPECT_LE(rig.rows("values"), windows.kind == WindowKind::kSession ? 5U : 4U);  // Sessions note their retention.
    if (windows.kind != WindowKind::kSession) continue;
    EXPECT_GE(slices, 6);
    EXPECT_EQ(rig.live_changelog_keys("values"), rig.rows("values"));
  }
}

TEST(Collectors, ASessionKeepsValuesThatAreOlderThanItsRetention) {
  Rig rig = rig_of({{{"n", kCountDistinct, part("n")}}, Windows{.kind = WindowKind::kSession, .size = 10}});
  for (int id = 0; id < 100; ++id) rig.send("k", text_of({.n = id % 50}), Millis{id} * 9);
  EXPECT_EQ(last_value(rig), R"({"n":50})");
}

TEST(Collectors, MergeLargeSessionsInSlices) {
  Rig rig = rig_of({.fields = {{"n", kCountDistinct, part("n")}, failing_field()},
                    .windows = Windows{.kind = WindowKind::kSession, .size = 10, .grace = 100},
                    .options = {.slice_size = 5}});
  for (int n = 0; n < 50; ++n) {
    rig.send("k", text_of({.n = n}), 0);
    rig.send("k", text_of({.n = n + 30}), 20);
  }
  rig.send("k", text_of({}, R"(,"bad":1)"), 10);
  EXPECT_EQ(rig.finish_with_restarts(), 0);
  rig.send("k", text_of({.n = 0}), 20);
  EXPECT_EQ(last_field(rig, "n").as_int(), 51);

  rig.send("k", text_of({.n = 100}), 10);
  rig.send("k", text_of({.n = 101}), 21);
  EXPECT_TRUE(rig.take_output().empty());
  EXPECT_GE(rig.finish_with_restarts(), 8);
  EXPECT_EQ(rig.take_output(), (Lines{"k[0,0] null @0", "k[20,20] null @20", R"(k[0,20] {"n":81,"never":0} @20)",
                                      "k[0,20] null @20", R"(k[0,21] {"n":82,"never":0} @21)"}));
}

TEST(Collectors, AGroupOutgrowsOneChangelogEntry) {
  for (const Input input : {Input::kStream, Input::kGroupedTable}) {
    Rig rig = rig_of({.fields = {{"n", kCountDistinct, part("s")}, {"top", kTopN, part("id"), part("id"), {}, 2}},
                      .input = input,
                      .options = {.max_entry_bytes = 1000}});
    for (int id = 0; id < 300; ++id) {
      const std::string long_text = std::string(300, 'x') + std::to_string(id);
      rig.send(input == Input::kStream ? "x" : fmt::format("k{}", id),
               text_of({id}, fmt::format(R"(,"g":"x","s":"{}")", long_text)), id);
    }
    rig.restart();
    EXPECT_EQ(rig.failures, Lines{});
    EXPECT_EQ(last_value(rig), R"({"n":300,"top":[299,298]})");
  }
}

TEST(Collectors, ARowLeavesAlthoughThereIsNoRoomForTheValueThatMovesUp) {
  // The entry has room for one long text. Each field shows one once the row "a" has left.
  const std::string long_text(1200, 'x');
  struct Case {
    Field field;
    const char* hidden;
    const char* healed;
  };
  const Case cases[] = {{{"f", kTopN, part("s"), part("n"), {}, 2}, R"(["b"])", R"(["b","c"])"},
                        {{"f", kCollect, part("s"), {}, {}, 2}, R"(["b"])", R"(["c","b"])"},
                        {{"f", kMaxBy, part("s"), part("by")}, "null", R"("c")"}};
  for (const auto& [field, hidden, healed] : cases) {
    for (const auto& format : {exact_format(), json_format()}) {
      Rig rig = rig_of({.fields = {{"n", kCount}, {"max", kMax, part("n")}, field, {"text", kLast, part("text")}},
                        .input = Input::kGroupedTable,
                        .format = format,
                        .options = {.max_entry_bytes = 2000}});
      const auto put = [&](const char* key, int n, int by, const std::string& text) {
        rig.send(key, fmt::format(R"({{"g":"x","n":{},"by":{},"s":"{}"}})", n, by, text), n);
      };
      const auto result = [&] {
        const Value last = Value::json(last_value(rig)).owned();
        return fmt::format("{} {} {}", last.field("n").as_int(), last.field("max").as_int(),
                           expr::to_json(last.field("f")));
      };
      rig.send("text", fmt::format(R"({{"g":"x","text":"{}"}})", long_text), 0);
      put("a", 9, 9, "a");
      put("b", 8, 1, "b");
      put("long", 7, 8, long_text);
      put("c", 6, 7, "c");
      EXPECT_EQ(rig.failures, Lines{});

      rig.send("a", "null", 10);
      EXPECT_EQ(result(), fmt::format("4 8 {}", hidden));
      EXPECT_EQ(rig.failures.size(), 1U);
      rig.restart();
      rig.send("long", "null", 11);
      EXPECT_EQ(result(), fmt::format("3 8 {}", healed));
      EXPECT_EQ(rig.failures.size(), 1U);
    }
  }
}

TEST(Collectors, ATablesMaxTakesAnyNumberOfLongTexts) {
  Rig rig = rig_of(
      {.fields = {{"max", kMax, part("s")}}, .input = Input::kGroupedTable, .options = {.max_entry_bytes = 2000}});
  const auto text = [](char letter) { return std::string(400, letter); };
  for (char letter = 'a'; letter <= 'z'; ++letter)
    rig.send(std::string(1, letter), fmt::format(R"({{"g":"x","s":"{}"}})", text(letter)), 0);
  for (char letter = 'z'; letter >= 'a'; --letter) {
    EXPECT_EQ(last_value(rig), fmt::format(R"({{"max":"{}"}})", text(letter)));
    rig.send(std::string(1, letter), "null", 1);
  }
  EXPECT_EQ(rig.failures, Lines{});
}

TEST(Collectors, ATablesTopNTakesAnyCountOfLongTexts) {
  // A row of the changelog has room for three of the twenty texts that the result is chosen by.
  Rig rig = rig_of({.fields = {{"top", kTopN, part("id"), part("s"), {}, 20}},
                    .input = Input::kGroupedTable,
                    .options = {.max_entry_bytes = 2000}});
  std::mt19937 random(5);
  std::map<int, int> ranks;  // By row.
  for (int step = 0; step < 300; ++step) {
    const int row = static_cast<int>(random() % 40);
    if (random() % 3 == 0) {
      if (ranks.erase(row) == 0) continue;
      rig.send(std::to_string(row), "null", step);
    } else {
      const int rank = ranks[row] = static_cast<int>((random() % 100) * 1000) + step;
      // Some are short, so that a delete too can bring a longer one into the result than it takes out.
      const std::string text = fmt::format("{:06}{}", rank, std::string(rank % 2 == 0 ? 500 : 5, 'x'));
      rig.send(std::to_string(row), fmt::format(R"({{"g":"x","id":{},"s":"{}"}})", row, text), step);
    }
    std::vector<int> best;
    for (const auto& [id, rank] : ranks) best.push_back(id);
    std::ranges::sort(best, std::greater(), [&](int id) { return ranks[id]; });
    best.resize(std::min<std::size_t>(best.size(), 20));
    ASSERT_EQ(last_value(rig), fmt::format(R"({{"top":[{}]}})", fmt::join(best, ","))) << step;
    if (step % 7 == 0) rig.restart();
  }
  EXPECT_EQ(rig.failures, Lines{});
}

TEST(Collectors, AnOptionalByCountsAsItsContentInEveryField) {
  const Function by = [](const Record& record) {
    const Value n = record.value.field("n");
    return n.is_null() ? Value::empty_optional() : Value::optional(n);
  };
  for (const Input input : {Input::kStream, Input::kGroupedTable}) {
    Rig rig = rig_of({.fields = {{"top", kTopN, part("id"), by}, {"best", kMaxBy, part("id"), by}}, .input = input});
    for (const char* row : {R"({"g":"x","id":1})", R"({"g":"x","id":2,"n":5})", R"({"g":"x","id":3,"n":4})"})
      rig.send(input == Input::kStream ? "x" : row, row, 0);
    EXPECT_EQ(last_value(rig), R"({"top":[2],"best":2})");
    EXPECT_EQ(rig.failures, Lines{});
  }
}

TEST(Collectors, ARecordThatIsTooLargeReachesNoSketch) {
  Rig rig = rig_of({.fields = {{"about", kApproxCountDistinct, part("n")}, {"s", kLast, part("s")}},
                    .options = {.max_entry_bytes = 20'000}});
  rig.send("k", R"({"n":1})", 0);
  rig.send("k", fmt::format(R"({{"n":2,"s":"{}"}})", std::string(30'000, 'x')), 1);
  rig.send("k", R"({"n":1})", 2);
  EXPECT_EQ(rig.failures.size(), 1U);
  EXPECT_EQ(last_value(rig), R"({"about":1,"s":null})");
}

TEST(Collectors, CountEqualValuesOnceAndRefuseThoseWithNoOrder) {
  Rig rig = rig_of({{{"n", kCountDistinct, part("v")}, {"top", kTopN, part("by"), part("by"), {}, 3}}});
  for (const char* value : {"1", "1.0", "1e0", R"("1")", R"({"a":1,"b":2})", R"({"b":2.0, "a":1})", "null"}) {
    rig.send("k", fmt::format(R"({{"v":{}}})", value), 0);
  }
  EXPECT_EQ(last_value(rig), R"({"n":3,"top":[]})");
  for (const char* by : {"[1]", "2", R"("text")", "2.5"}) rig.send("k", fmt::format(R"({{"v":{0},"by":{0}}})", by), 0);
  EXPECT_EQ(last_value(rig), R"({"n":5,"top":[2.5,2]})");
  EXPECT_EQ(
      rig.failures,
      (Lines{"field top: [1] cannot be put in order",
             R"(field top: "text" cannot be put in order with the group's other values, which have another type)"}));
}

TEST(OrderKey, SortsAsExpressionsCompare) {
  const auto decimal = [](const char* text) { return *expr::parse_decimal(text); };
  const std::vector<Value> ascending[] = {
      {Value::real(-HUGE_VAL),
       decimal("-1e399"),
       Value::integer(INT64_MIN),
       Value::integer(-10),
       Value::real(-1.5),
       Value::integer(-1),
       Value::real(-0.05),
       Value::integer(0),
       Value::real(5e-324),
       Value::real(0.1),
       decimal("0.10000000000000000001"),
       Value::integer(1),
       decimal("1.01"),
       Value::integer(9),
       Value::integer(10),
       Value::integer(101),
       Value::integer(INT64_MAX - 1),
       Value::integer(INT64_MAX),
       Value::unsigned_integer(UINT64_MAX),
       Value::real(1e300),
       Value::real(HUGE_VAL)},
      {Value::timestamp({-1, 5}), Value::timestamp({0, 0}), Value::timestamp({0, 16}), Value::timestamp({1, 0})},
      {Value::duration(-5), Value::duration(9), Value::duration(10)},
      {Value::bytes(""), Value::bytes("\x01"), Value::bytes("\x01\x02"), Value::bytes("\xff")},
      {Value::boolean(false), Value::boolean(true)}};
  for (const std::vector<Value>& values : ascending) {
    for (std::size_t i = 1; i < values.size(); ++i)
      EXPECT_LT(order_key(values[i - 1]), order_key(values[i])) << expr::describe(values[i]);
  }
  EXPECT_EQ(order_key(Value::integer(100)), order_key(decimal("100.00")));
  EXPECT_EQ(order_key(Value::real(-0.0)), order_key(Value::integer(0)));
  EXPECT_THROW(order_key(Value::real(NAN)), expr::ValueError);
}

TEST(Collectors, OrderStringsThatStartAlike) {
  Rig rig =
      rig_of({.fields = {{"up", kBottomN, part("s"), part("s"), {}, 9}, {"down", kTopN, part("s"), part("s"), {}, 9}},
              .input = Input::kGroupedTable});
  for (const char* text : {"ab", "a\\u0000", "", "a", "b"})
    rig.send(fmt::format("k{}", text), fmt::format(R"({{"g":"x","s":"{}"}})", text), 0);
  EXPECT_EQ(last_value(rig), R"({"up":["","a","a\u0000","ab","b"],"down":["b","ab","a\u0000","a",""]})");
}

// The stated errors.

Value whole_value(const Record& record) { return record.value; }

void send_value(Rig& rig, Value value, Millis timestamp = 0) {
  rig.deliver(0, {.key = Value::string("k"), .value = std::move(value), .timestamp = timestamp}, false);
}

TEST(Collectors, ApproxCountDistinctKeepsItsErrorOnSkewedData) {
  constexpr int kGroups = 40;
  int close = 0;
  for (int group = 0; group < kGroups; ++group) {
    std::mt19937_64 random(static_cast<unsigned>(group));
    // A commit throws if the sketch takes more.
    Rig rig = rig_of({.fields = {{"n", kApproxCountDistinct, whole_value}},
                      .options = {.merges_updates = true, .max_entry_bytes = 16 * 1024}});
    std::set<std::int64_t> seen;
    const int records = group < 2 ? 120'000 : 150 * group;
    for (int i = 0; i < records; ++i) {
      // Zipf's law: each order of magnitude is as likely as the next.
      const auto rank =
          static_cast<std::int64_t>(std::pow(1e12, std::ldexp(static_cast<double>(random() >> 11U), -53)));
      seen.insert(rank);
      send_value(rig, Value::integer((rank * kGroups) + group));
      if (i == records / 2) rig.restart();
    }
    rig.commit();
    const double error = (last_field(rig, "n").to_double() / std::max(1.0, static_cast<double>(seen.size()))) - 1;
    close += seen.empty() || std::abs(error) <= 0.02 ? 1 : 0;
  }
  EXPECT_GE(close, kGroups * 95 / 100);
}

TEST(Collectors, ASketchDoesNotDependOnOrderMergesOrRestarts) {
  const Field about{"n", kApproxCountDistinct, whole_value};
  Rig plain = rig_of({.fields = {about}, .options = {.merges_updates = true}});
  Rig sessions = rig_of({.fields = {about},
                         .windows = Windows{.kind = WindowKind::kSession, .size = 10, .grace = 100},
                         .options = {.merges_updates = true}});
  constexpr int kValues = 7000;
  for (int n = 0; n < kValues; ++n) {
    send_value(plain, Value::integer(kValues - 1 - n));
    send_value(sessions, Value::integer(n), n < 5000 ? Millis{n} % 2 * 20 : 10);
    if (n % 450 == 0) sessions.restart();
  }
  plain.commit();
  sessions.commit();
  EXPECT_EQ(last_value(sessions), last_value(plain));
}

TEST(Collectors, PercentilesKeepTheirErrorOnSkewedData) {
  const int tenths[] = {0, 10, 250, 500, 900, 990, 999, 1000};
  std::vector<Field> fields;
  for (const int p : tenths) fields.push_back({std::to_string(p), kPercentile, whole_value, {}, {}, 1, p / 10.0});
  for (unsigned seed = 0; seed < 3; ++seed) {
    std::mt19937 random(seed);
    Rig rig = rig_of({.fields = fields, .options = {.merges_updates = true}});
    std::vector<double> numbers;
    for (int i = 1; i <= 1000; ++i) {
      // A Pareto tail on both sides of zero, or magnitudes from 1e-300 to 1e300.
      const double size = seed == 0 ? std::pow(10, (below(random, 60'000) / 100.0) - 300)
                                    : std::pow(1e6 / (1 + below(random, 1'000'000)), 3);
      const double number = below(random, 20) == 0 ? 0 : size * (below(random, 3) == 0 ? -1 : 1);
      numbers.push_back(number);
      send_value(rig, seed == 2 ? expr::to_decimal(Value::real(number)) : Value::real(number));
      if (i % 250 != 0) continue;
      rig.restart();
      std::ranges::sort(numbers);
      const Value result = Value::json(last_value(rig));
      for (const int p : tenths) {
        const double exact = numbers[static_cast<std::size_t>(std::max(1, ((i * p) + 999) / 1000) - 1)];
        EXPECT_NEAR(result.field(std::to_string(p)).to_double(), exact, std::abs(exact) * 0.005) << seed << " " << p;
      }
    }
  }
}

// What an update costs.

// Of 60 updates that each have a commit, after a restart. On a table, each takes the best row away.
Work work_at(int size, const Field& field, Input input) {
  Work work;
  Rig rig = rig_of(
      {.fields = {field}, .input = input, .options = {.merges_updates = true}, .open_values = [&](const std::string&) {
         return std::make_unique<CountingEngine>(work);
       }});
  const auto send = [&](int row, int n) {
    rig.send(input == Input::kStream ? "x" : fmt::format("k{}", row), text_of({row, n}, R"(,"g":"x")"), 0);
  };
  for (int row = 0; row < size; ++row) send(row, row);
  rig.restart();
  work = {};
  for (int i = 1; i <= 60; ++i) {
    send(size - i, -i);
    rig.commit();
  }
  return work;
}

TEST(Collectors, AnUpdateCostsNoMoreInAGroupTenTimesAsLarge) {
  const Field distinct{"n", kCountDistinct, part("n")};
  const std::pair<Field, Input> cases[] = {{distinct, Input::kStream},
                                           {distinct, Input::kGroupedTable},
                                           {{"n", kMax, part("n")}, Input::kGroupedTable},
                                           {{"n", kTopN, part("id"), part("n"), {}, 10}, Input::kGroupedTable},
                                           {{"n", kCollect, part("id"), {}, {}, 10}, Input::kGroupedTable}};
  for (const auto& [field, input] : cases) {
    const Work small = work_at(200, field, input);
    const Work large = work_at(2000, field, input);
    EXPECT_GT(small.operations, 60U);
    EXPECT_LE(small.operations, 60U * 16) << topology::name_of(field.kind);
    EXPECT_LE(large.operations, small.operations) << topology::name_of(field.kind);
    EXPECT_LE(large.bytes, small.bytes * 11 / 10) << topology::name_of(field.kind);
  }
}

TEST(Collectors, AValueThatASketchHasSeenWritesNothing) {
  Work work;
  Rig rig = rig_of({.fields = {{"n", kApproxCountDistinct, whole_value}},
                    .options = {.merges_updates = true},
                    .open_values = [&](const std::string&) { return std::make_unique<CountingEngine>(work); }});
  for (const bool again : {false, true}) {
    work = {};
    for (int n = 0; n < 3000; ++n) send_value(rig, Value::integer(n));
    rig.commit();
    EXPECT_LT(work.bytes, again ? 200U : 16U * 1024);
  }
}

}  // namespace
}  // namespace millrace::processors

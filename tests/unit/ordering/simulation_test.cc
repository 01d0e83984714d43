// Whatever the schedule, tasks on many partitions give what one task gives for the same records in timestamp order.
#include "tests/unit/ordering/simulation.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

namespace millrace::ordering {
namespace {

struct Case {
  const char* name;
  const char* flows;
  bool needs_watermarks = true;
};

// Topics a, b and c have keys k0 to k11. A value's `to` is another such key, and its `n` counts the records.
std::vector<Event> events_for(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Event> events;
  Millis time = 1'700'000'000'000;
  const auto key = [&] { return fmt::format("k{}", random() % (1 + (random() % 12))); };
  for (int n = 0; n < 300; ++n) {
    time += static_cast<Millis>(1 + (random() % (random() % 40 == 0 ? 100'000 : 2000)));
    // Topic b ends early, and c has each key once, at the start.
    const std::string topic = n < 12 ? "c" : n < 220 && random() % 3 == 0 ? "b" : "a";
    events.push_back(
        {topic, n < 12 ? fmt::format("k{}", n) : key(), fmt::format(R"({{"to":"{}","n":{}}})", key(), n), time});
  }
  // A stream join sends its last unmatched records only after a long pause.
  events.push_back({"a", "k0", R"({"to":"k0","n":-1})", time + 1'000'000});
  return events;
}

constexpr Case kCases[] = {
    {"tumbling", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {tumbling: 10s}},
        {count: {}}, {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"sessions", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {session: 5s}},
        {count: {}}, {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"sliding", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {sliding: 7s}},
        {count: {}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"rare_records", R"([{name: f, stream: {topic: a}, steps: [{filter: "value.n % 17 == 3"}, {groupBy: value.to},
        {window: {hopping: {size: 20s, advance: 5s}}}, {count: {}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"shifted_timestamps", R"([{name: t, table: {topic: b}}, {name: f, stream: {topic: a}, steps: [
        {map: {key: value.to, timestamp: "1600000000000 + (value.n < 0 ? 999 : value.n) * 1000"}},
        {join: {with: t, value: "[left.n, right.n]"}}, {to: {topic: out-joined}}, {window: {tumbling: 10s}},
        {count: {}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"windows_of_final_results", R"([{name: f, stream: {topic: a}, steps: [{window: {tumbling: 10s}},
        {count: {store: one}}, {suppress: {untilWindowCloses: {}}, name: first}, {toStream: {}}, {groupBy: "'all'"},
        {window: {tumbling: 10s}}, {aggregate: {store: two, fields: {n: {sum: value}}}}, {to: {topic: table}}]}])"},
    {"three_windows_in_a_row", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {tumbling: 5s}},
        {count: {store: one}}, {suppress: {untilWindowCloses: {}}, name: first}, {toStream: {}},
        {groupBy: string(value % 3)}, {window: {tumbling: 10s}}, {count: {store: two}},
        {suppress: {untilWindowCloses: {}}, name: second}, {toStream: {}}, {groupBy: "'all'"}, {window: {tumbling: 20s}},
        {aggregate: {store: three, fields: {n: {sum: value}}}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"regrouped_windows", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {tumbling: 10s}},
        {count: {store: one}}, {groupBy: "'all'"}, {aggregate: {store: two, fields: {n: {sum: value}}}}, {to: {topic: table}}]}])"},
    {"direct_table", R"([{name: t, table: {topic: b}}, {name: f, stream: {topic: a}, steps: [
        {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])",
     false},
    {"rekeyed_stream", R"([{name: t, table: {topic: b}}, {name: f, stream: {topic: a}, steps: [{selectKey: value.to},
        {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])"},
    {"table_rekeyed_twice", R"([{name: t, stream: {topic: b}, steps: [{selectKey: string(value.n)}, {repartition: {}},
        {selectKey: value.to}, {toTable: {}}]}, {name: f, stream: {topic: a}, steps: [
        {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])"},
    {"running_count", R"([{name: t, stream: {topic: b}, steps: [{groupBy: value.to}, {count: {}}]},
        {name: f, stream: {topic: a}, steps: [{selectKey: value.to}, {join: {with: t, value: "[left.n, right]"}}, {to: {topic: out}}]}])"},
    {"two_streams",
     R"([{name: s, stream: {topic: b}, steps: [{selectKey: value.to}]}, {name: f, stream: {topic: a}, steps: [
        {join: {with: s, type: outer, within: 4s, value: "[left, right]"}}, {to: {topic: out}}]}])"},
    {"two_tables", R"([{name: t, stream: {topic: b}, steps: [{selectKey: value.to}, {toTable: {}}]},
        {name: f, table: {topic: a}, steps: [{join: {with: t, value: "[left.n, right.n]"}}, {to: {topic: out}},
        {groupBy: 'string(value[1] % 3)'}, {count: {}}, {to: {topic: table}}]
}])"},
    {"dedupe", R"([{name: f, stream: {topic: a}, steps: [{selectKey: value.to},
        {dedupe: {id: "value.n % 2", within: 9s}}, {to: {topic: out}}]}])"},
    {"foreign_key", R"([{name: r, table: {topic: b}}, {name: l, table: {topic: c}, steps: [
        {join: {with: r, foreignKey: value.to, value: "[left.n, right.n]"}}]}, {name: f, stream: {topic: a}, steps: [
        {join: {with: l, type: left, value: "[left.n, right]"}}, {to: {topic: out}}]}])"},
    {"windows_behind_a_foreign_key", R"([{name: r, table: {topic: a}}, {name: l, table: {topic: c}, steps: [
        {join: {with: r, foreignKey: value.to, value: right.to}}, {toStream: {}}, {groupBy: value}, {window: {tumbling: 10s}},
        {count: {}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"own_sink", R"([{name: f, stream: {topic: a}, steps: [{selectKey: value.to}, {to: {topic: middle}}]},
        {name: g, stream: {topic: middle}, steps: [{window: {tumbling: 10s}}, {count: {}},
        {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"stream_joins_its_rekeyed_self",
     R"([{name: s, stream: {topic: a}}, {name: f, from: s, steps: [{selectKey: value.to},
        {join: {with: s, within: 4s, value: "[left.n, right.n]"}}, {to: {topic: out}}]}])"},
    {"rekeyed_stream_joins_its_own_count", R"([{name: s, stream: {topic: a}}, {name: t, from: s, steps: [{count: {}}]},
        {name: f, from: s, steps: [{selectKey: value.to}, {join: {with: t, value: "[left.n, right]"}}, {to: {topic: out}}]}])"},
    {"stream_joins_its_regrouped_count",
     R"([{name: s, stream: {topic: a}}, {name: t, from: s, steps: [{groupBy: value.to},
        {count: {}}]}, {name: f, from: s, steps: [{join: {with: t, value: "[left.n, right]"}}, {to: {topic: out}}]}])"},
};

class Simulated : public testing::TestWithParam<Case> {};

TEST_P(Simulated, GivesWhatOneTaskGives) {
  const auto graph = compile(GetParam().flows);
  int spoilt = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const std::vector<Event> events = events_for(seed);
    const Results expected = run_offline(graph, events);
    ASSERT_FALSE(expected.empty()) << "seed " << seed;
    ASSERT_EQ(simulate(graph, events, seed), expected) << "seed " << seed;
    if (spoilt == 0 && simulate(graph, events, seed, false) != expected) ++spoilt;
  }
  EXPECT_EQ(spoilt > 0, GetParam().needs_watermarks) << "without watermarks";
}

INSTANTIATE_TEST_SUITE_P(Topologies, Simulated, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(Simulation, ATaskDoesNotWaitForItself) {
  const char* const loops[] = {
      R"([{name: f, stream: {topic: [a, again]}, steps: [{filter: "value.n % 4 != 0"}, {set: {n: value.n + 1}},
          {selectKey: value.to}, {dedupe: {id: value.n, within: 0s}}, {to: {topic: again}}, {to: {topic: out}}]}])",
      R"([{name: t, table: {topic: c}}, {name: f, stream: {topic: a}, steps: [{join: {with: t, value: right}, name: one},
          {selectKey: value.to}, {join: {with: t, value: right}, name: two}, {to: {topic: out}}]}])",
      R"([{name: t, table: {topic: c}}, {name: j, from: t, steps: [{join: {with: t, foreignKey: value.to, value: right}}]},
          {name: f, stream: {topic: a}, steps: [{join: {with: j, value: right}}, {to: {topic: out}}]}])",
  };
  for (const char* flows : loops) {
    const auto graph = compile(flows);
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      const std::vector<Event> events = events_for(seed);
      ASSERT_EQ(simulate(graph, events, seed), run_offline(graph, events)) << flows << " seed " << seed;
    }
  }
}

}  // namespace
}  // namespace millrace::ordering

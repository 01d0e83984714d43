// `ttl`, `history` and `cogroup` on many partitions, against one task that gets the records in timestamp order.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/unit/ordering/simulation.h"

namespace millrace::ordering {
namespace {

constexpr int kKeys = 12;

struct Case {
  const char* name;
  const char* flows;
  Millis disorder_ms = 0;
  bool ends_everywhere = false;  // A much later record comes to every partition of topic a.
};

// As they arrive. Most keys end early, so that some partitions go quiet. Timestamps are even, and no two are equal.
std::vector<Event> events_for(const Case& app, const topology::Graph& graph, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::multimap<Millis, Event> arrivals;
  const bool has_second_topic = graph.source_topics().contains("b");
  Millis time = 1'700'000'000'000;
  for (int n = 0; n < 200; ++n) {
    time += 2 * static_cast<Millis>(1 + (random() % (random() % 40 == 0 ? 20'000 : 800)));
    const std::string key = fmt::format("k{}", random() % (n < 150 ? kKeys : 3));
    const std::string value = fmt::format(R"({{"to":"k{}","n":{}}})", random() % 5, n);
    const auto delay = static_cast<Millis>(random() % static_cast<std::uint64_t>(app.disorder_ms + 1));
    arrivals.emplace(time + delay, Event{has_second_topic && random() % 2 == 0 ? "b" : "a", key, value, time});
  }
  std::vector<Event> events;
  for (const auto& [arrival, event] : arrivals) events.push_back(event);
  for (int key = 0; key < kKeys && app.ends_everywhere; ++key)
    events.push_back({"a", fmt::format("k{}", key), R"({"to":"k0","n":1})", time + 1'000'000});
  return events;
}

constexpr Case kCases[] = {
    {"quiet_partitions_expire", R"([{name: t, table: {topic: a, store: {ttl: 7001ms}}, steps: [{to: {topic: out}}]}])"},
    {"lookups", R"([{name: t, table: {topic: b, store: {ttl: 7s}}, steps: [{to: {topic: changes}}]},
        {name: f, stream: {topic: a}, steps: [{selectKey: value.to},
        {join: {with: t, type: left, value: "[left.n, right]"}}, {to: {topic: out}}]}])"},
    {"rekeyed_count", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {count: {store: {ttl: 3001ms}}},
        {to: {topic: table}}, {toStream: {}}, {dedupe: {id: "null", within: 1s}}, {to: {topic: out}}]}])"},
    {"tombstones_keep_their_places", R"([{name: t, table: {topic: a, store: {ttl: 7001ms}}, steps: [{toStream: {}},
        {map: {key: "'all'", value: "value == null ? 1000 : value.n"}},
        {stateful: {init: "0", update: "(state * 31 + value) % 1000003"}}, {to: {topic: out}}]}])"},
    {"two_tables", R"([{name: t, table: {topic: b, store: {ttl: 5001ms}}},
        {name: u, table: {topic: a, store: {ttl: 9001ms}}, steps: [
        {join: {with: t, type: outer, value: "[left, right]", store: {ttl: 4003ms}}}, {to: {topic: out}},
        {groupBy: "'all'"}, {count: {}}, {to: {topic: table}}]}])"},
    {"foreign_key", R"([{name: t, table: {topic: b, store: {ttl: 9001ms}}}, {name: u, table: {topic: a}, steps: [
        {join: {with: t, foreignKey: value.to, value: "[left.n, right.n]"}}, {to: {topic: table}}]}])"},
    {"sorted_count", R"([{name: f, stream: {topic: a}, steps: [{sort: {grace: 5s}}, {groupBy: value.to},
        {count: {store: {ttl: 3001ms}}}, {toStream: {}}, {dedupe: {id: "null", within: 1s}}, {to: {topic: out}}]}])",
     5000},
    {"late_versions", R"([{name: t, table: {topic: b, store: {history: 10s}}}, {name: f, stream: {topic: a}, steps: [
        {join: {with: t, type: left, grace: 5s, value: "[left.n, right]"}}, {to: {topic: out}}]}])",
     4000, true},
    {"late_versions_behind_a_repartition", R"([{name: t, table: {topic: b, store: {history: 10s}}},
        {name: f, stream: {topic: a}, steps: [{selectKey: value.to},
        {join: {with: t, type: left, grace: 5s, value: "[left.n, right]"}}, {to: {topic: out}}]}])",
     4000, true},
    {"windows_after_a_grace", R"([{name: t, table: {topic: b, store: {history: 6s}}}, {name: f, stream: {topic: a},
        steps: [{join: {with: t, grace: 5s, value: right}}, {groupBy: value.to}, {window: {tumbling: 10s}},
        {aggregate: {init: "0", add: acc + value.n}}, {to: {topic: table}}]}])"},
    {"versions_of_a_count", R"([{name: t, stream: {topic: b}, steps: [{groupBy: value.to},
        {count: {store: {history: 20s, ttl: 9001ms}}}]}, {name: f, stream: {topic: a}, steps: [
        {map: {timestamp: timestamp - 8000}}, {join: {with: t, type: left, value: "[left.n, right]"}},
        {to: {topic: out}}]}])"},
    {"cogroup_in_order", R"([{name: s, stream: {topic: b}, steps: [{groupBy: value.to}]}, {name: f, stream: {topic: a},
        steps: [{cogroup: {init: "0", add: {f: "(acc * 31 + value.n) % 1000003", s: "(acc * 37 + value.n) % 1000003"}}},
        {to: {topic: table}}]}])"},
    {"cogroup_in_sessions", R"([{name: s, stream: {topic: b}, steps: [{selectKey: value.to}]},
        {name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {session: 4s, grace: 5s}},
        {cogroup: {init: "0", add: {f: acc + 1, s: acc + 1000}, merge: left + right}},
        {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])",
     4000, true},
};

class Tables : public testing::TestWithParam<Case> {};

TEST_P(Tables, GiveWhatOneTaskGives) {
  const auto graph = compile(GetParam().flows);
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const std::vector<Event> arrivals = events_for(GetParam(), *graph, seed);
    std::vector<Event> in_order = arrivals;
    std::ranges::stable_sort(in_order, {}, &Event::timestamp);
    ASSERT_EQ(simulate(graph, arrivals, seed), run_offline(graph, in_order)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Topologies, Tables, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace millrace::ordering

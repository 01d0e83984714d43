// `sort` and `stateful` on many partitions, against one task that gets the records in timestamp order.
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
  const char* steps;  // DIGEST and SILENCE stand for the steps below.
  Millis disorder_ms = 0;
  bool ends_everywhere = false;  // A much later record comes to every partition.
  bool needs_watermarks = true;
};

// It depends on each of a key's records, and on their order.
constexpr const char* kDigest =
    R"({aggregate: {init: "0", add: "(acc * 31 + value.n + 1) % 1000003"}}, {to: {topic: table}})";
// Timestamps are even, so no deadline falls on a record's.
constexpr const char* kSilence = R"({stateful: {init: "0", update: "value.n % 11 == 0 ? null : state + value.n",
    emit: "value.n % 3 == 0 ? [value.merge({'n': previous})] : []",
    timeout: {after: 7001ms, emit: "[{'n': state, 'to': 'k' + string(state % 5)}]"}}})";

std::string flows_of(std::string steps, const std::string& others = "") {
  for (const auto& [name, text] : std::map<std::string, std::string>{{"DIGEST", kDigest}, {"SILENCE", kSilence}}) {
    if (const std::size_t at = steps.find(name); at != std::string::npos) steps.replace(at, name.size(), text);
  }
  return "[" + others + "{name: f, stream: {topic: a}, steps: [" + steps + "]}]";
}

// As they arrive. Half of the keys end early, so that some partitions go quiet.
std::vector<Event> events_for(const Case& app, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::multimap<Millis, Event> arrivals;
  Millis time = 1'700'000'000'000;
  for (int n = 0; n < 200; ++n) {
    time += 2 * static_cast<Millis>(1 + (random() % (random() % 40 == 0 ? 20'000 : 800)));
    const std::uint64_t key = random() % (n < 120 ? kKeys : 2);
    const std::string value = fmt::format(R"({{"to":"k{}","n":{}}})", random() % 5, n);
    const auto delay = static_cast<Millis>(random() % static_cast<std::uint64_t>(app.disorder_ms + 1));
    arrivals.emplace(time + delay, Event{"a", fmt::format("k{}", key), value, time});
  }
  std::vector<Event> events;
  for (const auto& [arrival, event] : arrivals) events.push_back(event);
  for (int key = 0; key < kKeys && app.ends_everywhere; ++key)
    events.push_back({"a", fmt::format("k{}", key), R"({"to":"k0","n":1})", time + 1'000'000});
  return events;
}

constexpr Case kCases[] = {
    {"sort_then_fold", "{sort: {grace: 5s}}, DIGEST", 5000, true, false},
    {"sort_then_repartition_then_fold", "{sort: {grace: 5s}}, {groupBy: value.to}, DIGEST", 5000},
    {"sort_then_two_repartitions",
     "{sort: {grace: 5s}}, {selectKey: string(value.n)}, {repartition: {}}, {groupBy: value.to}, DIGEST", 5000},
    {"repartition_then_sort", "{selectKey: value.to}, {repartition: {}}, {sort: {grace: 5s}}, DIGEST", 5000},
    {"sort_without_grace", "{sort: {grace: 0s}}, {groupBy: value.to}, DIGEST"},
    {"sort_then_windows", R"({sort: {grace: 5s}}, {groupBy: value.to}, {window: {tumbling: 10s}}, DIGEST,
        {suppress: {untilWindowCloses: {}}}, {to: {topic: out}})",
     5000},
    {"running_total", R"({selectKey: value.to}, {stateful: {init: "0", update: state + value.n}}, {to: {topic: out}})"},
    {"timeouts_in_quiet_partitions", "SILENCE, {to: {topic: out}}"},
    {"timeouts_behind_a_repartition", "{selectKey: value.to}, SILENCE, {to: {topic: out}}"},
    {"timeouts_among_the_records", R"(SILENCE, {selectKey: value.to},
        {stateful: {init: "0", update: "(state * 31 + value.n) % 1000003"}, name: digest}, {to: {topic: out}})"},
    {"timeouts_in_windows", R"({selectKey: value.to}, SILENCE, {groupBy: value.to}, {window: {tumbling: 10s}},
        {count: {}}, {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}})"},
    {"sort_then_timeouts", "{sort: {grace: 5s}}, SILENCE, {to: {topic: out}}", 5000},
    {"sort_then_repartition_then_timeouts", "{sort: {grace: 5s}}, {selectKey: value.to}, SILENCE, {to: {topic: out}}",
     5000},
};

class PerKey : public testing::TestWithParam<Case> {};

TEST_P(PerKey, GivesWhatOneTaskGives) {
  const auto graph = compile(flows_of(GetParam().steps));
  bool spoilt = false;
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    const std::vector<Event> arrivals = events_for(GetParam(), seed);
    std::vector<Event> in_order = arrivals;
    std::ranges::stable_sort(in_order, {}, &Event::timestamp);
    const Results expected = run_offline(graph, in_order);
    ASSERT_FALSE(expected.empty()) << "seed " << seed;
    ASSERT_EQ(simulate(graph, arrivals, seed), expected) << "seed " << seed;
    spoilt = spoilt || simulate(graph, arrivals, seed, false) != expected;
  }
  EXPECT_EQ(spoilt, GetParam().needs_watermarks) << "without watermarks";
}

INSTANTIATE_TEST_SUITE_P(Topologies, PerKey, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

constexpr Case kJoinCases[] = {
    {"sort", "{sort: {grace: 5s}}", 5000, true},
    {"repartition_then_sort", "{selectKey: value.to}, {repartition: {}}, {sort: {grace: 5s}}", 5000, true},
    {"sort_then_state", R"({sort: {grace: 5s}}, {stateful: {update: value}})", 5000, true},
    {"timeouts", "SILENCE", 0, true},
    {"timeouts_behind_a_repartition", "{selectKey: value.to}, SILENCE", 0, true},
};

class JoinAfter : public testing::TestWithParam<Case> {};

TEST_P(JoinAfter, MeetsTheRowThatOneTaskMeets) {
  const std::string join = R"(, {join: {with: t, type: left, value: "[left.n, right]"}}, {to: {topic: out}})";
  const auto graph = compile(flows_of(GetParam().steps + join, "{name: t, table: {topic: b}}, "));
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    // Each row comes in order, at an odd time, and so some at a time-out's very deadline.
    std::vector<Event> arrivals;
    Millis latest = 0;
    for (const Event& event : events_for(GetParam(), seed)) {
      if (event.timestamp > latest && latest > 0 && event.timestamp - latest < 500'000) {
        for (Millis time = latest + 1; time < event.timestamp; time += 1000)
          arrivals.push_back({"b", fmt::format("k{}", arrivals.size() % 5), std::to_string(time), time});
      }
      latest = std::max(latest, event.timestamp);
      arrivals.push_back(event);
    }
    std::vector<Event> in_order = arrivals;
    std::ranges::stable_sort(in_order, {}, &Event::timestamp);
    ASSERT_EQ(simulate(graph, arrivals, seed), run_offline(graph, in_order)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Topologies, JoinAfter, testing::ValuesIn(kJoinCases),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace millrace::ordering

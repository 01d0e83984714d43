#include "tests/chaos/data/apps.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/base/murmur2.h"
#include "tests/chaos/data/service.h"
#include "tests/fakes/manifest.h"
#include "tests/fakes/virtual_time.h"
#include "worker/engine/executable.h"
#include "worker/testkit/driver.h"

namespace millrace::chaos {
namespace {

// Topics a, b and c have keys k0 to k7. A value's `to` is another such key, and its `n` counts the records.
constexpr int kKeys = 8;
struct Manifest {
  const char* name;
  const char* flows;
  InputTraits input{};
};
constexpr Manifest kManifests[] = {
    {"stateless", R"([{name: f, stream: {topic: a}, steps: [{filter: "value.n % 5 != 0"}, {to: {topic: out}}]}])"},
    // The digest depends on each of the key's records, and on their order.
    {"history", R"([{name: f, stream: {topic: a}, steps: [{to: {topic: out}}, {aggregate: {store: kept, init: "[0, 0]",
        add: "[acc[0] + 1, (acc[1] * 31 + value.n + 1) % 1000003]"}}, {to: {topic: table}}]}])"},
    {"two_stores",
     R"([{name: s, stream: {topic: a}}, {name: f, from: s, steps: [{count: {store: kept}}, {to: {topic: table}}]},
        {name: g, from: s, steps: [{window: {tumbling: 10s}}, {count: {store: open}},
        {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"direct_table",
     R"([{name: t, table: {topic: b, store: kept}}, {name: f, stream: {topic: a}, steps: [
        {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])",
     {.deletes = true}},
    {"global_table", R"([{name: t, globalTable: {topic: c}}, {name: f, stream: {topic: a}, steps: [
        {join: {with: t, key: value.to, value: "[left.n, right.n]"}}, {to: {topic: out}}]}])"},
    {"direct_streams", R"([{name: s, stream: {topic: b}}, {name: f, stream: {topic: a}, steps: [
        {join: {with: s, within: 6s, value: "[left.n, right.n]"}}, {to: {topic: out}}]}])"},
    {"regrouped_count", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {count: {store: kept}},
        {to: {topic: table}}]}])"},
    {"tumbling",
     R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {tumbling: 10s, retention: 24h}},
        {count: {store: kept}}, {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"hopping", R"([{name: f, stream: {topic: a}, steps: [{filter: "value.n % 3 == 1"}, {groupBy: value.to},
        {window: {hopping: {size: 10s, advance: 5s}}}, {count: {}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"cumulating", R"([{name: f, stream: {topic: a}, steps: [{filter: "value.n % 3 == 1"}, {groupBy: value.to},
        {window: {cumulate: {size: 10s, step: 5s}, offset: -1s}}, {count: {}}, {to: {topic: table}},
        {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"out_of_order",
     R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {tumbling: 10s, grace: 5s}},
        {count: {}}, {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])",
     {.disorder_ms = 4000}},
    {"sessions", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {session: 5s}},
        {count: {}}, {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"windows_of_final_results", R"([{name: f, stream: {topic: a}, steps: [{window: {tumbling: 10s}},
        {count: {store: one}}, {suppress: {untilWindowCloses: {}}, name: first}, {toStream: {}}, {groupBy: "'all'"},
        {window: {tumbling: 10s}}, {aggregate: {store: two, fields: {n: {sum: value}}}}, {to: {topic: table}}]}])"},
    {"rekeyed_stream",
     R"([{name: t, table: {topic: b, store: kept}}, {name: f, stream: {topic: a}, steps: [
        {selectKey: value.to}, {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])",
     {.deletes = true}},
    {"repartitioned_table",
     R"([{name: t, table: {topic: b, store: kept, repartition: true}}, {name: f, stream: {topic: a}, steps: [
        {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])",
     {.deletes = true, .scattered = true}},
    {"regrouped_table",
     R"([{name: s, stream: {topic: a}, steps: [{to: {topic: out}}]}, {name: t, table: {topic: b},
        steps: [{groupBy: value.to}, {aggregate: {store: sums, init: "0", add: acc + value.n, subtract: acc - value.n}},
        {filter: value != 0}, {to: {topic: table}}]}])",
     {.deletes = true}},
    {"ranked", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {aggregate: {store: best, fields: {
        top: {topN: {count: 3, by: "value.n % 3", value: value.n}}, one: {minBy: {by: "value.n % 2", value: value.n}},
        recent: {collect: {value: value.n, limit: 3}}}}}, {to: {topic: table}}]}])"},
    {"distinct_in_sessions",
     R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {session: 3s, grace: 5s}},
        {aggregate: {fields: {keys: {countDistinct: key + string(value.n % 5)}, about: {approxCountDistinct: value.n},
        median: {percentile: {of: value.n, p: 50}}}}}, {to: {topic: table}}]}])",
     {.disorder_ms = 4000}},
    {"distinct_in_windows", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {sliding: 8s}},
        {aggregate: {fields: {odd: {countDistinct: "value.n % 7", where: "value.n % 2 == 1"},
        p90: {percentile: {of: value.n, p: 90}}}}}, {to: {topic: table}}]}])"},
    {"ranked_table",
     R"([{name: s, stream: {topic: a}, steps: [{to: {topic: out}}]}, {name: t, table: {topic: b},
        steps: [{groupBy: value.to}, {aggregate: {store: best, fields: {most: {max: value.n},
        kinds: {countDistinct: "value.n % 3"}, top: {topN: {count: 2, by: "value.n % 2", value: value.n}}}}},
        {filter: value.kinds != 0}, {to: {topic: table}}]}])",
     {.deletes = true}},
    {"ranked_counts", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to}, {window: {tumbling: 10s}},
        {count: {store: one}}, {mapValues: "[key, value]"}, {groupBy: "'all'"}, {aggregate: {store: two, fields: {
        top: {topN: {count: 3, by: "value[1]", value: value}}}}}, {to: {topic: table}}]}])"},
    {"running_count", R"([{name: t, stream: {topic: b}, steps: [{groupBy: value.to}, {count: {store: kept}}]},
        {name: f, stream: {topic: a}, steps: [{selectKey: value.to}, {join: {with: t, value: "[left.n, right]"}},
        {to: {topic: out}}]}])"},
    {"two_streams", R"([{name: s, stream: {topic: b}, steps: [{selectKey: value.to}]}, {name: f, stream: {topic: a},
        steps: [{join: {with: s, type: outer, within: 4s, value: "[left, right]"}}, {to: {topic: out}}]}])"},
    {"dedupe", R"([{name: f, stream: {topic: a}, steps: [{selectKey: value.to},
        {dedupe: {id: "value.n % 2", within: 9s}}, {to: {topic: out}}]}])"},
    {"sorted_history",
     R"([{name: f, stream: {topic: a}, steps: [{sort: {grace: 5s}}, {groupBy: value.to}, {aggregate: {store: kept,
        init: "0", add: "(acc * 31 + value.n + 1) % 1000003"}}, {to: {topic: table}}]}])",
     {.disorder_ms = 4000}},
    {"timeouts", R"([{name: f, stream: {topic: a}, steps: [{stateful: {store: totals, init: "0",
        update: "value.n % 7 == 0 ? null : state + value.n", timeout: {after: 6s, emit: "[-state]"}}}, {to: {topic: out}}]}])"},
    {"rekeyed_timeouts", R"([{name: f, stream: {topic: a}, steps: [{selectKey: value.to}, {stateful: {store: totals,
        init: "0", update: state + value.n, timeout: {after: 6s, emit: "[-state]"}}}, {to: {topic: out}},
        {groupBy: "'all'"}, {window: {tumbling: 10s}}, {count: {}}, {to: {topic: table}}]}])"},
    {"expiring_table",
     R"([{name: t, table: {topic: b, store: {name: kept, ttl: 15s}}, steps: [{to: {topic: out-rows}}]},
        {name: f, stream: {topic: a}, steps: [{join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])",
     {.deletes = true}},
    {"expiring_counts", R"([{name: f, stream: {topic: a}, steps: [{groupBy: value.to},
        {aggregate: {store: {name: counts, ttl: 6s}, fields: {n: {count: {}}, keys: {countDistinct: "value.n % 4"}}}},
        {toStream: {}}, {filter: "value != null"}, {groupBy: "'all'"},
        {aggregate: {init: "0", add: acc + value.n * 100 + value.keys}}, {to: {topic: table}}]}])"},
    {"versions",
     R"([{name: t, table: {topic: b, store: {name: rows, history: 20s}}}, {name: f, stream: {topic: a}, steps: [
        {selectKey: value.to}, {join: {with: t, type: left, grace: 5s, value: "[left, right]"}}, {to: {topic: out}}]}])",
     {.deletes = true, .disorder_ms = 4000}},
    {"cogroup", R"([{name: s, stream: {topic: b}}, {name: f, stream: {topic: a}, steps: [{groupBy: value.to},
        {window: {session: 5s}}, {cogroup: {init: "0", add: {f: acc + 1, s: acc + 1000}, merge: left + right}},
        {to: {topic: table}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    // The last flow only has the routed topics made.
    {"routed", R"([{name: f, stream: {topicPattern: "[ab]"}, steps: [{selectKey: value.to}, {repartition: {}},
        {setHeaders: {from: topic}}, {set: {from: headers.from}}, {removeHeaders: [from]}, {remove: [to]},
        {to: {topicFrom: topic, topicPrefix: out-}}]},
        {name: g, from: f, steps: [{filter: "false"}, {to: {topic: out-a}}, {to: {topic: out-b}}]}])"},
    {"pattern_windows", R"([{name: f, stream: {topicPattern: "[ab]"}, steps: [{window: {tumbling: 10s}}, {count: {}},
        {suppress: {untilWindowCloses: {}}}, {to: {topic: out}}]}])"},
    {"called_history", R"([{name: f, stream: {topic: a}, steps: [{call: {url: "http://s.test/{value.n}",
        value: value.n + response}}, {to: {topic: out}}, {aggregate: {store: kept, init: "0",
        add: "(acc * 31 + value) % 1000003"}}, {to: {topic: table}}]}])"},
    {"called_join",
     R"([{name: t, table: {topic: b, store: kept}}, {name: f, stream: {topic: a}, steps: [
        {call: {url: "http://s.test/{value.n % 12}", cache: 1s, value: "[value.n, response]"}},
        {join: {with: t, type: left, value: "[left, right]"}}, {to: {topic: out}}]}])",
     {.deletes = true}},
    {"called_streams", R"([{name: s, stream: {topic: b}}, {name: f, stream: {topic: a}, steps: [
        {call: {url: "http://s.test/{value.n}", value: value.n + response}},
        {join: {with: s, within: 6s, value: "[left, right.n]"}}, {to: {topic: out}}]}])"},
    {"called_windows", R"([{name: f, stream: {topic: a}, steps: [{call: {url: "http://s.test/{value.n}", value: value}},
        {groupBy: value.to}, {window: {tumbling: 10s}}, {count: {store: one}}, {suppress: {untilWindowCloses: {}}},
        {toStream: {}}, {call: {url: "http://s.test/{value}", value: value + response}, name: again}, {to: {topic: out}},
        {groupBy: "'all'"}, {window: {tumbling: 10s}}, {aggregate: {store: two, fields: {n: {sum: value}}}},
        {to: {topic: table}}]}])"},
    {"foreign_key", R"([{name: r, table: {topic: b, store: kept}}, {name: l, table: {topic: c}, steps: [
        {join: {with: r, foreignKey: value.to, value: "[left.n, right.n]"}}]}, {name: f, stream: {topic: a}, steps: [
        {join: {with: l, type: left, value: "[left.n, right]"}}, {to: {topic: out}}]}])"},
};

std::string key_in(int partition, int partitions) {
  for (int number = 0;; ++number) {
    std::string key = fmt::format("k{}", number);
    if (kafka::partition_for(key, partitions) == partition) return key;
  }
}

}  // namespace

const std::vector<App>& apps() {
  static const std::vector<App> all = [] {
    std::vector<App> compiled;
    for (const auto& [name, flows, input] : kManifests) {
      const auto written = fakes::compile_flows(flows);
      const auto graph = written->reading({{"/[ab]/", {"a", "b"}}});
      compiled.push_back({name, input, written, graph, topology::executable(graph)});
    }
    return compiled;
  }();
  return all;
}

std::vector<InputEvent> make_input(const App& app, int partitions, std::mt19937_64& random) {
  const auto topics = app.graph->source_topics();
  const auto key = [&] {
    const std::uint64_t among = 1 + (random() % kKeys);
    return fmt::format("k{}", random() % among);
  };
  std::multimap<Millis, InputEvent> arrivals;
  Millis time = 1'700'000'000'000;
  const int count = 20 + static_cast<int>(random() % 60);
  for (int n = 0; n < count; ++n) {
    const std::uint64_t longest_step = random() % 20 == 0 ? 100'000 : 3000;
    time += static_cast<Millis>(1 + (random() % longest_step));
    InputEvent event{"a", key(), fmt::format(R"({{"to":"{}","n":{}}})", key(), n), time};
    // Topic c has each key once, at the start, and b ends early.
    if (n < kKeys && topics.contains("c")) {
      event.topic = "c";
      event.key = fmt::format("k{}", n);
    } else if (topics.contains("b") && n < count * 3 / 4 && random() % 3 == 0) {
      event.topic = "b";
      if (app.input.deletes && random() % 4 == 0) event.value.reset();
    }
    const std::uint64_t delay = random() % static_cast<std::uint64_t>(app.input.disorder_ms + 1);
    arrivals.emplace(time + static_cast<Millis>(delay), std::move(event));
  }
  std::vector<InputEvent> input;
  for (auto& [arrival, event] : arrivals) input.push_back(std::move(event));
  // They all fall in one window, which never closes.
  time = ((time / 10'000) + 100) * 10'000;
  for (int partition = 0; partition < partitions; ++partition)
    input.push_back({"a", key_in(partition, partitions), R"({"to":"k0","n":1000})", ++time});
  return input;
}

void OutputCollector::add(std::string_view topic, NullableBytes key, std::string_view window, NullableBytes value,
                          Millis timestamp) {
  const std::string row = fmt::format("{} {}", key.value_or("null"), window);
  if (topic.starts_with("out")) {
    records_[std::string(topic)].push_back(fmt::format("{} = {} at {}", row, value.value_or("null"), timestamp));
  } else if (topic.starts_with("table") && value) {
    rows_[{std::string(topic), row}] = *value;
  } else {
    rows_.erase({std::string(topic), row});
  }
}

Lines OutputCollector::lines() const {
  Lines all = records_;
  for (const auto& [row, value] : rows_) all[row.first].push_back(fmt::format("{} = {}", row.second, value));
  for (auto& [topic, lines] : all) std::ranges::sort(lines);
  return all;
}

bool is_compared(const state::StoreDefinition& store) { return store.name.starts_with("kept"); }

void add_rows(const state::StoreReader& store, Lines& rows) {
  for (const state::Row& row : store.read({}).rows) {
    std::vector<std::string>& lines = rows[store.definition().name];
    std::string line = fmt::format("{} {} = {:?} at {}", row.id.key, row.id.time, row.value, row.timestamp);
    const auto place = std::ranges::upper_bound(lines, line);
    lines.insert(place, std::move(line));
  }
}

Expected run_offline(const App& app, std::vector<InputEvent> input) {
  std::ranges::sort(input, {}, &InputEvent::timestamp);
  OutputCollector collector;
  topology::Driver driver(
      app.written, {.wall_clock = fakes::VirtualTime::kWallClockAtStart, .answer_call = answer_call},
      [&](const topology::DriverOutput& output) {
        const std::string window = output.window ? fmt::format("{},{},", output.window->start, output.window->end) : "";
        collector.add(output.topic, output.key, window, output.value, output.timestamp);
      });
  for (const InputEvent& event : input) driver.pipe({event.topic, event.key, event.value, event.timestamp});
  Expected expected{collector.lines()};
  for (const topology::Subtopology& part : app.graph->layout().subtopologies) {
    for (const state::StoreDefinition& store : part.stores) {
      if (is_compared(store)) add_rows(*driver.store(store.name), expected.state);
    }
  }
  return expected;
}

}  // namespace millrace::chaos

// What an edit does to each store, topic and worker, and what the app's record remembers of it.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <utility>

#include "common/api/compatibility.h"
#include "common/api/lineage.h"
#include "tests/fakes/manifest.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/group/admission_rules.h"

namespace millrace::runtime {
namespace {

using api::TopologyDescription;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;

const std::string kOut = ", {to: {topic: out}}";
const std::string kCount = "{count: {store: s}}";
const std::string kOthers = ", {name: u, table: {topic: others, store: u}}";

std::string stream(const std::string& steps, const std::string& name = "f", const std::string& source = "topic: in") {
  return fmt::format("{{name: {}, stream: {{{}}}, steps: [{}]}}", name, source, steps);
}
std::string table(const std::string& steps, const std::string& store = "t") {
  return fmt::format("{{name: g, table: {{topic: rows, store: {}}}, steps: [{}]}}", store, steps);
}
std::string fields(const std::string& list) { return "{aggregate: {store: s, fields: {" + list + "}}}"; }
std::string grouped(const std::string& step) { return table("{groupBy: value.g}, " + step); }
std::string join(const std::string& arguments) { return "{join: {with: u, value: left, " + arguments + "}}"; }

// Flows may be followed by a line break and other fields of the spec.
std::shared_ptr<const topology::Graph> graph_of(const std::string& flows) {
  const std::size_t end = std::min(flows.find('\n'), flows.size());
  return fakes::compile_flows("[" + flows.substr(0, end) + "]" + flows.substr(end));
}
TopologyDescription app_of(const std::string& flows) { return topology::description_of(*graph_of(flows)); }

// As in "s kept, t filled; stop".
std::string summary_of(const api::Change& change) {
  constexpr std::array kWords = {"kept", "filled", "empty", "removed", "refused"};
  std::string text;
  for (const auto& [name, store] : change.stores) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, kWords.at(static_cast<std::size_t>(store.outcome)));
  }
  if (change.refusal()) return text;
  return text + (!change.emptied_topics.empty() ? "; empty first" : change.why_all_stop ? "; stop" : "; roll");
}

struct Case {
  std::string before;
  std::string after;
  std::string summary;
  std::string words = {};  // Of the refusal.
};

void check(std::initializer_list<Case> cases) {
  for (const auto& [before, after, summary, words] : cases) {
    SCOPED_TRACE(before + "\nto " + after);
    const api::Change change = api::compare(app_of(before), app_of(after));
    EXPECT_EQ(summary_of(change), summary);
    EXPECT_THAT(change.refusal().value_or(""), HasSubstr(words));
    for (const std::string* same : {&before, &after}) {
      EXPECT_THAT(summary_of(api::compare(app_of(*same), app_of(*same))), testing::EndsWith("; roll"));
    }
  }
}

TEST(Change, WhatAStreamHasAddedUpIsKeptUnlessItWouldBeMisread) {
  const std::string sum = fields("x: {sum: value.a}");
  const auto windowed = [](const std::string& window) { return stream("{window: {" + window + "}}, " + kCount); };
  const auto stateful = [](const std::string& more) {
    return stream("{stateful: {store: s, update: value" + more + "}}");
  };
  const auto joined = [](const std::string& arguments) {
    return stream(join("store: j, " + arguments)) + ", " + stream("", "u", "topic: others");
  };
  check({
      {stream(sum), stream("{filter: value.a > 0}, {mapValues: value}, " + sum), "s kept; roll"},
      {stream(sum), stream(fields("x: {sum: value.b, where: value.b > 0}")), "s kept; roll"},
      {stream("{groupBy: value.a}, " + sum), stream("{groupBy: value.b}, " + sum), "s kept; roll"},
      {stream(sum), stream(fields("x: {sum: value.a}, y: {max: value.a}")), "s kept; stop"},
      {stream(sum), stream(fields("y: {countDistinct: value.a}")), "s kept, s-values empty; stop"},
      {stream(sum), stream(fields("x: {max: value.a}")), "s refused",
       "field x would go on as max from what it holds as sum"},
      {stream(fields("x: {max: value.a}")), stream(fields("x: {max: value.b}")), "s refused", "another expression"},
      {stream(fields("x: {collect: {value: key, limit: 2}}")), stream(fields("x: {collect: {value: key, limit: 3}}")),
       "s refused", "collect of 3"},
      {stream(fields("x: {percentile: {of: value, p: 50}}")), stream(fields("x: {percentile: {of: value, p: 90}}")),
       "s kept, s-values kept; roll"},
      {stream(sum), stream("{reduce: {store: s, add: acc + value}}"), "s refused",
       "from aggregate with fields to reduce"},
      {stream("{toTable: {store: s}}"), stateful(""), "s refused", "from table to stateful"},
      {stateful(""), stateful(", timeout: {after: 1h}"), "s kept, s-timeouts empty; stop"},
      {stateful(", timeout: {after: 2h}"), stateful(", timeout: {after: 1h}"), "s kept, s-timeouts kept; roll"},
      {stream(kCount), stream("{count: {store: {name: s, ttl: 1h, history: 1h}}}"),
       "s kept, s-expiry empty, s-history empty; stop"},
      {windowed("tumbling: 1h"), windowed("tumbling: 1h, offset: 5m"), "s refused", "would change"},
      {windowed("calendar: day"), windowed("calendar: day, timeZone: Europe/Paris"), "s refused",
       "windows would change"},
      {stream(kCount), stream(kCount, "f", "topic: in, repartition: true"), "s refused", "input would change"},
      {stream("{groupBy: value}, " + kCount), stream("{groupBy: value}, " + kCount, "f", "topicPattern: 'i.*'"),
       "s kept; stop"},
      {stream("{groupBy: value}, " + kCount), stream("{groupBy: value}, " + kCount, "f", "topicPattern: 'o.*'"),
       "s refused"},
      {joined("within: 1m"), joined("within: 1m, grace: 1m"), "j-left kept, j-pending kept, j-right kept; roll"},
      {joined("within: 1m"), joined("within: 1m, type: left"), "j-left refused, j-pending kept, j-right refused"},
      {joined("within: {before: 1m}"), joined("within: {after: 1m}"),
       "j-left refused, j-pending kept, j-right refused"},
  });
}

TEST(Change, AStoreWithoutAChangelogIsKeptOnlyOnItsDiskAndUnderItsRetention) {
  const auto windowed = [](const std::string& window, const std::string& store = "changelog: false") {
    return stream("{window: {tumbling: 1h, " + window + "}}, {count: {store: {name: s, " + store + "}}}");
  };
  const auto joined = [](const std::string& grace) {
    return stream(join("store: {name: j, changelog: false}, within: 1m, grace: " + grace)) + ", " +
           stream("", "u", "topic: others");
  };
  const std::string in_memory = "changelog: false, engine: memory";
  check({
      {windowed("grace: 1m"), windowed("grace: 1h"), "s refused", "from 3660000ms to 7200000ms"},
      {windowed("retention: 3h"), windowed("retention: 2h"), "s refused", "no changelog"},
      {joined("1s"), joined("2s"), "j-left refused, j-pending kept, j-right refused", "retention"},
      {windowed("grace: 1m, retention: 2h"), windowed("grace: 1h, retention: 2h"), "s kept; roll"},
      {windowed("grace: 1m", "changelog: true"), windowed("grace: 1h", "changelog: true"), "s kept; roll"},
      {windowed("grace: 1m", in_memory), windowed("grace: 1h", in_memory), "s kept; roll"},
  });
  const TopologyDescription app = app_of(windowed("grace: 1m"));
  TopologyDescription without_retention = app;
  without_retention.stores.at("s").meaning.value().step = "count";
  const api::Change upgrade = api::compare(without_retention, app);
  EXPECT_EQ(summary_of(upgrade), "s kept; roll");
  EXPECT_THAT(upgrade.stores.at("s").why, HasSubstr("no changelog"));
}

TEST(Change, WhatIsMadeFromTablesIsFilledOrAgreesWithThem) {
  const std::string sum = fields("x: {sum: value.a}");
  const std::string counted = "{groupBy: value.g}, " + kCount;
  const auto limited = [&](int least) {
    return table("{filter: value.a > params.least}, " + counted) + fmt::format("\n  params: {{least: {}}}", least);
  };
  const std::string by_key = join("foreignKey: value.u");
  check({
      {table(""), grouped(kCount), "s filled, t kept; stop"},
      {table(""), grouped(fields("x: {max: value.a}")), "s filled, s-values filled, t kept; stop"},
      {grouped(kCount), grouped("{count: {store: r}}"), "r filled, s removed, t kept; empty first"},
      {grouped(kCount), table("{groupBy: ' value .g'}, " + kCount + kOut), "s kept, t kept; roll"},
      {grouped(kCount), table("{groupBy: value.h}, " + kCount), "s refused, t kept", "fills it anew"},
      {grouped(kCount), table("{filter: value.a > 0}, " + counted), "s refused, t kept", "take back"},
      {table("{remove: [a]}, " + counted), table("{remove: [b]}, " + counted), "s refused, t kept"},
      {limited(1), limited(2), "s refused, t kept"},
      {grouped(sum), grouped(fields("x: {sum: value.b}")), "s refused, t kept", "subtract other values"},
      {grouped(sum), grouped(fields("x: {sum: value.a}, y: {count: {}}")), "s refused, t kept", "never added"},
      {grouped(fields("x: {sum: value.a}, y: {count: {}}")), grouped(sum), "s kept, t kept; stop"},
      {table("") + kOthers, table(join("store: j")) + kOthers, "j filled, t kept, u kept; stop"},
      {table(join("store: j")) + kOthers, table("{filter: value.a > 0}, " + join("store: j")) + kOthers,
       "j refused, t kept, u kept"},
      {table(join("store: j")) + kOthers, table(join("store: j, type: left")) + kOthers, "j refused, t kept, u kept"},
      {table("") + kOthers, table(by_key) + kOthers, "g-join-subscriptions filled, t kept, u kept; stop"},
      {table(by_key) + kOthers, table(join("foreignKey: value.v")) + kOthers,
       "g-join-subscriptions refused, t kept, u kept"},
      {table(by_key) + kOthers, table(by_key + ", " + counted) + kOthers,
       "g-join filled, g-join-subscriptions kept, s filled, t kept, u kept; empty first"},
      {stream("{toTable: {store: t}}, " + counted), stream("{toTable: {store: r}}, " + counted),
       "r empty, s refused, t removed", "other rows"},
      {stream(""), stream("{toTable: {store: t}}, " + counted), "s empty, t empty; stop"},
  });
}

TEST(Change, AStoreIsNotFilledWhereItsRowsCannotBeHadOrWouldCountTwice) {
  const std::string counted = ", {groupBy: value}, " + kCount;
  const std::string windowed = "{window: {tumbling: 1m}}, {count: {store: t}}";
  const std::string made = "{groupBy: value}, {count: {store: t}}";
  const std::string updates = ", {toStream: {}}, {count: {store: n}}";
  const std::string sibling = ", {name: h, from: g, steps: [{count: {store: n}}]}";
  check({
      {stream(windowed), stream(windowed + counted), "s refused, t kept", "in windows"},
      {stream(made), stream(made + counted), "s filled, t kept; stop"},
      {stream(made), stream(made + ", {groupBy: key.size()}, " + kCount), "s refused, t kept", "reads `key`"},
      {table("", "{name: t, changelog: false}"), table("{groupBy: value}, " + kCount, "{name: t, changelog: false}"),
       "s refused, t kept", "no changelog"},
      {grouped(kCount + updates), grouped("{count: {store: r}}" + updates), "n kept, r refused, s removed, t kept",
       "a second time"},
      {table("{groupBy: value}") + sibling,
       table("{groupBy: value}") + sibling + ", {name: i, from: g, steps: [" + kCount + "]}",
       "n kept, s refused, t kept", "shares its groupBy"},
      {table(""), table("", "r"), "r refused, t removed", "already read from rows"},
      {stream("", "g", "topic: rows"), table(""), "t refused", "already read from rows"},
      {stream(""), stream("") + ", " + table(""), "t empty; stop"},
  });
}

TEST(Change, ATableWithATtlIsATableLikeAnyOther) {
  const std::string counted = "{groupBy: value.g}, " + kCount;
  const std::string expiring = "{name: t, ttl: 1h}";
  const std::string latest = "{toTable: {store: " + expiring + "}}";
  const std::string by_key = "foreignKey: value.u, store: {name: j, ttl: 1h}";
  check({
      {table("", expiring), table(counted, expiring), "s filled, t kept, t-expiry kept; stop"},
      {table(counted), table(counted, expiring), "s kept, t kept, t-expiry empty; stop"},
      {table(counted, expiring), table(counted), "s kept, t kept, t-expiry removed; stop"},
      {stream(latest), stream(latest + ", " + counted), "s filled, t kept, t-expiry kept; stop"},
      {stream(latest + ", {toStream: {}}" + kOut), stream("{to: {topic: out}}"), "t removed, t-expiry removed; stop"},
      {table("", expiring) + kOthers, table(join("store: j"), expiring) + kOthers,
       "j filled, t kept, t-expiry kept, u kept; stop"},
  });
  const api::Change change =
      api::compare(app_of(table(join(by_key)) + kOthers), app_of(table(join(by_key) + ", " + counted) + kOthers));
  EXPECT_EQ(change.stores.at("s").why, "from j");
}

TEST(Change, PatternsAreToldApartByHowTheyStart) {
  const auto rows = [](const std::string& source) { return "{name: g, table: {store: t, " + source + "}}"; };
  const std::string events = stream("", "f", "topicPattern: 'events-.*'");
  check({
      {events, events + ", " + rows("topicPattern: 'rows-.*'"), "t empty; stop"},
      {events, rows("topicPattern: 'events-a.*'"), "t refused", "already read"},
      {rows("topicPattern: 'a-.*'"), rows("topicPattern: 'b-.*'"), "t refused", "input would change"},
      {rows("topic: a-1"), rows("topicPattern: 'a-.*'"), "t kept; stop"},
      {rows("topicPattern: 'a-1.*'"), rows("topicPattern: 'a-.*'"), "t kept; stop"},
      {rows("topic: a-1") + ", " + stream("", "f", "topic: a-2"), rows("topicPattern: 'a-.*'"), "t refused",
       "already read from a-2"},
  });
}

TEST(Change, TheQueueOfACallStartsAnewWithAnotherInput) {
  const std::string call = "{call: {url: 'http://rates.test/now'}}" + kOut;
  const api::Change change = api::compare(app_of(stream(call)), app_of(stream(call, "f", "topic: more")));
  EXPECT_EQ(summary_of(change), "f-call empty; stop");
  EXPECT_THAT(change.idle_subtopologies, ElementsAre("f"));
}

// In C++, a table's filter may have a store while the table has none.
TEST(Change, AStoreWithNoneAboveItNeedsTheWholeTopic) {
  TopologyDescription next = app_of(table(""));
  next.stores.at("t").meaning->role = api::Meaning::Role::kDerived;
  EXPECT_EQ(summary_of(api::compare(app_of(stream("", "g", "topic: rows")), next)), "t refused");
  EXPECT_EQ(summary_of(api::compare(app_of(stream("")), next)), "t empty; stop");
}

TEST(Change, ResultsThatWaitAreNotLost) {
  const auto held = [](const std::string& how, const std::string& store = "s") {
    return stream("{window: {tumbling: 1m}}, {count: {store: " + store + "}}" + how + kOut);
  };
  const std::string limit = ", {suppress: {timeLimit: 1m}}";
  const std::string closing = ", {suppress: {untilWindowCloses: {}}}";
  const std::string call = "{call: {url: 'http://rates.test/now'}}, " + kCount;
  const std::string route = "{to: {topicFrom: \"'out-' + key\", topicPrefix: out-}}";
  check({
      {stream("{sort: {grace: 1m}}, " + route), stream(route), "f-sort refused", "never reach topic out-*"},
      {stream("{sort: {grace: 1m}}, " + route), stream(route, "f", "topic: more"), "f-sort removed; stop"},
      {held(limit), held(", {suppress: {timeLimit: 0s}}"), "f-suppress kept, s kept; roll"},
      {held(""), held(closing), "f-suppress empty, s kept; stop"},
      {held(limit), held(closing), "f-suppress refused, s kept", "timeLimit to suppress untilWindowCloses"},
      {held(limit), held(""), "f-suppress refused, s kept", "would never reach topic out"},
      {held(limit), held(closing, "r"), "f-suppress empty, r empty, s removed; stop"},
      {held(limit), stream(""), "f-suppress removed, s removed; stop"},
      {stream("{sort: {grace: 1m}}, " + kCount), stream(kCount), "f-sort refused, s kept", "never reach store s"},
      {stream(call), stream(kCount), "f-call removed, s kept; stop"},
  });
  EXPECT_THAT(api::compare(app_of(stream(call)), app_of(stream(kCount))).idle_subtopologies, ElementsAre("f"));
}

TEST(Change, ARepartitionTopicIsEmptiedIfItsRecordsWouldBeLostOrMisread) {
  const auto around = [](const std::string& before, const std::string& after) {
    return stream(before + "{repartition: {}}" + after + kOut);
  };
  const std::string doubled = "{mapValues: value * 2}";
  check({
      {around("", ""), stream("{to: {topic: out}}"), "; empty first"},
      {around("", ""), around(doubled + ", ", ""), "; roll"},
      {around("", ""), around("", ", " + doubled), "; roll"},
      {around(doubled + ", ", ""), around("", ", " + doubled), "; empty first"},
      {around("", ", {to: {topic: more}}"), around("", ""), "; empty first"},
      {around("", ", " + kCount), around("", ", {count: {store: r}}"), "r empty, s removed; empty first"},
      {around("", ""), stream("{repartition: {}}" + kOut, "f", "topic: in, key: long"), "; empty first"},
  });
}

TEST(Change, ARenameKeepsTheStateOrIsRefused) {
  const std::string by_team = "{groupBy: value}, ";
  const std::string renamed = "{count: {store: {name: r, renamedFrom: s}}}";
  const auto all_parts = [](const std::string& store) {
    return stream("{aggregate: {store: {ttl: 1h, " + store + "}, fields: {x: {countDistinct: value}}}}");
  };
  check({
      {stream("{count: {}}"), stream("{count: {}}", "g"), "f-count removed, g-count refused", "{renamedFrom: f-count}"},
      {stream("{count: {}}"), stream("{count: {store: {renamedFrom: f-count}}}", "g"), "g-count kept; stop"},
      {stream("{count: {}}"), stream(kCount, "g"), "f-count removed, s empty; stop"},
      {stream(by_team + kCount), stream(by_team + renamed), "r kept; stop"},
      {stream(renamed), stream("{count: {store: r}}"), "r kept; roll"},
      {stream(renamed), stream(kCount), "s kept; stop"},
      {all_parts("name: s"), all_parts("name: r, renamedFrom: s"), "r kept, r-expiry kept, r-values kept; stop"},
      {grouped(kCount), table("{groupBy: value.g}, " + kCount, "{name: r, renamedFrom: t}"), "r kept, s kept; stop"},
      {stream("{count: {store: q}}"), stream(renamed), "q removed, r refused", "no such store, only q"},
      {stream(kCount), stream(renamed) + ", " + stream(kCount, "g"), "r refused, s kept", "another store has too"},
      {stream(kCount), stream("{window: {tumbling: 1m}}, " + renamed), "r refused", "kind would change"},
  });
}

// Lets versions in as a worker does.
class Record : public testing::Test {
 protected:
  api::Change start(const std::string& flows, const std::set<std::string>& unmissed = {}) {
    graph = graph_of(flows)->continuing(history_for(app_of(flows), record, unmissed));
    const TopologyDescription version = topology::description_of(*graph);
    api::Change change = api::compare(record.description, version, unmissed);
    if (change.refusal()) return change;
    const TopologyDescription next = api::with_lineage(record.description, version, change, record.generation);
    require_same_lineage(version, next);
    const assignment::AppRecord before = std::exchange(record, with_version(record, next, {}));
    left_behind = api::stores_left_behind(before.description, record.description);
    EXPECT_EQ(api::parse_description(to_text(record.description)), record.description);
    return change;
  }
  [[nodiscard]] std::string storage_of(const std::string& store) const {
    return graph->store(store)->definition.storage_name();
  }

  assignment::AppRecord record{.generation = "g"};
  std::shared_ptr<const topology::Graph> graph;
  std::set<std::string> left_behind;
};

TEST_F(Record, AStoreThatComesBackIsANewOneUnlessItHasMissedNothing) {
  start(stream(kCount));
  start(stream(""));
  EXPECT_THAT(left_behind, ElementsAre("s"));
  EXPECT_EQ(summary_of(start(stream(kCount), {"s"})), "s kept; stop");
  EXPECT_EQ(storage_of("s"), "s");
  for (const char* storage : {"s-2", "s-3"}) {
    start(stream(""));
    EXPECT_EQ(summary_of(start(stream("{window: {tumbling: 1m}}, " + kCount))), "s empty; stop");
    EXPECT_EQ(storage_of("s"), storage);
  }
  EXPECT_THAT(record.description.own_topics, ElementsAre("app-s-2-changelog", "app-s-3-changelog", "app-s-changelog"));
}

TEST_F(Record, ARenamedStoreKeepsItsTopicsAndItsOldNameIsFreeLater) {
  const auto named = [](const std::string& store) {
    return stream("{groupBy: value}, {count: {store: " + store + "}}");
  };
  start(named("a"));
  start(named("{name: b, renamedFrom: a}"));
  EXPECT_THAT(start(named("{name: c, renamedFrom: b}")).emptied_topics, IsEmpty());
  start(named("c"));
  EXPECT_EQ(storage_of("c"), "a");
  EXPECT_THAT(record.description.own_topics, ElementsAre("app-a-changelog", "app-a-repartition"));
  EXPECT_EQ(summary_of(start(named("{name: c, renamedFrom: b}") + ", " + stream("{count: {store: a}}", "g"))),
            "a empty, c kept; stop");
  EXPECT_EQ(storage_of("a"), "a-2");
}

TEST_F(Record, RemembersAFieldThatWasRemoved) {
  const std::string rows = "y: {countDistinct: value}, z: {countDistinct: key}";
  start(stream(fields("x: {sum: value}, " + rows)));
  start(stream(fields("z: {countDistinct: key}")));
  EXPECT_THAT(left_behind, ElementsAre("s"));
  EXPECT_THAT(start(stream(fields("x: {avg: value}"))).refusal().value_or(""), HasSubstr("holds as sum"));
  EXPECT_THAT(start(stream(fields(rows))).refusal().value_or(""), HasSubstr("field y was removed"));
  EXPECT_EQ(start(stream(fields(rows)), {"s"}).refusal(), std::nullopt);
}

TEST_F(Record, AFillGoesOnUnderLaterVersionsAndNoVersionChangesItAgain) {
  start(table(""));
  start(grouped(kCount));
  const std::string fill = graph->store("s")->definition.fill;
  EXPECT_NE(fill, "");
  start(grouped("{count: {store: {name: r, renamedFrom: s}}}"));
  EXPECT_EQ(graph->store("r")->definition.fill, fill);
  const assignment::AppRecord before = record;
  start(grouped("{count: {store: {name: r, renamedFrom: s}}}"));
  EXPECT_EQ(record, before);
}

TEST_F(Record, OfAnEarlierMillraceLetsItsOwnVersionInAndStillFills) {
  const std::string flows = table("") + ", " + stream("{groupBy: value}, {count: {}}, {suppress: {timeLimit: 1m}}");
  const TopologyDescription earlier = topology::description_of(graph_of(flows)->layout(), fakes::kApplicationId);
  EXPECT_EQ(summary_of(api::compare(earlier, app_of(flows))), "f-count kept, f-suppress kept, t kept; roll");
  EXPECT_EQ(summary_of(api::compare(app_of(flows), earlier)), "f-count kept, f-suppress kept, t kept; roll");
  const api::Change change = api::compare(earlier, app_of(grouped(kCount)));
  EXPECT_EQ(summary_of(change), "f-count removed, f-suppress removed, s filled, t kept; empty first");
  EXPECT_THAT(change.emptied_topics, ElementsAre(Key("app-f-count-repartition")));
}

TEST(Change, WithoutExpressionsTheStepsAreStillCompared) {
  const auto in_cpp = [](const std::string& flows) {
    TopologyDescription app = app_of(flows);
    for (auto& [name, store] : app.stores) store.meaning->recipe.expressions.clear();
    return app;
  };
  EXPECT_EQ(api::why_incompatible(app_of(grouped(kCount)), in_cpp(table("{groupBy: value.h}, " + kCount))),
            std::nullopt);
  EXPECT_NE(
      api::why_incompatible(in_cpp(grouped(kCount)), in_cpp(table("{filter: 'true'}, {groupBy: value.g}, " + kCount))),
      std::nullopt);
}

}  // namespace
}  // namespace millrace::runtime

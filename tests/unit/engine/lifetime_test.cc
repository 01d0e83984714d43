// What only the engine's own interface shows of `ttl` and `history`: slices, promises, changed stores and changelogs.
// And what a step has forgotten when an edit makes one of its durations longer.
#include "worker/plan/lifetime.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/engine.h"
#include "worker/engine/payload.h"
#include "worker/plan/builder.h"
#include "worker/plan/graph.h"
#include "worker/state/buffer/store_reader.h"

namespace millrace::topology {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::size_t kSlice = 10;
constexpr Millis kNow = 1'800'000'000'000;

// The table's changes cross a repartition to a step that depends on time, and the stream `in` looks its rows up.
std::shared_ptr<const Graph> table_app(Lifetime lifetime, std::optional<Millis> idle_advance = {}) {
  Builder builder;
  const Table table = builder.table({"rows", "table"}, {{"rows"}}, {.name = "rows", .lifetime = lifetime});
  table.to_stream({"rows", "toStream"})
      .repartition({"rows", "repartition"}, std::nullopt)
      .dedupe({"rows", "dedupe"}, [](const Record& record) { return record.value; }, 0, {});
  builder.stream({"in", "stream"}, {{"in"}})
      .join({"in", "join"}, table, JoinType::kLeft, [](const Record&, const Value&, const Value& row) { return row; })
      .to({"in", "to"}, {"out"});
  return builder.build({.application_id = "app", .idle_advance = idle_advance});
}

std::shared_ptr<const Graph> distinct_app() {
  Builder builder;
  const Field distinct{
      .name = "d", .kind = FieldKind::kCountDistinct, .value = [](const Record& of) { return of.value; }};
  builder.stream({"rows", "stream"}, {{"rows"}})
      .group_by_key({"rows", "groupByKey"})
      .aggregate({"rows", "aggregate"}, Fields{distinct}, {.name = "rows", .lifetime = {.ttl = 1000}});
  return builder.build({"app"});
}

std::shared_ptr<const Graph> left_join_app(Millis grace) {
  Builder builder;
  const Stream partners = builder.stream({"rows", "stream"}, {{"rows"}});
  const auto partner = [](const Record&, const Value&, const Value& right) { return right; };
  builder.stream({"in", "stream"}, {{"in"}})
      .join({"in", "join"}, partners, JoinType::kLeft, {.before = 10, .after = 10, .grace = grace}, partner, {"join"})
      .to({"in", "to"}, {"out"});
  return builder.build({"app"});
}

std::shared_ptr<const Graph> sort_app(Millis grace) {
  Builder builder;
  builder.stream({"in", "stream"}, {{"in"}}).sort({"in", "sort"}, grace, std::nullopt, {}).to({"in", "to"}, {"out"});
  return builder.build({"app"});
}

std::shared_ptr<const Graph> sessions_app(Millis retention) {
  Builder builder;
  const Field distinct{
      .name = "d", .kind = FieldKind::kCountDistinct, .value = [](const Record& of) { return of.value; }};
  builder.stream({"in", "stream"}, {{"in"}})
      .group_by_key({"in", "groupByKey"})
      .window({"in", "window"}, {.kind = WindowKind::kSession, .size = 10, .retention = retention})
      .aggregate({"in", "aggregate"}, Fields{distinct}, {})
      .to_stream({"in", "toStream"})
      .to({"in", "to"}, {"out"});
  return builder.build({"app"});
}

// The first task of an app. Each new engine has only its progress and its changelogs, which are compacted.
class LifetimeTask : public testing::Test, public Output, public state::ChangelogWriter {
 protected:
  struct Change {
    std::string key;
    Millis timestamp = 0;
    Millis order_time = 0;
  };

  void start(std::shared_ptr<const Graph> graph) {
    std::string progress;
    if (engine) {
      commit();
      progress = encode_progress(engine->progress());
      engine.reset();
    }
    graph_ = std::move(graph);
    task_ = &*std::ranges::find_if(graph_->for_workers().tasks,
                                   [](const TaskWiring& task) { return !task.subtopology.inputs.front().repartition; });
    const std::vector<state::StoreDefinition>& stores = task_->subtopology.stores;
    state_ = state::TaskState::in_memory(stores);
    for (std::size_t store = 0; store < stores.size(); ++store) {
      std::vector<state::ChangelogRecord> records;
      for (const auto& [key, entry] : changelogs[stores[store].name])
        records.push_back({key, entry.first, entry.second});
      state_->restore(store, records, {.offset = 1});
    }
    plan_.emplace(lower(graph_->for_workers()));
    const TaskSetup setup{
        .state = state_.get(), .output = this, .progress = progress, .wall_clock = kNow, .watermarks = true};
    engine = std::make_unique<Engine>(*plan_, *task_, setup, kSlice);
  }
  void restart() { start(graph_); }

  void commit() {
    engine->flush();
    state_->write_changelogs(*this);
    state_->apply({});
  }

  // Returns how many slices it took.
  int settle() {
    int slices = 0;
    for (; engine->busy(); ++slices) engine->resume();
    return slices;
  }

  bool offer(const std::string& topic, const std::string& key, NullableBytes value, Millis timestamp) {
    const std::vector<InputTopic>& inputs = task_->subtopology.inputs;
    const auto input = static_cast<std::size_t>(std::ranges::find(inputs, topic, &InputTopic::topic) - inputs.begin());
    const InputRecord record{key, value, timestamp};
    if (!engine->ready_for(input, record)) return false;
    engine->process(input, record);
    return true;
  }
  void pipe(const std::string& topic, const std::string& key, NullableBytes value, Millis timestamp) {
    do {
      settle();
    } while (!offer(topic, key, value, timestamp));
    settle();
  }
  void fill(int keys) {
    for (int key = 0; key < keys; ++key) pipe("rows", std::to_string(key), "1", key);
    changes.clear();
  }
  std::string look_up(const std::string& key, Millis timestamp) {
    pipe("in", key, "0", timestamp);
    return joined.back();
  }

  // Since the engine was made.
  [[nodiscard]] std::uint64_t late_records() const {
    std::uint64_t records = 0;
    engine->for_each_drop_count([&](const DropCount& count) { records += count.reason == "late" ? count.records : 0; });
    return records;
  }

  void expect_tombstones(int keys, Millis ttl) const {
    ASSERT_EQ(std::ssize(changes), keys);
    for (int key = 0; key < keys; ++key) {
      const Change& change = changes[static_cast<std::size_t>(key)];
      EXPECT_EQ(change.key, std::to_string(key));
      EXPECT_EQ(change.timestamp, key + ttl);
      EXPECT_EQ(change.order_time, key + ttl);
    }
  }

  std::vector<Change> changes;
  std::vector<std::string> joined;
  std::map<std::string, std::map<std::string, std::pair<std::string, Millis>>> changelogs;

 private:
  void send(std::size_t output, const OutputRecord& record) override {
    if (task_->subtopology.outputs[output] == "out") {
      joined.emplace_back(record.value.value_or("none"));
      return;
    }
    const Millis order_time = order_time_in(*record.value).value_or(record.timestamp);
    changes.push_back({std::string(*record.key), record.timestamp, order_time});
  }
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }
  void write(std::size_t store, const state::ChangelogRecord& record) override {
    auto& changelog = changelogs[task_->subtopology.stores[store].name];
    if (record.value) {
      changelog[std::string(record.key)] = {std::string(*record.value), record.timestamp};
    } else {
      changelog.erase(std::string(record.key));
    }
  }

  std::shared_ptr<const Graph> graph_;
  const TaskWiring* task_ = nullptr;
  std::optional<LoweredPlan> plan_;
  std::unique_ptr<state::TaskState> state_;

 protected:
  std::unique_ptr<Engine> engine;  // It goes first.
};

TEST_F(LifetimeTask, RowsExpireInSlicesBeforeTheRecordThatMakesThemDue) {
  start(table_app({.ttl = 1000}));
  fill(95);
  for (std::size_t before = 0; !offer("in", "94", "0", 5000); before = changes.size()) {
    EXPECT_LE(changes.size() - before, kSlice);
    EXPECT_TRUE(engine->busy());
    EXPECT_THAT(joined, IsEmpty());
    restart();
    settle();
    EXPECT_LE(engine->progress().promises.begin()->second, changes.back().order_time);
  }
  expect_tombstones(95, 1000);
  EXPECT_THAT(joined, ElementsAre("none"));
  EXPECT_EQ(engine->progress().promises.begin()->second, 5000);
  commit();
  EXPECT_THAT(changelogs["rows"], IsEmpty());
  EXPECT_THAT(changelogs[expiry_store_of("rows")], IsEmpty());
}

TEST_F(LifetimeTask, RowsExpireByAnIdleClock) {
  start(table_app({.ttl = 1000}, 100));
  fill(25);
  EXPECT_TRUE(engine->has_pending_timer());
  engine->tick(kNow, kNow);
  engine->tick(kNow + 5000, kNow + 5000);
  EXPECT_GE(settle(), 3);
  expect_tombstones(25, 1000);
  EXPECT_FALSE(engine->has_pending_timer());
}

TEST_F(LifetimeTask, ABusyRowHasOneEntryInTheIndex) {
  start(table_app({.ttl = 10}));
  for (Millis time = 0; time < 100; ++time) pipe("rows", "a", "1", time);
  commit();
  EXPECT_EQ(changelogs[expiry_store_of("rows")].size(), 1U);
  EXPECT_EQ(changes.size(), 100U);
}

TEST_F(LifetimeTask, ATtlTakesInTheRowsThatItsStoreHas) {
  start(table_app({}));
  fill(95);
  start(table_app({.ttl = 1000}));
  engine->resume();
  restart();
  EXPECT_GE(settle(), 10);
  restart();
  EXPECT_FALSE(engine->busy());
  EXPECT_TRUE(engine->progress().holding);
  EXPECT_EQ(look_up("94", 999), "1");
  EXPECT_EQ(look_up("94", 5000), "none");
  expect_tombstones(95, 1000);
}

TEST_F(LifetimeTask, ATtlThatComesBackFindsTheRowsOfTheTimeBetween) {
  start(table_app({.ttl = 1000}));
  fill(3);
  start(table_app({}));
  fill(20);
  start(table_app({.ttl = 500}));
  look_up("0", 5000);
  expect_tombstones(20, 500);
}

TEST_F(LifetimeTask, AnIndexThatWasDroppedIsBuiltAgain) {
  start(table_app({.ttl = 1000}));
  fill(20);
  commit();
  changelogs.erase(expiry_store_of("rows"));
  restart();
  look_up("0", 5000);
  expect_tombstones(20, 1000);
}

TEST_F(LifetimeTask, AChangedTtlHoldsForEveryRow) {
  start(table_app({.ttl = 100}));
  fill(20);
  start(table_app({.ttl = 1000}));
  EXPECT_EQ(look_up("0", 999), "1");
  look_up("0", 5000);
  expect_tombstones(20, 1000);
}

TEST_F(LifetimeTask, AnAggregatesValuesGoWithItInSlices) {
  start(distinct_app());
  for (int value = 0; value < 95; ++value) pipe("rows", "a", std::to_string(value), 1);
  commit();
  const std::size_t before = changelogs["rows-values"].size();
  ASSERT_GE(before, 95U);
  int slices = 0;
  while (!offer("rows", "b", "0", 5000)) {
    restart();
    slices += settle();
  }
  commit();
  EXPECT_EQ(changelogs["rows"].size(), 1U);
  EXPECT_LE(changelogs["rows-values"].size(), before - 94);
  EXPECT_GE(slices, 8);
}

TEST_F(LifetimeTask, VersionsOutliveCompactionAndThenGo) {
  start(table_app({.history = 100}));
  for (const Millis time : {10, 50, 30, 20}) pipe("rows", "a", std::to_string(time), time);
  pipe("rows", "a", std::nullopt, 40);
  pipe("rows", "gone", "1", 10);
  pipe("rows", "gone", std::nullopt, 20);
  restart();
  std::vector<std::string> found;
  for (const Millis time : {5, 15, 25, 35, 45, 55}) found.push_back(look_up("a", time));
  EXPECT_THAT(found, ElementsAre("none", "10", "20", "30", "none", "50"));
  EXPECT_EQ(look_up("gone", 19), "1");

  pipe("rows", "b", "1", 135);
  restart();
  EXPECT_EQ(look_up("a", 34), "none");
  EXPECT_EQ(look_up("a", 35), "30");
  pipe("rows", "gone", "2", 34);
  EXPECT_EQ(look_up("gone", 200), "none");

  pipe("rows", "b", "2", 135);
  pipe("rows", "c", "1", 1000);
  restart();
  EXPECT_EQ(look_up("a", 60), "50");
  EXPECT_EQ(changelogs[history_store_of("rows")].size(), 1U) << "only the table's time";
}

TEST_F(LifetimeTask, OldVersionsGoInSlicesAlsoAfterARestart) {
  start(table_app({.history = 1000}));
  for (Millis time = 0; time < 95; ++time) pipe("rows", "a", "1", time);
  offer("rows", "b", "1", 5000);
  restart();
  EXPECT_GE(settle(), 8);
  commit();
  EXPECT_EQ(changelogs[history_store_of("rows")].size(), 1U);
}

TEST_F(LifetimeTask, AHistoryStartsWithTheRowsThatItsStoreHas) {
  start(table_app({}));
  pipe("rows", "a", "1", 10);
  start(table_app({.history = 100}));
  pipe("rows", "a", "2", 20);
  EXPECT_EQ(look_up("a", 15), "1");
  start(table_app({}));
  EXPECT_EQ(look_up("a", 15), "2");
}

TEST_F(LifetimeTask, ALongerHistoryBringsNoDeletedRowBack) {
  start(table_app({.history = 100}));
  pipe("rows", "a", "1", 10);
  pipe("rows", "a", std::nullopt, 20);
  pipe("rows", "b", "1", 500);
  start(table_app({.history = 10'000}));
  pipe("rows", "b", "2", 2000);
  restart();
  pipe("rows", "a", "2", 15);
  EXPECT_EQ(look_up("a", 2000), "none");
  EXPECT_EQ(late_records(), 1U);
  pipe("rows", "b", "3", 400);
  EXPECT_EQ(look_up("b", 400), "3") << "the history grows from where it started";
}

TEST_F(LifetimeTask, AHistoryThatWasShorterForAWhileStaysCut) {
  start(table_app({.history = 10'000}));
  pipe("rows", "a", std::nullopt, 20);
  pipe("rows", "b", "1", 500);
  start(table_app({.history = 100}));
  settle();
  start(table_app({.history = 10'000}));
  pipe("rows", "a", "2", 15);
  EXPECT_EQ(look_up("a", 500), "none");
}

TEST_F(LifetimeTask, AHistoryThatDoesNotSayWhereItStartsOpensUnchanged) {
  start(table_app({.history = 100}));
  pipe("rows", "a", "1", 450);
  pipe("rows", "a", "2", 500);
  commit();
  std::string& clock = changelogs[history_store_of("rows")].at("t").first;
  clock.clear();
  serde::exact_format()->encode(Value::list({Value::integer(1)}), clock);
  restart();
  EXPECT_EQ(look_up("a", 460), "1");
  pipe("rows", "b", "1", 399);
  EXPECT_EQ(late_records(), 1U);
  start(table_app({.history = 10'000}));
  pipe("rows", "b", "1", 399);
  EXPECT_EQ(late_records(), 1U);
}

TEST_F(LifetimeTask, ALongerGraceReopensNoWindowOfAJoin) {
  start(left_join_app(0));
  pipe("rows", "a", "1", 100);
  pipe("rows", "b", "2", 500);
  commit();
  changelogs["join-right"].erase(changelogs["join-right"].begin());  // The record of "a" has been purged.
  start(left_join_app(1000));
  pipe("rows", "c", "3", 900);
  restart();
  pipe("in", "a", "0", 105);
  EXPECT_THAT(joined, ElementsAre("none"));
  EXPECT_EQ(late_records(), 1U);

  pipe("in", "b", "0", 495);
  pipe("in", "d", "0", 600);
  pipe("rows", "d", "4", 600);
  EXPECT_THAT(joined, ElementsAre("none", "2", "4")) << "later windows have the longer grace";
  EXPECT_EQ(late_records(), 1U);
}

TEST_F(LifetimeTask, ALongerGraceKeepsASortInOrder) {
  start(sort_app(10));
  for (const Millis time : {100, 200}) pipe("in", "a", std::to_string(time), time);
  start(sort_app(1000));
  pipe("in", "a", "900", 900);
  restart();
  for (const Millis time : {50, 195, 5000}) pipe("in", "a", std::to_string(time), time);
  EXPECT_THAT(joined, ElementsAre("100", "195", "200", "900"));
  EXPECT_EQ(late_records(), 1U);
}

TEST_F(LifetimeTask, ALongerRetentionMergesNoSessionWhoseValuesHaveGone) {
  start(sessions_app(10));
  pipe("in", "a", "1", 0);
  pipe("in", "a", "2", 0);
  pipe("in", "b", "1", 15);
  start(sessions_app(1000));
  restart();
  pipe("in", "a", "1", 8);
  EXPECT_EQ(joined.back(), R"({"d":1})");

  pipe("in", "c", "1", 30);
  pipe("in", "b", "2", 22);
  EXPECT_EQ(joined.back(), R"({"d":2})") << "later sessions have the longer retention";
}

}  // namespace
}  // namespace millrace::topology

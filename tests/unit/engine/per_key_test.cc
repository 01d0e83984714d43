// What only the engine's own interface shows of `sort` and `stateful`: slices, promises, and a changed step.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/engine.h"
#include "worker/engine/payload.h"
#include "worker/plan/builder.h"
#include "worker/plan/graph.h"

namespace millrace::topology {
namespace {

using testing::ElementsAre;

constexpr std::size_t kSlice = 10;
constexpr Millis kNow = 1'800'000'000'000;

steps::Stateful alerts(std::optional<Millis> after, bool by_wall_clock = false) {
  steps::Stateful step{.update = [](const Record& record, const Value& /*state*/) { return record.value; },
                       .emit = [](const Record&, const Value&, const Value&) { return Value(); }};
  if (after) {
    step.timeout = {*after, by_wall_clock, [](const Record&, const Value& state) { return Value::list({state}); }};
  }
  return step;
}

// The first task of an app, whose later versions go on with its stores and its progress.
class PerKeyTask : public testing::Test, public Output {
 protected:
  struct Sent {
    std::string key;
    Millis timestamp = 0;
    Millis order_time = 0;
  };

  // The step's results cross a repartition to a step that depends on time.
  template <typename Step>
  static std::shared_ptr<const Graph> app(const Step& add) {
    Builder builder;
    add(builder.stream({"f", "stream"}, {{"in"}}))
        .repartition({"f", "repartition"}, std::nullopt)
        .dedupe({"f", "dedupe"}, [](const Record& record) { return record.value; }, 0, {});
    return builder.build({"app"});
  }
  static std::shared_ptr<const Graph> stateful(const steps::Stateful& step) {
    return app([&](const Stream& in) { return in.stateful({"f", "stateful"}, step, {.name = "seen"}); });
  }
  static const TaskWiring& first_task(const Graph& graph) {
    return *std::ranges::find_if(graph.for_workers().tasks,
                                 [](const TaskWiring& task) { return task.subtopology.inputs.front().topic == "in"; });
  }

  void open_stores_of(const Graph& graph) {
    state_ = state::TaskState::in_memory(first_task(graph).subtopology.stores);
  }

  void start(std::shared_ptr<const Graph> graph) {
    std::string progress;
    if (engine) {
      engine->flush();
      state_->apply({});
      progress = encode_progress(engine->progress());
      engine.reset();
    }
    graph_ = std::move(graph);
    if (!state_) open_stores_of(*graph_);
    plan_.emplace(lower(graph_->for_workers()));
    const TaskSetup setup{
        .state = state_.get(), .output = this, .progress = progress, .wall_clock = kNow, .watermarks = true};
    engine = std::make_unique<Engine>(*plan_, first_task(*graph_), setup, kSlice);
  }

  void pipe(const std::string& key, Millis timestamp) { engine->process(0, {key, "1", timestamp}); }
  void feed(int keys) {
    for (int key = 0; key < keys; ++key) pipe(std::to_string(key), key);
  }
  [[nodiscard]] Millis promise() const { return engine->progress().promises.begin()->second; }

  // With a new engine for each slice.
  void finish_in_slices() {
    for (std::size_t before = 0; engine->busy(); engine->resume()) {
      EXPECT_LE(sent.size() - std::exchange(before, sent.size()), kSlice);
      EXPECT_EQ(promise(), processors::kNoTime);
      start(graph_);
    }
  }

  void expect_each_key_in_turn(int keys, Millis later_by, Millis place_later_by) const {
    ASSERT_EQ(std::ssize(sent), keys);
    for (int key = 0; key < keys; ++key) {
      const Sent& record = sent[static_cast<std::size_t>(key)];
      EXPECT_EQ(record.key, std::to_string(key));
      EXPECT_EQ(record.timestamp, key + later_by);
      EXPECT_EQ(record.order_time, key + place_later_by);
    }
  }

  std::vector<Sent> sent;

 private:
  void send(std::size_t /*output*/, const OutputRecord& record) override {
    sent.push_back(
        {std::string(*record.key), record.timestamp, order_time_in(*record.value).value_or(record.timestamp)});
  }
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }

  std::shared_ptr<const Graph> graph_;
  std::optional<LoweredPlan> plan_;
  std::unique_ptr<state::TaskState> state_;

 protected:
  std::unique_ptr<Engine> engine;  // It goes first.
};

TEST_F(PerKeyTask, TimeoutsFireInSlicesEachAtItsDeadline) {
  start(stateful(alerts(1000)));
  feed(95);
  EXPECT_EQ(promise(), 94);
  EXPECT_TRUE(engine->progress().holding);
  pipe("94", 5000);
  ASSERT_TRUE(engine->busy());
  finish_in_slices();
  expect_each_key_in_turn(95, 1000, 1000);
  EXPECT_EQ(promise(), 5000);
}

TEST_F(PerKeyTask, ASortReleasesInSlices) {
  start(app([](const Stream& in) { return in.sort({"f", "sort"}, 1000, std::nullopt, {}); }));
  for (int key = 95; key-- > 0;) pipe(std::to_string(key), key);
  EXPECT_TRUE(engine->progress().holding);
  pipe("later", 5000);
  ASSERT_TRUE(engine->busy());
  finish_in_slices();
  expect_each_key_in_turn(95, 0, 1000);
}

TEST_F(PerKeyTask, ATimeoutThatIsAddedCoversTheStatesFromBefore) {
  const auto later = stateful(alerts(1000));
  open_stores_of(*later);
  start(stateful(alerts(std::nullopt)));
  feed(95);
  start(later);
  EXPECT_TRUE(engine->progress().holding);
  pipe("later", 5000);
  finish_in_slices();
  expect_each_key_in_turn(95, 1000, 1000);
}

TEST_F(PerKeyTask, ATimeoutByTheWallClockThatIsAddedCountsFromThen) {
  const auto later = stateful(alerts(1000, true));
  open_stores_of(*later);
  start(stateful(alerts(std::nullopt)));
  feed(3);
  start(later);
  EXPECT_TRUE(engine->has_pending_timer());
  engine->tick(kNow + 1, std::nullopt);
  engine->tick(kNow + 1000, kNow + 1000);
  EXPECT_TRUE(sent.empty());
  engine->tick(kNow + 1001, kNow + 1001);
  EXPECT_EQ(sent.size(), 3);
  EXPECT_FALSE(engine->has_pending_timer());
}

TEST_F(PerKeyTask, ATimeoutByTheWallClockWaitsUntilTheTaskHasCaughtUpToIt) {
  start(stateful(alerts(1000, true)));
  feed(2);
  engine->tick(kNow + 5000, std::nullopt);
  engine->tick(kNow + 5001, kNow + 999);
  pipe("0", 2);
  EXPECT_TRUE(sent.empty());
  EXPECT_TRUE(engine->has_pending_timer());
  engine->tick(kNow + 5002, kNow + 1000);
  EXPECT_THAT(sent, ElementsAre(testing::Field(&Sent::key, "1")));
}

TEST_F(PerKeyTask, ANewLengthAppliesToTimersThatRun) {
  start(stateful(alerts(1000)));
  feed(1);
  start(stateful(alerts(3000)));
  pipe("later", 2999);
  EXPECT_TRUE(sent.empty());
  pipe("later", 3000);
  EXPECT_THAT(sent, ElementsAre(testing::Field(&Sent::timestamp, 3000)));
}

}  // namespace
}  // namespace millrace::topology

// Orders of events that the data simulator met only once in tens of thousands of runs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <vector>

#include "tests/unit/ordering/simulation.h"
#include "worker/engine/executable.h"
#include "worker/ordering/ordered_input.h"
#include "worker/ordering/watermarks.h"

namespace millrace::ordering {
namespace {

// Each record's timestamp is 100 more than its offset.
class CountingFeed final : public Feed {
 public:
  explicit CountingFeed(std::int64_t end) : end_(end) {}
  const InputRecord* front() override { return front_.offset < end_ ? &front_ : nullptr; }
  void pop() override { front_.timestamp = 100 + ++front_.offset; }
  std::int64_t offset() override { return front_.offset; }
  [[nodiscard]] std::int64_t fetched_end() const override { return end_; }

 private:
  std::int64_t end_;
  InputRecord front_{"k", "1", 100};
};

struct NoOutput final : topology::Output {
  void send(std::size_t /*output*/, const topology::OutputRecord& /*record*/) override {}
  [[nodiscard]] int partitions(std::size_t /*output*/) const override { return 1; }
};

TEST(OrderedInput, ANewRecordDoesNotOvertakeThoseThatAreReadAgain) {
  const auto app = topology::executable(compile("[{name: f, stream: {topic: a}, steps: [{to: {topic: out}}]}]"));
  const auto state = state::TaskState::in_memory({});
  NoOutput output;
  const auto engine = app->make_engine({.state = state.get(), .output = &output});
  CountingFeed feed(5);
  // The last owner had read three records, and processed the first.
  OrderedInput input({&feed, engine.get(), 0, true, {3, {100, 0}}, std::filesystem::temp_directory_path()});

  std::vector<std::int64_t> offsets;
  while (input.head() != nullptr || input.can_sort()) {
    if (input.head() == nullptr) {
      input.sort(1000);
      continue;
    }
    offsets.push_back(input.head()->offset);
    input.pop();
  }
  EXPECT_THAT(offsets, testing::ElementsAre(1, 2, 3, 4));
}

TEST(Watermarks, ATopicIsNotCompleteWhileAQuietWriterHoldsResultsThatItsSiblingHasMadeDue) {
  const auto graph = compile(R"([{name: f, stream: {topic: a}, steps: [{window: {tumbling: 10s}}, {count: {store: one}},
      {suppress: {untilWindowCloses: {}}}, {toStream: {}}, {groupBy: "'all'"}, {window: {tumbling: 10s}},
      {count: {store: two}}]}])");
  const std::string topic = "app-two-repartition";
  const topology::Lane& lane = graph->layout().subtopologies.front().lanes.front();
  const auto holding_at = [&](std::int64_t offset, Millis time) {
    topology::EventTimeProgress progress{.stream_time = time, .holding = true};
    for (const std::uint32_t step : lane.holders) progress.steps[step] = {.observed = time, .latest = time};
    progress.lanes[lane.id] = progress.promises[topology::progress_id(topic)] = time;
    return Commit{offset, topology::encode_progress(progress)};
  };
  Watermarks watermarks(graph->layout());
  std::uint64_t polls = 0;
  const auto complete_as_of = [&](const Commit& quiet, const Commit& busy) {
    const Findings found{{++polls}, {{"a", {quiet, busy}}, {topic, {{}, {}}}}, {{"a", {1, 2}}, {topic, {0, 0}}}};
    return watermarks.update(found).topics.at(topic).complete.number;
  };

  EXPECT_EQ(complete_as_of(holding_at(1, 9000), holding_at(1, 5000)), 0U);
  EXPECT_EQ(complete_as_of(holding_at(1, 9000), holding_at(2, 25'000)), 0U);
  EXPECT_EQ(complete_as_of(holding_at(1, 25'000), holding_at(2, 25'000)), 3U);
}

}  // namespace
}  // namespace millrace::ordering

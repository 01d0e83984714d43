#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <random>

#include "tests/unit/ordering/simulation.h"
#include "worker/ordering/alignment.h"
#include "worker/ordering/history.h"
#include "worker/ordering/reorder_buffer.h"
#include "worker/ordering/watermarks.h"

namespace millrace::ordering {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct OneHeader final : topology::HeaderSource {
  std::span<const HeaderView> headers() override { return list; }
  std::array<HeaderView, 2> list{{{"empty", ""}, {"null", std::nullopt}}};
};

TEST(ReorderBuffer, GivesRecordsBackByPlaceThroughAnyNumberOfSpills) {
  std::mt19937 random(1);
  ReorderBuffer buffer(std::filesystem::temp_directory_path());
  std::map<Place, std::optional<std::string>> waiting;
  OneHeader headers;
  std::int64_t offset = 0;
  const auto take = [&] {
    const auto [place, value] = *waiting.begin();
    ASSERT_EQ(buffer.first_place(), place);
    ASSERT_LE(buffer.lowest_offset(), place.offset);
    const InputRecord& record = buffer.first();
    ASSERT_EQ(std::tie(record.key, record.value, record.timestamp),
              std::tuple(NullableBytes(""), NullableBytes(value), -place.time));
    ASSERT_EQ(record.headers != nullptr, place.offset % 3 == 0);
    if (record.headers != nullptr) {
      const std::span<const HeaderView> kept = record.headers->headers();
      ASSERT_TRUE(kept.size() == 2 && kept[0].value == "" && kept[1].name == "null" && !kept[1].value);
    }
    buffer.pop();
    waiting.erase(waiting.begin());
  };
  for (int round = 0; round < 200; ++round) {
    for (std::size_t count = random() % 50; count > 0; --count, ++offset) {
      const Place place{static_cast<Millis>(random() % 500), offset};
      auto& value = waiting[place];
      if (offset % 7 != 0)
        value = std::string(random() % (offset % 50 == 0 ? 100'000 : 100), static_cast<char>(offset));
      buffer.add(place.time, {"", value, -place.time, offset, offset % 3 == 0 ? &headers : nullptr});
    }
    buffer.seal();
    if (round % 2 == 0) {
      buffer.spill();
      ASSERT_EQ(buffer.memory_bytes(), 0);
    }
    for (std::size_t count = random() % 20; count > 0 && !waiting.empty(); --count) ASSERT_NO_FATAL_FAILURE(take());
    ASSERT_EQ(buffer.size(), waiting.size());
  }
  while (!waiting.empty()) ASSERT_NO_FATAL_FAILURE(take());
  EXPECT_TRUE(buffer.empty());
}

TEST(ReorderBuffer, NamesTheFolderThatItCannotWriteTo) {
  ReorderBuffer buffer("/dev/null/scratch");
  buffer.add(1, {"k", "v"});
  buffer.seal();
  EXPECT_THAT([&] { buffer.spill(); }, ThrowsMessage<std::system_error>(HasSubstr("/dev/null/scratch")));
}

TEST(History, StaysBoundedAndKeepsBothEnds) {
  std::deque<int> history;
  for (int item = 0; item < 1000; ++item) remember(history, item);
  EXPECT_LE(history.size(), kMaxHistory);
  EXPECT_TRUE(history.front() == 0 && history.back() == 999 && std::ranges::is_sorted(history));
}

// Three tasks, f_0 to f_2, write one sorted topic.
class ThreeWriters : public testing::Test {
 protected:
  static constexpr const char* kTopic = "app-n-repartition";
  struct Task {
    std::int64_t offset = kUnknownOffset;
    std::int64_t end = 0;
    Millis promise = kNoTime;
  };

  static topology::EventTimeProgress promising(Millis time) {
    return {.lanes = {{1, time}}, .promises = {{topology::progress_id(kTopic), time}}};
  }

  TopicView poll(const std::vector<Task>& tasks) {
    Findings found{.poll = {++polls_}, .commits = {{kTopic, {{}}}}, .ends = {{kTopic, {0}}}};
    for (const Task& task : tasks) {
      found.commits["a"].push_back({task.offset, task.offset < 0 ? "" : encode_progress(promising(task.promise))});
      found.ends["a"].push_back(task.end);
    }
    view_ = watermarks_.update(found);
    return view_.topics.at(kTopic);
  }

  const std::shared_ptr<const topology::Graph> graph_ = compile(
      "[{name: f, stream: {topic: a}, steps: [{groupBy: value}, {window: {tumbling: 1s}}, {count: {store: n}}]}]");
  Watermarks watermarks_{graph_->layout()};
  View view_;
  std::uint64_t polls_ = 0;
};

TEST_F(ThreeWriters, ABacklogHoldsTheWatermarkThoughItsTaskHasNotStarted) {
  const TopicView view = poll({{5, 5, 100}, {kUnknownOffset, 9}, {kUnknownOffset, 0}});
  EXPECT_EQ(std::tie(view.watermark, view.held_by, view.complete.number), std::tuple(kNoTime, "f_1", 0));
}

TEST_F(ThreeWriters, TheSlowestWithSomethingToReadSetsIt) {
  const TopicView view = poll({{5, 9, 100}, {3, 9, 50}, {2, 2, 10}});
  EXPECT_EQ(std::tie(view.watermark, view.held_by), std::tuple(49, "f_1"));
}

TEST_F(ThreeWriters, WithNothingToReadTheFastestSetsIt) {
  const TopicView view = poll({{5, 5, 100}, {3, 3, 50}, {2, 2, 10}});
  EXPECT_EQ(std::tie(view.watermark, view.held_by, view.complete.number), std::tuple(100, "", 1));
}

TEST_F(ThreeWriters, SparsePartitionsThatTakeTurnsHoldNobodyBack) {
  EXPECT_EQ(poll({{5, 9, 100}, {1, 2, 10}, {1, 1, 10}}).watermark, 9);
  EXPECT_EQ(poll({{8, 12, 200}, {2, 2, 150}, {1, 2, 10}}).watermark, 100);
  const TopicView view = poll({{12, 15, 300}, {2, 3, 150}, {2, 2, 250}});
  EXPECT_EQ(std::tie(view.watermark, view.complete.number), std::tuple(200, 2));
}

TEST_F(ThreeWriters, ATaskThatWasRewoundToOffsetZeroIsWaitedForWhileItMayHaveAStoreToFill) {
  topology::Layout layout = graph_->layout();
  layout.subtopologies.back().stores.at(0).fill = "fill";
  Watermarks watermarks(layout);
  const auto complete_after = [&](const topology::EventTimeProgress& progress) {
    const Findings found{.poll = {++polls_},
                         .commits = {{kTopic, {{}}}, {"a", {{0, encode_progress(progress)}}}},
                         .ends = {{kTopic, {0}}, {"a", {0}}}};
    return watermarks.update(found).topics.at(kTopic).complete.number;
  };
  EXPECT_EQ(complete_after({.stream_time = 5}), 0);
  EXPECT_EQ(complete_after(promising(5)), 2);
}

TEST_F(ThreeWriters, OnlyWhatATaskHasLongSentAheadCountsAsItsLead) {
  Lead lead(graph_->layout().subtopologies.front(), "f_0");
  for (const Millis time : {100, 200, 300, 400, 500})
    lead.committed(promising(time), static_cast<std::uint64_t>(time) * 10);
  poll({{5, 9, 500}, {3, 9, 150}, {2, 2, 10}});
  lead.observe(view_);
  EXPECT_EQ(lead.bytes(), 1000) << "the third commit's";
  poll({{5, 9, 500}, {9, 9, 170}, {2, 2, 10}});
  lead.observe(view_);
  EXPECT_EQ(lead.bytes(), 0);
}

TEST(Alignment, GivesWhatSomeTasksLeaveToTheRest) {
  constexpr std::uint64_t kAll = kMaxLeadBytes;
  EXPECT_EQ(most_lead_for_each({kAll / 2, 0, kAll / 4}), kAll);
  EXPECT_EQ(most_lead_for_each({kAll, 0, kAll / 4}), kAll * 3 / 4);
  EXPECT_EQ(most_lead_for_each({kAll, 2 * kAll}), kAll / 2);
}

// Each sub-topology's lanes. A sorted input has a star, and a lane that takes records early a plus.
std::vector<std::string> lanes_of(const char* flows) {
  std::vector<std::string> parts;
  const auto graph = compile(flows);
  for (const topology::Subtopology& part : graph->layout().subtopologies) {
    std::string& text = parts.emplace_back();
    for (const topology::Lane& lane : part.lanes) {
      text += '[';
      for (const std::size_t index : lane.inputs) {
        const topology::InputTopic& input = part.inputs[index];
        text += (input.repartition ? input.topic.substr(4, input.topic.size() - 16) : input.topic) +
                (input.sorted ? "* " : " ");
      }
      text.back() = ']';
      if (lane.lead_ms > 0) text += '+';
    }
  }
  return parts;
}

TEST(Timing, SortsOnlyWhatLeadsToATimedStep) {
  EXPECT_THAT(lanes_of("[{name: f, stream: {topic: a}, steps: [{groupBy: value}, {count: {store: n}}]}]"),
              ElementsAre("[a]", "[n]"));
  EXPECT_THAT(
      lanes_of(
          "[{name: f, stream: {topic: a}, steps: [{groupBy: value}, {window: {session: 1s}}, {count: {store: n}}]}]"),
      ElementsAre("[a]", "[n*]+"));
  EXPECT_THAT(
      lanes_of(
          R"([{name: f, stream: {topic: a}, steps: [{map: {key: value, timestamp: "1"}}, {window: {session: 1s}}, {count: {store: n}}]}])"),
      ElementsAre("[a]", "[n*]"));
  EXPECT_THAT(
      lanes_of(
          R"([{name: r, table: {topic: b}}, {name: l, table: {topic: c}, steps: [{name: j, join: {with: r, foreignKey: value, value: left}}]}])"),
      ElementsAre("[b][j-subscription]", "[c][j-response]"));
}

TEST(Timing, KeepsAnInputApartFromWhatItLeadsTo) {
  EXPECT_THAT(
      lanes_of(
          R"([{name: r, table: {topic: b}}, {name: l, table: {topic: c}, steps: [{name: j, join: {with: r, foreignKey: value, value: left}}]},
                           {name: f, stream: {topic: a}, steps: [{join: {with: l, value: left}}]}])"),
      ElementsAre("[b j-subscription*]", "[c][j-response* a]"));
  EXPECT_THAT(
      lanes_of("[{name: f, stream: {topic: [a, b]}, steps: [{dedupe: {id: value, within: 1s}}, {to: {topic: b}}]}]"),
      ElementsAre("[a b]"));
}

}  // namespace
}  // namespace millrace::ordering

// Patterns, start times and routed topics in a worker.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/unit/runtime/memory_app.h"
#include "worker/ordering/watermarks.h"
#include "worker/plan/builder.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/tasks/routed_topics.h"
#include "worker/runtime/topics/input_starts.h"
#include "worker/runtime/topics/matching_topics.h"

namespace millrace::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

constexpr const char* kWindows =
    "[{name: f, stream: {topicPattern: 'in.*'}, steps: [{window: {tumbling: 1s}}, {count: {}}, "
    "{to: {topicFrom: key, topicPrefix: out.}}]}]";

TEST(Matches, AreAllButInternalTopicsUpToTheLimit) {
  const auto graph =
      fakes::compile_flows("[{name: f, stream: {topicPattern: '[a_].*'}}, {name: g, stream: {topicPattern: .*z}}]");
  const auto finding = [&](const std::set<std::string>& topics) {
    return [&, topics] { return find_matches(graph->layout(), "app", topics); };
  };
  EXPECT_EQ(finding({"a", "app-control", "app-x-changelog", "__consumer_offsets", "b", "z"})(),
            (Matches{{"/[a_].*/", {"a"}}, {"/.*z/", {"z"}}}));
  EXPECT_THAT(finding({"a"}), ThrowsMessage<TryAgain>(HasSubstr("matches /.*z/")));
  EXPECT_THAT(finding({"az"}), ThrowsMessage<TryAgain>(HasSubstr("az matches both")));
  std::set<std::string> many{"z"};
  while (many.size() < 200) many.insert(fmt::format("a{}", many.size()));
  EXPECT_NO_THROW(finding(many)());
  many.insert("a");
  EXPECT_THAT(finding(many), ThrowsMessage<TryAgain>(HasSubstr("match 201 topics")));
}

TEST(Matches, AreNoOtherAppsInternalTopicsUnlessThePatternSpellsTheirEndingOut) {
  const auto matches = [](const std::string& expression) {
    const auto graph = fakes::compile_flows("[{name: f, stream: {topicPattern: '" + expression + "'}}]");
    return find_matches(graph->layout(), "app", {"a", "app-control", "b-control", "b-s-changelog", "b-s-repartition"})
        .at("/" + expression + "/");
  };
  EXPECT_THAT(matches(".*"), ElementsAre("a"));
  EXPECT_THAT(matches("a|.*-control"), ElementsAre("a", "b-control"));
}

TEST(Matches, ChangeNeitherLanesNorWhatAPolicySees) {
  const auto graph = fakes::compile_flows(kWindows);
  for (const auto& topics : {std::set<std::string>{"in-b"}, {"in-a", "in-b"}}) {
    const auto reading = graph->reading({{"/in.*/", topics}});
    EXPECT_EQ(reading->layout().subtopologies.at(0).inputs.size(), topics.size());
    EXPECT_EQ(reading->layout().subtopologies[0].lanes.at(0).id, graph->layout().subtopologies[0].lanes.at(0).id);
    EXPECT_EQ(topology::topic_use(reading->layout()), (api::TopicUse{{"in*"}, {"out.*"}}));
  }
}

TEST(InputStarts, HoldForTheFirstPartitionsAndCountFromTheFirstStart) {
  const auto times = [](const std::string& start, const std::string& id, Millis now) {
    const auto graph = fakes::compile_flows("[{name: f, stream: {topic: in, startFrom: " + start + "}}]");
    return start_times(graph->layout(), {{"in", {9000, {{"in", 1}}, {{"in", "id"}}}}}, {{"in", {id, 2}}}, now);
  };
  const kafka::Partition first{"in", 0};
  const auto later = Pair(kafka::Partition{"in", 1}, std::nullopt);
  EXPECT_THAT(times("2s", "id", 50'000), ElementsAre(Pair(first, 7000), later));
  EXPECT_THAT(times("1h", "id", 50'000), ElementsAre(Pair(first, 0), later));
  EXPECT_THAT(times("latest", "id", 50'000), ElementsAre(later));
  EXPECT_THAT(times("latest", "anew", 50'000), ElementsAre(Pair(first, std::nullopt), later));
  EXPECT_THAT(times("'1970-01-01T00:01:00Z'", "id", 60'000), ElementsAre(Pair(first, 60'000), later));
  EXPECT_THAT([&] { times("'1970-01-01T00:01:00Z'", "id", 50'500); }, ThrowsMessage<TryAgain>(HasSubstr("10s ahead")));
}

InputFacts matched(const std::string& topic, std::optional<kafka::Committed> committed) {
  return {.partition = {topic, 0},
          .stable_end = 20,
          .high_watermark = 20,
          .committed = std::move(committed),
          .topic_id = "new",
          .by_pattern = true};
}

TEST(ChooseStart, TakesAPatternsTopicThatWasMadeAnewFromItsBeginning) {
  const TaskHistory history{true, assignment::OffsetCheckpoint{3, {{"in", 14}}, "", {{"in", "old"}}}, 3};
  const auto offset = [&](const std::optional<kafka::Committed>& committed) {
    return choose_start({"t", 0}, {matched("in", committed)}, history).inputs.at("in").offset;
  };
  EXPECT_EQ(offset(std::nullopt), 0);
  EXPECT_EQ(offset({{14, progress_prefix_for("old")}}), 0);
  EXPECT_EQ(offset({{5, progress_prefix_for("new")}}), 5);
  const TaskHistory same{false, assignment::OffsetCheckpoint{2, {{"in", 14}}, "", {{"in", "new"}}}, 3};
  EXPECT_THROW(choose_start({"t", 0}, {matched("in", std::nullopt)}, same), Fatal);
}

// Otherwise the records that a new topic got before the workers found it would be late.
TEST(NewInput, TakesBackWhatItsTaskHadPromised) {
  const auto graph = fakes::compile_flows(kWindows)->reading({{"/in.*/", {"in-a", "in-b"}}});
  const std::string sorted = "app-f-stream-repartition";
  const std::string promised = topology::encode_progress(
      {.lanes = {{topology::progress_id("/in.*/"), 9000}}, .promises = {{topology::progress_id(sorted), 9000}}});

  const auto progress = [&](const std::optional<kafka::Committed>& of_b) {
    const kafka::Committed of_a{5, progress_prefix_for("new") + promised};
    return choose_start({"f", 0}, {matched("in-a", of_a), matched("in-b", of_b)}, {.only_forwards = true}).progress;
  };
  EXPECT_EQ(progress({{0, progress_prefix_for("new") + promised}}), promised);
  EXPECT_EQ(progress(std::nullopt), "");

  const auto watermark = [&](const ordering::Commit& of_b) {
    const ordering::Findings found{.poll = {1},
                                   .commits = {{"in-a", {{5, promised}}}, {"in-b", {of_b}}, {sorted, {{}}}},
                                   .ends = {{"in-a", {5}}, {"in-b", {3}}, {sorted, {5}}}};
    return ordering::Watermarks(graph->layout()).update(found).topics.at(sorted).watermark;
  };
  EXPECT_EQ(watermark({0, promised}), 8999);
  EXPECT_LT(watermark({}), 0);
}

class Multicast : public MemoryApp {
 protected:
  Multicast() : MemoryApp("[{name: f, stream: {topic: in}, steps: [{to: {topic: copies}}]}]", 3) {
    topology::Builder builder;
    const auto ends = [](const topology::Record& /*record*/, int partitions) {
      return std::optional(std::set{0, partitions - 1});
    };
    builder.stream({"f", "stream"}, {.topics = {"in"}}).to({"f", "to"}, {.topic = "copies", .multicaster = ends});
    topology = topology::executable(builder.build({fakes::kApplicationId}));
  }
};

TEST_F(Multicast, ReachesEachPartitionThatWasChosen) {
  feed(2);
  assign(add_host());
  ASSERT_TRUE(commits(2));
  const auto records = [this](int partition) { return broker.committed_records({"copies", partition}).size(); };
  EXPECT_THAT((std::vector{records(0), records(1), records(2)}), ElementsAre(2U, 0U, 2U));
}

class Routes : public MemoryApp {
 protected:
  Routes() : MemoryApp("[{name: f, stream: {topic: in}, steps: [{to: {topicFrom: value, topicPrefix: out.}}]}]") {}
};

TEST_F(Routes, AThreadCommitsAndStartsAfreshOnceItKnowsTooManyTopics) {
  constexpr int kTopics = RoutedTopics::kMaxTopics + 1;
  for (int topic = 0; topic < kTopics; ++topic) broker.create_topic(fmt::format("out.{}", topic), 1);
  Host& host = add_host();
  assign(host);
  feed(kTopics - 1);
  ASSERT_TRUE(commits(kTopics - 1));
  EXPECT_EQ(host.worker->failure(), nullptr);
  feed(1);
  EXPECT_EQ(failure_of(host), "ManyRoutedTopics");
  EXPECT_TRUE(commits(kTopics));
  EXPECT_EQ(broker.committed_records({"out.1000", 0}).size(), 1U);
}

}  // namespace
}  // namespace millrace::runtime

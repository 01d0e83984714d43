#include "worker/runtime/topics/topic_changes.h"

#include <gmock/gmock.h>

#include <functional>
#include <vector>

#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

AppTopics known_topics() {
  AppTopics topics{.changelog_ids = {{"changelog", "changelog-id"}}};
  for (const std::string name : {"changelog", "control", "input", "output", "repartition"}) {
    topics.identities[name] = {name + "-id", 4};
    topics.settings[name] = {};
  }
  topics.settings["control"].max_batch_bytes = 8'000'000;
  return topics;
}

TEST(TopicChanges, OnlyAChangeThatNeedsNewTasksOrClientsIsARejoin) {
  using enum TopicChange::Action;
  using Edit = std::function<void(AppTopics&)>;
  const auto partitions = [](const char* topic, int count) -> Edit {
    return [=](AppTopics& topics) { topics.identities[topic].partitions = count; };
  };
  const auto limit = [](const char* topic, int bytes) -> Edit {
    return [=](AppTopics& topics) { topics.settings[topic].max_batch_bytes = bytes; };
  };
  const auto recreate = [](const char* topic) -> Edit {
    return [=](AppTopics& topics) { topics.identities[topic].id = "new"; };
  };
  const auto compact = [](AppTopics& topics) { topics.settings["output"].compacted = true; };
  const struct {
    const char* name;
    std::vector<Edit> edits;
    TopicChange::Action want;
    const char* says;
  } cases[] = {
      {"nothing", {}, kNone, ""},
      {"a setting that no worker goes by", {[](AppTopics& t) { t.configs["input"].values["a"] = "b"; }}, kNone, ""},
      {"a wider output", {partitions("output", 6)}, kRefresh, "output now has 6 partitions"},
      {"a narrower output", {partitions("output", 2)}, kRejoin, "topic output"},
      {"a wider input", {partitions("input", 6)}, kRejoin, "topic input"},
      {"a wider repartition topic", {partitions("repartition", 6)}, kRejoin, "topic repartition"},
      {"a wider changelog", {partitions("changelog", 6)}, kRejoin, "topic changelog"},
      {"a deleted output", {[](AppTopics& t) { t.identities.erase("output"); }}, kRejoin, "topic output"},
      {"a recreated output", {recreate("output")}, kRejoin, "topic output"},
      {"a recreated and wider output", {recreate("output"), partitions("output", 6)}, kRejoin, "topic output"},
      {"a recreated changelog", {recreate("changelog")}, kRejoin, "topic changelog"},
      {"a wider output and a recreated topic",
       {partitions("output", 6), recreate("repartition")},
       kRejoin,
       "repartition"},
      {"compaction of an output", {compact}, kRefresh, "settings of topic output"},
      {"a bound on timestamps", {[](AppTopics& t) { t.settings["output"].most_past_ms = 1; }}, kRefresh, "output"},
      {"tombstones' retention",
       {[](AppTopics& t) { t.settings["changelog"].tombstone_retention_ms = 1; }},
       kRefresh,
       "changelog"},
      {"a higher limit that the producers cover", {limit("output", 2'000'000)}, kRefresh, "topic output"},
      {"a lower limit that their batches fit", {limit("output", 600'000)}, kRefresh, "topic output"},
      {"a limit above the producers' own", {limit("output", 9'000'000)}, kRejoin, "settings of topic output"},
      {"a limit below their batches", {limit("output", 2000)}, kRejoin, "settings of topic output"},
      {"a changelog's limit", {limit("changelog", 2'000'000)}, kRejoin, "settings of topic changelog"},
      {"a rejoin before a refresh", {limit("changelog", 2'000'000), compact}, kRejoin, "topic changelog"},
      {"a rejoin after a refresh", {compact, limit("repartition", 2000)}, kRejoin, "topic repartition"},
  };
  for (const auto& [name, edits, want, says] : cases) {
    AppTopics found = known_topics();
    for (const Edit& edit : edits) edit(found);
    const TopicChange change = judge_topic_change(known_topics(), found, {"output"}, {});
    EXPECT_EQ(change.action, want) << name;
    EXPECT_THAT(change.description, testing::HasSubstr(says)) << name;
  }
}

TEST(TopicChanges, ATopicThatTheAppAlsoReadsIsNoOutput) {
  const topology::Layout layout{.subtopologies = {{"first", {{"in"}}, {"own", "through", "rates", "out"}, {}},
                                                  {"second", {{"own", true}, {"through"}}, {}, {}}},
                                .repartition_topics = {{"own"}},
                                .global_tables = {{"rates", {}}}};
  EXPECT_THAT(output_topics(layout), testing::ElementsAre("out"));
}

}  // namespace
}  // namespace millrace::runtime

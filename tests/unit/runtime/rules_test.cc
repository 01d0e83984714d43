#include <gmock/gmock.h>

#include "worker/engine/progress.h"
#include "worker/runtime/commit/changelog_trimmer.h"
#include "worker/runtime/commit/commit_timer.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// orders (4) -> by-customer -> joined with customers (6), into a store.
topology::Layout join_layout() {
  return {.subtopologies = {{"orders", {{"orders"}}, {"app-by-customer"}, {}},
                            {"joined", {{"app-by-customer", true}, {"customers"}}, {"out"}, {{.name = "known"}}}},
          .repartition_topics = {{"app-by-customer"}},
          .copartitioned = {{"app-by-customer", "customers"}}};
}

std::map<std::string, kafka::TopicIdentity> users_topics() {
  return {{"orders", {"", 4}}, {"customers", {"", 6}}, {"out", {"", 1}}};
}

std::map<std::string, int> created(const RequiredTopics& required) { return required.missing; }

TEST(RequiredTopics, ARepartitionTopicMatchesWhatItIsJoinedWithOrElseItsWriter) {
  topology::Layout layout = join_layout();
  EXPECT_EQ(created(required_topics(layout, "app", users_topics())),
            (std::map<std::string, int>{{"app-control", 1}, {"app-by-customer", 6}, {"app-known-changelog", 6}}));
  layout.copartitioned.clear();
  EXPECT_EQ(created(required_topics(layout, "app", users_topics())).at("app-by-customer"), 4);
  layout.repartition_topics[0].partitions = 9;
  EXPECT_EQ(required_topics(layout, "app", users_topics()).fingerprint.subtopologies.at("joined").partitions, 9);
}

TEST(RequiredTopics, NamesWhatIsWrong) {
  const auto requiring = [](const char* topic, int partitions) {
    return [=] {
      auto existing = users_topics();
      existing[topic] = {"", partitions};
      if (partitions == 0) existing.erase(topic);
      required_topics(join_layout(), "app", existing);
    };
  };
  EXPECT_THAT(requiring("out", 0), ThrowsMessage<TryAgain>(HasSubstr("topic out does not exist")));
  EXPECT_THAT(requiring("app-by-customer", 4), ThrowsMessage<Fatal>(HasSubstr("customers (6 partitions)")));
  EXPECT_THAT(requiring("app-known-changelog", 3), ThrowsMessage<Fatal>(HasSubstr("app-known-changelog has 3")));
  EXPECT_THAT(requiring("app-control", 2), ThrowsMessage<Fatal>(HasSubstr("must have one partition")));
}

TEST(RequiredTopics, TheFingerprintChangesWithPartitionsButNotWithTheOrderOfFlows) {
  topology::Layout layout = join_layout();
  auto existing = users_topics();
  const std::string version = required_topics(layout, "app", existing).fingerprint.version;
  std::swap(layout.subtopologies[0], layout.subtopologies[1]);
  EXPECT_EQ(required_topics(layout, "app", existing).fingerprint.version, version);
  existing["orders"].partitions = 5;
  EXPECT_NE(required_topics(layout, "app", existing).fingerprint.version, version);
}

TEST(RestoreRules, StateIsUsedOnlyIfReplayingItsTailGivesTheChangelogsState) {
  const LogBounds log{"id", 10, 20, 1000};
  const struct {
    const char* name;
    Held held;
    bool usable;
  } cases[] = {
      {"empty", {}, true},
      {"recently caught up", {15, "id", 4500}, true},
      {"at the start", {10, "id", 4500}, true},
      {"old, but the log has not moved", {20, "id", 0}, true},
      {"old, and the log has moved", {19, "id", 3999}, false},
      {"of another topic", {15, "other", 5000}, false},
      {"cut off", {9, "id", 5000}, false},
      {"ahead", {21, "id", 5000}, false},
  };
  for (const auto& [name, held, usable] : cases) EXPECT_EQ(!why_unusable(held, log, 5000), usable) << name;
}

InputFacts input(std::optional<kafka::Committed> committed, bool start_latest = false) {
  return {{"in", 0}, start_latest, 10, 18, 20, std::move(committed)};
}

TEST(RestoreRules, StartsFromTheCommittedOffsetThenTheCheckpointThenStartFrom) {
  const TaskHistory released{true, assignment::OffsetCheckpoint{3, {{"in", 14}}, "marked"}, 3};
  const auto start = [](const InputFacts& facts, const TaskHistory& history) {
    const StartingPoint point = choose_start({"t", 0}, {facts}, history);
    return std::tuple(point.inputs.at("in").offset, point.progress, point.needs_commit);
  };
  EXPECT_EQ(start(input({{12, "millrace:ours"}}), released), std::tuple(12, "ours", false));
  EXPECT_EQ(start(input({{12, "AgAAAAAAAAPo"}}), {true}), std::tuple(12, "", false));
  EXPECT_EQ(start(input({}), released), std::tuple(14, "marked", true));
  EXPECT_EQ(start(input({}), {}), std::tuple(10, "", true));
  EXPECT_EQ(start(input({}), {false, assignment::OffsetCheckpoint{2, {{"other", 14}}}, 3}), std::tuple(10, "", true));
  EXPECT_EQ(start(input({}, true), {}), std::tuple(18, "", true));
}

TEST(RestoreRules, NeverSkipsRecordsOrStartsOver) {
  const auto starting = [](const InputFacts& facts, const TaskHistory& history) {
    return [=] { choose_start({"t", 0}, {facts}, history); };
  };
  const assignment::OffsetCheckpoint outdated{2, {{"in", 14}}};
  EXPECT_THAT(starting(input({{7}}), {}), ThrowsMessage<Fatal>(HasSubstr("a gap of 3 offsets")));
  EXPECT_THAT(starting(input({{21}}), {}), ThrowsMessage<Fatal>(HasSubstr("ends at offset 20")));
  EXPECT_THAT(starting(input({}), {true}), ThrowsMessage<Fatal>(HasSubstr("count records twice")));
  EXPECT_THAT(starting(input({}), {false, outdated, 3}), ThrowsMessage<Fatal>(HasSubstr("count records twice")));
}

TEST(ChangelogTrimmer, TrimsCloseBehindExpiryAndNeverPastIt) {
  // Commit n ends at offset n and writes time n. Far more commits are unexpired than the trimmer has marks for.
  constexpr Millis kRetention = 10'000;
  ChangelogTrimmer trimmer;
  for (Millis time = 1; time < 5 * kRetention; ++time) {
    const Millis expired_before = std::max<Millis>(0, time - kRetention);
    const std::int64_t trimmed = trimmer.advance({time, expired_before}, time);
    ASSERT_LE(trimmed, std::max<Millis>(0, expired_before - 1));
    ASSERT_GE(trimmed, expired_before - kRetention / 20);
  }
}

TEST(MemoryBudget, LeavesRoomForWhatItCannotCount) {
  for (const std::size_t limit : {std::size_t{128} << 20U, std::size_t{512} << 20U, std::size_t{16} << 30U}) {
    for (const int threads : {1, 4}) {
      const MemoryBudget budget = budget_memory(limit, threads, true);
      const std::size_t per_thread = budget.write_buffers + budget.fetch + budget.produce_queue;
      EXPECT_LE(budget.stores + per_thread * static_cast<std::size_t>(threads), limit * 6 / 10) << limit;
    }
  }
}

TEST(CommitTimer, ABacklogGetsAWholeIntervalOrAsLongAsASlowCommitTook) {
  const struct {
    Millis took, when_idle, when_busy;
  } cases[] = {{5, 100, 105}, {50, 100, 150}, {80, 130, 180}, {1000, 1050, 2000}, {9000, 9050, 11'000}};
  for (const auto& [took, when_idle, when_busy] : cases) {
    CommitTimer timer(100);
    timer.committed(0, took);
    EXPECT_EQ(timer.due_at(false), when_idle) << took;
    EXPECT_EQ(timer.due_at(true), when_busy) << took;
  }
}

TEST(ChooseStart, JoinsTheProgressOfInputsThatOtherTasksRead) {
  using topology::progress_id;
  const auto input = [](const char* topic, const topology::EventTimeProgress& progress) {
    return InputFacts{.partition = {topic, 0},
                      .high_watermark = 9,
                      .committed = {{1, std::string(kProgressPrefix) + encode_progress(progress)}}};
  };
  const topology::EventTimeProgress one{
      .stream_time = 70,
      .steps = {{1, {70}}, {2, {5}}},
      .overtaking = {{progress_id("a"), {4, {70, 3}}}, {progress_id("b"), {2, {5, 1}}}}};
  const topology::EventTimeProgress other{
      .stream_time = 50, .steps = {{2, {50}}}, .overtaking = {{progress_id("b"), {8, {50, 6}}}}};
  const topology::EventTimeProgress joint{
      .stream_time = 70,
      .steps = {{1, {70}}, {2, {50}}},
      .overtaking = {{progress_id("a"), {4, {70, 3}}}, {progress_id("b"), {8, {50, 6}}}}};
  EXPECT_EQ(choose_start({"f", 0}, {input("a", one), input("b", other)}, {}).progress, encode_progress(joint));
}

}  // namespace
}  // namespace millrace::runtime

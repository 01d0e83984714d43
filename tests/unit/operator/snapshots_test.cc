#include <gmock/gmock.h>

#include "operator/decide/snapshots/requests.h"
#include "operator/decide/snapshots/slots.h"
#include "operator/decide/snapshots/stream_snapshots.h"
#include "operator/observe/reports.h"
#include "worker/assignment/snapshot_duty.h"

namespace millrace::op {
namespace {

using enum SnapshotDemand;

static_assert(kMaxSnapshotRequests == assignment::kMaxSnapshotRequests, "the operator must know the workers' limit");

TEST(SnapshotReport, AddsUpTasksAndTrustsNothing) {
  for (const char* body : {"", "[]", "{}", R"({"tasks": 1, "requests": []})"}) {
    EXPECT_FALSE(parse_snapshot_report(body)) << body;
  }
  EXPECT_EQ(parse_snapshot_report(R"({"estimatedRestoreMs": -1, "tailReplayMs": 9, "tasks": [1,
      {"takenAtMs": 5, "bytes": 2}, {"id": "a_1", "takenAtMs": 4, "bytes": 3, "error": "no"},
      {"takenAtMs": 253402300800000}], "requests": [{"name": "x", "done": true}, {"name": "y", "error": "no"}]})"),
            (SnapshotReport{4, 0, 9, 5, 5, "task a_1: no", {{"x", {true, ""}}, {"y", {false, "no"}}}}));
}

TEST(DecideRequests, AsksAndWithdraws) {
  const std::string paced(kPacedRequest);
  const std::string kept = std::string(kKeptPrefix) + "a";
  const SnapshotReport::Request done{true, ""};
  const SnapshotReport::Request open{false, ""};
  const SnapshotReport::Request failing{false, "denied"};
  std::map<std::string, SnapshotReport::Request> crowd;
  while (crowd.size() < 63) crowd[std::to_string(crowd.size())] = done;
  const struct {
    const char* name;
    DesiredSnapshots desired;
    std::map<std::string, SnapshotReport::Request> requests;
    RequestChanges want;
  } cases[] = {
      {"no target", {}, {}, {}},
      {"the tail takes half of the target", {4000}, {}, {}},
      {"the tail takes more", {3999}, {}, {kWaiting, {paced}}},
      {"asked already", {1000}, {{paced, open}}, {kUnderWay}},
      {"workers retry, without a slot", {1000}, {{paced, failing}}, {}},
      {"done", {1000}, {{paced, done}}, {kNone, {}, {paced}}},
      {"the target was removed", {}, {{paced, open}}, {kNone, {}, {paced}}},
      {"a kept one also cuts the tail", {1000, {{kept, false}}}, {}, {kWaiting, {kept}}},
      {"one upload at a time", {1000, {{kept, false}}}, {{paced, open}}, {kUnderWay}},
      {"it stays pinned", {{}, {{kept, true}}}, {{kept, done}}, {}},
      {"a lost one is not taken again", {{}, {{kept, true}}}, {}, {}},
      {"its resource was deleted", {}, {{kept, done}, {"by-hand", open}}, {kNone, {}, {kept}}},
      {"the last place is the target's", {1000, {{kept, false}}}, crowd, {kWaiting, {paced}}},
  };
  for (const auto& [name, desired, requests, want] : cases) {
    EXPECT_EQ(decide_requests(desired, {.tasks = 1, .tail_replay_ms = 2000, .requests = requests}), want) << name;
  }
}

// An app such as "a1" is in the namespace "a".
class Pacing : public ::testing::Test {
 protected:
  static ObjectName name(const std::string& app) { return {app.substr(0, 1), app}; }

  void start(int limit, const std::vector<std::string>& apps) {
    slots_ = SnapshotSlots(limit);
    for (const std::string& app : apps) slots_.add(name(app), now_);
  }

  // Starts, with the apps waiting in this order.
  void queue_up(int limit, const std::vector<std::string>& apps) {
    start(limit, apps);
    for (const std::string& app : apps) EXPECT_FALSE(holds(app, kWaiting));
    now_ += SnapshotSlots::kMostSurveyMs;
  }

  bool holds(const std::string& app, SnapshotDemand demand) { return slots_.update(name(app), demand, ++now_); }

  SnapshotSlots slots_{1};
  Millis now_ = 1;
};

TEST_F(Pacing, SharesSlotsBetweenNamespaces) {
  queue_up(2, {"a1", "a2", "a3", "b1"});
  EXPECT_FALSE(holds("a2", kWaiting));
  EXPECT_TRUE(holds("a1", kWaiting));
  EXPECT_TRUE(holds("b1", kWaiting));
  EXPECT_FALSE(holds("b1", kNone));
  EXPECT_FALSE(holds("a3", kWaiting));
  EXPECT_TRUE(holds("a2", kWaiting));
}

TEST_F(Pacing, NamespacesAndTheirAppsTakeTurnsAtOneSlot) {
  queue_up(1, {"a1", "a2", "b1"});
  for (const char* app : {"a1", "b1", "a2", "b1", "a1"}) {
    ASSERT_TRUE(holds(app, kWaiting)) << app;
    EXPECT_TRUE(holds(app, kUnderWay));
    EXPECT_FALSE(holds(app, kWaiting));
  }
}

TEST_F(Pacing, AStuckAppLosesItsSlot) {
  for (const SnapshotDemand stuck : {kWaiting, kUnderWay, kUnknown}) {
    queue_up(1, {"a1", "a2"});
    EXPECT_TRUE(holds("a1", kWaiting));
    EXPECT_TRUE(holds("a1", stuck));
    now_ += (stuck == kUnderWay ? SnapshotSlots::kUploadLeaseMs : SnapshotSlots::kAskLeaseMs) - 100;
    EXPECT_TRUE(holds("a1", stuck));
    EXPECT_FALSE(holds("a2", kWaiting));
    now_ += 100;
    EXPECT_FALSE(holds("a1", stuck));
    EXPECT_TRUE(holds("a2", kWaiting));
  }
}

TEST_F(Pacing, ANewLeaderCountsTheUploadsThatAreUnderWay) {
  start(1, {"a1", "b1"});
  now_ += SnapshotSlots::kLeastSurveyMs;
  EXPECT_FALSE(holds("a1", kWaiting));
  EXPECT_TRUE(holds("b1", kUnderWay));
  now_ += SnapshotSlots::kMostSurveyMs;
  EXPECT_FALSE(holds("a1", kWaiting));
  slots_.remove(name("b1"));
  EXPECT_TRUE(holds("a1", kWaiting));
}

TEST(StreamSnapshot, FollowsItsRequest) {
  std::vector<StreamSnapshot> snapshots(1);
  snapshots[0].object = Json::parse(R"({"metadata": {"name": "before-upgrade", "uid": "u1"}})");
  const std::string request = desired_snapshots(snapshots, {}).kept.begin()->first;
  const auto shown = [&](bool done, const char* error) {
    return SnapshotFacts{.report = SnapshotReport{.tasks = 1, .requests = {{request, {done, error}}}}, .now = 1500};
  };
  const SnapshotFacts absent{.report = SnapshotReport{.tasks = 1}};
  const SnapshotFacts stopped{.obstacle = "the app has no workers"};
  const struct {
    SnapshotFacts facts;
    const char* want;  // Empty for no write.
  } steps[] = {
      {stopped, "Pending: the app has no workers"},
      {{.report = SnapshotReport{.requests = {{request, {true, ""}}}}}, "Pending: the app has no task with state"},
      {absent, "Pending: waiting for an upload slot"},
      {shown(false, ""), "InProgress: the workers are uploading"},
      {{}, ""},
      {shown(false, "upload 1 was denied"), "Failing: upload 1 was denied"},
      {shown(false, "upload 2 was denied"), ""},
      {shown(true, ""), "Completed: kept until this is deleted"},
      {shown(false, ""), ""},
      {stopped, ""},
      {absent, "Lost: the workers no longer hold the request, so retention may remove the snapshot"},
  };
  for (const auto& [facts, want] : steps) {
    const std::vector<StreamSnapshot> updated = updated_snapshots(snapshots, facts);
    if (!updated.empty()) snapshots = updated;
    const Json status = api::to_json(snapshots[0].status);
    EXPECT_EQ(api::read_stream_snapshot_status({{"status", status}}), snapshots[0].status);
    EXPECT_EQ(updated.empty() ? "" : text_at(status, "phase") + ": " + text_at(status, "message"), want);
  }
  EXPECT_TRUE(desired_snapshots(snapshots, {}).kept.at(request));
  snapshots[0].object["metadata"]["uid"] = "u2";
  EXPECT_FALSE(desired_snapshots(snapshots, {}).kept.contains(request));
}

}  // namespace
}  // namespace millrace::op

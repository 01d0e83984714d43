#include "common/api/status.h"

#include <gmock/gmock.h>

#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "common/api/node.h"

namespace millrace::api {
namespace {

using kube::Json;

// Every field that release 0.1.0 can write, in the form that it writes them. Operators must read this for ever.
constexpr const char* kReleased = R"({
  "observedGeneration": 7, "applicationId": "shop.app", "version": "0123456789", "replicas": 2, "readyReplicas": 0,
  "selector": "millrace.dev/app=app,millrace.dev/role=worker", "lag": 0,
  "tasks": {"total": 4, "active": 3, "standby": 0},
  "snapshots": {"lastTime": "1970-01-01T00:01:00Z", "bytes": 1152921504606846976, "estimatedRestoreSeconds": 0},
  "restoreNote": "app-1: a checksum is wrong",
  "conditions": [
    {"type": "Ready", "status": "False", "reason": "RolledBack", "message": "why", "observedGeneration": 7,
     "lastTransitionTime": "1970-01-01T00:00:02Z"},
    {"type": "Valid", "status": "True", "reason": "Accepted", "message": "", "observedGeneration": 6,
     "lastTransitionTime": "1970-01-01T00:00:01Z"}],
  "scaling": {"format": 1, "workers": 0, "recommended": 3, "reason": "Asleep", "message": "there is no input",
    "shortSince": "1970-01-01T00:00:11Z", "spareSince": "1970-01-01T00:00:12Z", "sparePeak": 2,
    "idleSince": "1970-01-01T00:00:13Z", "drainingSince": "1970-01-01T00:00:14Z",
    "lastDecision": {"number": 5, "time": "1970-01-01T00:00:15Z", "reason": "FellAsleep", "message": "from 1 to 0"},
    "trial": {"time": "1970-01-01T00:00:16Z", "capacity": 100, "expected": 200},
    "asleep": {"offsets": {"shop.in": 17, "empty": 0}, "version": "v"},
    "standbys": {"count": 1, "recoveryTarget": "1m30s", "targetMet": false, "message": "cannot be met",
                 "spareSince": "1970-01-01T00:00:18Z", "restoreTimePercent": 150}},
  "rollout": {"format": 1,
    "stable": {"version": "b", "image": "", "revision": "r2", "retry": "t", "sinceMs": 21, "failing": false},
    "previous": {"version": "a", "image": "millrace:1"},
    "held": {"version": "c", "image": "millrace:2", "attempt": "x", "reason": "WorkerFailed", "message": "offset 7"},
    "change": {"revision": "r3", "sinceMs": 22, "spareSinceMs": 23}, "drain": {"uid": "pod1", "sinceMs": 24},
    "giveUpAtMs": 25, "snapshotSinceMs": 26, "reprocessed": ["second", "first"]},
  "tenancy": {"policy": "tenants", "claimedBrokers": ["a.test:9092", "b.test:9092"]}})";

Status released() {
  return {.observed_generation = 7,
          .application_id = "shop.app",
          .version = "0123456789",
          .replicas = 2,
          .selector = "millrace.dev/app=app,millrace.dev/role=worker",
          .lag = 0,
          .tasks = TaskCounts{4, 3, 0},
          .snapshots = SnapshotSummary{60'000, std::int64_t{1} << 60U, 0},
          .scaling = {.workers = 0,
                      .recommended = 3,
                      .reason = "Asleep",
                      .message = "there is no input",
                      .last = ScalingStatus::Decision{5, 15'000, "FellAsleep", "from 1 to 0"},
                      .short_since = 11'000,
                      .spare_since = 12'000,
                      .spare_peak = 2,
                      .idle_since = 13'000,
                      .draining_since = 14'000,
                      .trial = ScalingStatus::Trial{16'000, 100, 200},
                      .asleep = ScalingStatus::Sleep{{{"shop.in", 17}, {"empty", 0}}, "v"},
                      .standbys = ScalingStatus::Standbys{1, 90'000, 18'000, 150, false, "cannot be met"}},
          .rollout = {.stable = RolloutStatus::Stable{{"b", ""}, "r2", "t", 21, false},
                      .previous = Release{"a", "millrace:1"},
                      .held = RolloutStatus::Held{"x", {"c", "millrace:2"}, "WorkerFailed", "offset 7"},
                      .change = RolloutStatus::Change{"r3", 22, 23},
                      .drain = RolloutStatus::Drain{"pod1", 24},
                      .give_up_at = 25,
                      .snapshot_since = 26,
                      .reprocessed = {"second", "first"}},
          .tenancy = {"tenants", {"a.test:9092", "b.test:9092"}},
          .restore_note = "app-1: a checksum is wrong",
          .conditions = {{"Ready", false, "RolledBack", "why", 2000, 7}, {"Valid", true, "Accepted", "", 1000, 6}}};
}

Status decode(const Json& status) { return read_status({{"status", status}}); }
std::string rewritten(const char* status) { return to_json(decode(Json::parse(status))).dump(); }

TEST(Status, IsReadAndWrittenAsItWasReleased) {
  EXPECT_TRUE(decode(Json::parse(kReleased)) == released()) << rewritten(kReleased);
  EXPECT_EQ(to_json(released()).dump(), Json::parse(kReleased).dump());
}

TEST(Status, KeepsDropsAndUnknownConditions) {
  const char* const stored = R"({"replicas": 0, "readyReplicas": 0,
    "conditions": [{"type": "Other", "status": "Unknown", "reason": "", "message": ""}],
    "dropped": [{"flow": "f", "step": "s", "reason": "late", "records": 3, "updateTime": "1970-01-01T00:00:04Z"}]})";
  EXPECT_THAT(decode(Json::parse(stored)).dropped, testing::ElementsAre(DroppedRecords{"f", "s", "late", 3, 4000}));
  EXPECT_EQ(rewritten(stored), Json::parse(stored).dump());
}

TEST(Status, LeavesOutWhatIsEmpty) { EXPECT_EQ(to_json(Status()).dump(), R"({"readyReplicas":0,"replicas":0})"); }

TEST(Status, TakesDefaultsForWhatItCannotRead) {
  const struct {
    const char* stored;
    Status want;
  } cases[] = {
      {"null", {}},
      {"[1]", {}},
      {R"({"lag": "many", "version": 1, "tasks": [], "conditions": [1], "dropped": 2, "tenancy": "p"})", {}},
      {R"({"scaling": {"workers": 3}})", {}},
      {R"({"scaling": {"format": 2, "workers": 3}})", {}},
      {R"({"scaling": {"format": 1, "workers": -1, "shortSince": "soon", "trial": 1, "later": true}})", {}},
      {R"({"scaling": {"format": 1, "workers": 99999999999}})", {.scaling = {.workers = 1000}}},
      {R"({"scaling": {"format": 1, "standbys": {"targetMet": "no"}}})",
       {.scaling = {.standbys = ScalingStatus::Standbys{.target_met = true}}}},
      {R"({"scaling": {"format": 1, "asleep": {"offsets": {"a": 1, "b": "2"}}}})",
       {.scaling = {.asleep = ScalingStatus::Sleep{.offsets = {{"a", 1}}}}}},
      {R"({"rollout": {"format": 1, "giveUpAtMs": 9223372036854775807, "drain": {"uid": "u", "sinceMs": -1}}})",
       {.rollout = {.drain = RolloutStatus::Drain{"u", 0}}}},
      {R"({"rollout": {"format": 2, "giveUpAtMs": 1, "reprocessed": ["a", 1]}})", {.rollout = {.reprocessed = {"a"}}}},
      {R"({"tenancy": {"claimedBrokers": [null, "b"]}})", {.tenancy = {.claimed_brokers = {"b"}}}},
  };
  for (const auto& [stored, want] : cases) {
    EXPECT_TRUE(decode(Json::parse(stored)) == want) << stored << " was read as " << rewritten(stored);
  }
}

TEST(Status, SettlesAfterOneWriteWhicheverFieldIsDamaged) {
  const Json whole = Json::parse(kReleased);
  const Json leaves = whole.flatten();
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer path(leaf.key()); !path.empty(); path.pop_back()) {
      for (const char* junk : {"null", "-1", "1.5", "true", R"("x")", "[[]]", "{}"}) {
        Json damaged = whole;
        damaged[path] = Json::parse(junk);
        const Status status = decode(damaged);
        ASSERT_TRUE(decode(to_json(status)) == status) << path.to_string() << " = " << junk;
      }
    }
  }
}

TEST(StreamSnapshotStatus, IsReadAndWrittenAsItWasReleased) {
  const Json stored = Json::parse(
      R"({"phase": "Completed", "message": "kept", "request": "r", "completionTime": "1970-01-01T00:00:05Z"})");
  const StreamSnapshotStatus status{"Completed", "kept", "r", 5000};
  EXPECT_TRUE(read_stream_snapshot_status({{"status", stored}}) == status);
  EXPECT_EQ(to_json(status).dump(), stored.dump());
  EXPECT_TRUE(read_stream_snapshot_status(Json::parse(R"({"status": {"completionTime": "once"}})")).completed_at);
  EXPECT_TRUE(read_stream_snapshot_status(Json::object()) == StreamSnapshotStatus());
}

Json schema_in(const char* crd) {
  std::ifstream file(crd);
  spec::Problems problems;
  const auto documents = spec::parse_yaml(std::string(std::istreambuf_iterator<char>(file), {}), problems);
  const Json definition = Json::parse(spec::to_json(documents.at(0)));
  return definition.at(Json::json_pointer("/spec/versions/0/schema/openAPIV3Schema/properties/status"));
}

TEST(Status, HasTheSchemaThatTheCrdsHave) {
  EXPECT_EQ(Json::diff(schema_in("crds/streamapps.yaml"), status_schema()).dump(), "[]");
  EXPECT_EQ(Json::diff(schema_in("crds/streamsnapshots.yaml"), stream_snapshot_status_schema()).dump(), "[]");
}

}  // namespace
}  // namespace millrace::api

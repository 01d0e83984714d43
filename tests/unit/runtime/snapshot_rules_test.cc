#include <gmock/gmock.h>

#include "worker/assignment/snapshot_duty.h"
#include "worker/runtime/restore/snapshot_choice.h"

namespace millrace::runtime {
namespace {

using assignment::SnapshotNote;

TEST(SnapshotChoice, TakesASnapshotOnlyIfItIsValidAndSavesTime) {
  constexpr Millis kNow = 5000;
  const LogBounds log{"id", 100, 10'000'000, 1000};
  const LocalFacts empty{{{"sums", "def", log, 100}}, true};
  const LocalFacts behind{{{"sums", "def", log, 9'000'000}}, false};
  const LocalFacts with_windows{{{"sums", "def", log, 100}, {"windows", "def", log, 100}}, true};
  const auto snapshot = [](backup::StoreState store, std::uint64_t bytes = 1000) {
    return backup::Manifest{.stores = {std::move(store)}, .files = {{.bytes = bytes}}};
  };
  const backup::StoreState good{"sums", "def", "id", 9'900'000, kNow};
  const struct {
    backup::Manifest snapshot;
    const LocalFacts& local;
    std::string why;
  } cases[] = {
      {snapshot(good), empty, "taken"},
      {snapshot(good), behind, "taken"},
      {snapshot(good, 10'000'000'000), empty, "taken"},
      {snapshot(good, 10'000'000'000), behind, "save no time"},
      {snapshot({"sums", "def", "id", 8'000'000, kNow}), behind, "save no time"},
      {snapshot({"other", "def", "id", 9'900'000, kNow}), empty, "save no time"},
      {snapshot({"sums", "old", "id", 9'900'000, kNow}), empty, "defined differently"},
      {snapshot({"sums", "def", "recreated", 9'900'000, kNow}), empty, "earlier topic"},
      {snapshot({"sums", "def", "id", 50, kNow}), empty, "cut past"},
      {{.stores = {good, {"windows", "def", "id", 50, kNow}}}, with_windows, "taken"},
      {snapshot({"sums", "def", "id", 9'900'000, 0}), empty, "missed deletions"},
  };
  for (const auto& [manifest, local, why] : cases) {
    EXPECT_THAT(why_pass_over(manifest, local, kNow).value_or("taken"), testing::HasSubstr(why));
  }
}

TEST(SnapshotDuty, IsDueOnRequestAndByAge) {
  constexpr Millis kInterval = 600'000;
  const assignment::SnapshotRequests none;
  const assignment::SnapshotRequests asked{{"now", {false, 7}}};
  const SnapshotNote never;
  const SnapshotNote taken{.id = "s", .offset = 10, .answered = {{"now", 7}}};
  const SnapshotNote before_request{.id = "s", .offset = 10, .answered = {{"now", 6}}};
  const SnapshotNote failed{.error = "down"};
  const struct {
    const char* name;
    assignment::SnapshotFacts facts;
    bool due;
  } cases[] = {
      {"no state", {never, none, 0, 0, kInterval, 10 * kInterval}, false},
      {"just started", {never, none, 5, 0, kInterval, 1000}, false},
      {"the first", {never, none, 5, 0, kInterval, 60'000}, true},
      {"recent", {taken, asked, 20, 0, kInterval, kInterval - 1}, false},
      {"old", {taken, asked, 20, 0, kInterval, kInterval}, true},
      {"old but unchanged", {taken, none, 10, 0, kInterval, kInterval}, false},
      {"unchanged for a day", {taken, none, 10, 0, kInterval, 86'400'000}, true},
      {"asked again", {before_request, asked, 10, 0, kInterval, 1}, true},
      {"just failed", {failed, asked, 10, 0, kInterval, 1000}, false},
      {"failed a while ago", {failed, asked, 10, 0, kInterval, 10'000}, true},
  };
  for (const auto& [name, facts, due] : cases) EXPECT_EQ(is_snapshot_due(facts), due) << name;
}

TEST(SnapshotDuty, ARequestIsDoneWhenEveryStatefulTaskHasAnswered) {
  const assignment::TopologyFingerprint fingerprint{"v", {{"sums", {2, true}}, {"maps", {2, false}}}};
  assignment::ControlState control{.snapshot_requests = {{"now", {true, 7}}}};
  control.reports["a"].copies[{"sums", 0}] = {3010};
  control.snapshots[{"sums", 0}] = {.id = "s", .offset = 10, .answered = {{"now", 7}}};
  // Another worker has more to download, but no tail.
  control.assignment.tasks[{"sums", 1}].owner = "b";
  control.snapshots[{"sums", 1}] = {.bytes = 1'000'000'000, .error = "down", .failed_at_ms = 8};
  auto summary = summarize_snapshots(control, fingerprint);
  EXPECT_EQ(summary.tasks.at(0).tail_offsets, 3000);
  EXPECT_EQ(summary.tail_replay_ms, assignment::replay_time_ms(3000));
  EXPECT_FALSE(summary.requests.at(0).done);
  EXPECT_EQ(summary.requests.at(0).error, "down");

  control.snapshots[{"sums", 1}] = control.snapshots[{"sums", 0}];
  EXPECT_TRUE(summarize_snapshots(control, fingerprint).requests.at(0).done);
}

}  // namespace
}  // namespace millrace::runtime

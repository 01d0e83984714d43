#include "worker/assignment/savepoint_rules.h"

#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <vector>

#include "worker/assignment/control_record.h"
#include "worker/assignment/snapshot_duty.h"

namespace millrace::assignment {
namespace {

using Kind = SavepointMove::Kind;
using testing::HasSubstr;

// Two workers with a task each, and the request "s". Everything passes through its stored form.
class SavepointRules : public testing::Test {
 protected:
  SavepointRules() {
    control_.assignment.tasks = {{{"sums", 0}, {.owner = "a", .epoch = 3}}, {{"sums", 1}, {.owner = "b", .epoch = 4}}};
    control_.reports = {{"a", {}}, {"b", {}}};
    write(request_record("s", SnapshotRequest{.asked_at_ms = 1000, .consistent = true}));
  }

  void write(const ControlRecord& record) { apply_record(record.key, record.value, control_); }
  std::optional<SavepointMove> move(Millis now = 5000) const { return next_savepoint_move(control_, now, 7); }

  void begin() {
    ASSERT_EQ(move().value().kind, Kind::kBegin);
    begun_ = move()->state;
    write(savepoint_record("s", begun_));
  }

  void note(const InstanceId& worker, CutStage stage, std::vector<std::int64_t> ends = {}, Millis pause_ms = 0) {
    write(
        cut_record(worker, CutNote{begun_.attempt, stage, {{"topic", std::move(ends)}}, pause_ms, 0, 0, "its fault"}));
  }

  CutVerdict judge(CutStage stage) const { return judge_cut(control_, "s", begun_, stage); }

  ControlState control_;
  SavepointState begun_;
};

TEST_F(SavepointRules, BeginsOnlyWhileEveryTaskHasAnOwnerThatStays) {
  TaskAssignment& task = control_.assignment.tasks.begin()->second;
  task.revoked = true;
  EXPECT_FALSE(move());
  task = {.epoch = 3};
  EXPECT_FALSE(move());
  EXPECT_EQ(savepoint_progress(control_, "s"), "waiting for every task to have an owner");
  task.owner = "b";
  EXPECT_THAT(move().value().state.workers, testing::ElementsAre("b"));
}

TEST_F(SavepointRules, AStageIsReachedOnceAllHaveNotedItInThisAttempt) {
  write(cut_record("b", CutNote{"an earlier one", CutStage::kStored}));
  begin();
  note("a", CutStage::kStored);
  EXPECT_FALSE(judge(CutStage::kRunning).reached);
  note("b", CutStage::kFlushed);
  EXPECT_TRUE(judge(CutStage::kFlushed).reached);
  EXPECT_FALSE(judge(CutStage::kHeld).reached);
  EXPECT_FALSE(move());
}

TEST_F(SavepointRules, TheCutEndsWhereTheLastToStopFoundEachPartition) {
  begin();
  note("a", CutStage::kHeld, {10, 7});
  note("b", CutStage::kStored, {9, 8});
  EXPECT_THAT(ends_at_cut(control_, begun_).at("topic"), testing::ElementsAre(10, 8));
}

TEST_F(SavepointRules, AMoveOrANewVersionSpoilsTheCutButNotItsUpload) {
  begin();
  note("a", CutStage::kHeld);
  note("b", CutStage::kHeld);
  const ControlState held = control_;
  control_.assignment.tasks.begin()->second = {.owner = "b", .epoch = 5};
  EXPECT_EQ(judge(CutStage::kHeld).failure, "a task moved");
  EXPECT_EQ(judge(CutStage::kStored).failure, "");
  control_ = held;
  write(app_record({.revision = 9}));
  EXPECT_THAT(judge(CutStage::kHeld).failure, HasSubstr("another version"));
  EXPECT_EQ(judge(CutStage::kStored).failure, "");
}

TEST_F(SavepointRules, CompletesWithoutAWorkerThatLeftAfterItsUpload) {
  begin();
  note("a", CutStage::kStored, {}, 40);
  note("b", CutStage::kStored, {}, 25);
  control_.reports.erase("a");
  EXPECT_EQ(move().value().kind, Kind::kComplete);
  EXPECT_EQ(move()->state.pause_ms, 40);
}

TEST_F(SavepointRules, TriesAgainEverMoreSlowlyAndTellsOfFailuresThatLast) {
  begin();
  control_.reports.erase("b");
  EXPECT_EQ(move().value().state.error, "worker b has gone");
  control_.reports["b"] = {};
  Millis now = 5000;
  for (Millis wait = 250; wait <= 4000; wait *= 2) {
    EXPECT_EQ(summarize_snapshots(control_, {}).requests.at(0).error, "");
    note("a", CutStage::kFailed);
    ASSERT_EQ(move(now).value().kind, Kind::kFail);
    write(savepoint_record("s", move(now)->state));
    EXPECT_EQ(judge(CutStage::kStored).failure, "the attempt was called off");
    EXPECT_FALSE(move(now + wait - 1));
    if (wait == 4000) break;
    const SavepointState next = move(now += wait).value().state;
    EXPECT_GT(next.attempt, begun_.attempt);
    write(savepoint_record("s", begun_ = next));
  }
  EXPECT_EQ(summarize_snapshots(control_, {}).requests.at(0).error, "its fault");
}

TEST_F(SavepointRules, ErasesWhatWasWithdrawnBeforeItsNameIsUsedAgain) {
  write(savepoint_record("s", SavepointState{.asked_at_ms = 1000, .attempt = "x", .done = true}));
  EXPECT_FALSE(move());
  write(request_record("s", SnapshotRequest{.asked_at_ms = 2000, .consistent = true}));
  EXPECT_FALSE(summarize_snapshots(control_, {}).requests.at(0).done);
  EXPECT_EQ(move().value().kind, Kind::kErase);
  EXPECT_EQ(move()->state.asked_at_ms, 1000);
  write(savepoint_record("s", std::nullopt));
  EXPECT_EQ(move().value().kind, Kind::kBegin);
}

TEST_F(SavepointRules, AResetKeepsJustTheSavepointsThatAreDone) {
  begin();
  write(request_record("done", SnapshotRequest{.asked_at_ms = 1, .consistent = true}));
  write(savepoint_record("done", SavepointState{.asked_at_ms = 1, .attempt = "x", .done = true}));
  for (const ControlRecord& record : tombstones(control_)) write(record);
  EXPECT_THAT(control_.snapshot_requests, testing::ElementsAre(testing::Key("done")));
  EXPECT_EQ(move().value().kind, Kind::kErase);
  EXPECT_EQ(move()->name, "s");
}

TEST_F(SavepointRules, ARequestOfAnEarlierReleaseIsForNoSavepoint) {
  write({"request/s", R"({"format":1,"keep":true,"asked_at_ms":5})"});
  EXPECT_FALSE(move());
}

}  // namespace
}  // namespace millrace::assignment

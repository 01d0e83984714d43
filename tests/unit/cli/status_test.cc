#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "worker/cli/commands/status_text.h"
#include "worker/server/app_status.h"
#include "worker/server/views.h"

namespace millrace {
namespace {

using testing::HasSubstr;
using testing::Not;

// a owns t_0, of which b has a standby; b owns t_1.
class AppStatus : public testing::Test {
 protected:
  AppStatus() {
    assignment_.workers = {{"a-1", {.name = "a", .endpoint = "10.0.0.1:8080", .node = "n1"}}, {"b-1", {.name = "b"}}};
    assignment_.tasks = {{{"t", 0}, {.owner = "a-1", .standbys = {"b-1"}}}, {{"t", 1}, {.owner = "b-1"}}};
    answer("a", R"({"id": "t_0", "role": "active", "state": "running", "lag": 5})");
    answer("b", R"({"id": "t_0", "role": "standby", "state": "running", "lag": 1000},
                   {"id": "t_1", "role": "active", "state": "running", "lag": 7})");
  }

  void answer(const std::string& name, const std::string& tasks) {
    answers_[name + "-1"] = {R"({"state": "running", "name": ")" + name + R"(", "incarnation": ")" + name +
                             R"(-1", "leader": )" + (name == "a" ? "true" : "false") + R"(, "tasks": [)" + tasks +
                             "]}"};
  }

  void restore(const std::string& progress) {
    answer("b", R"({"id": "t_1", "role": "active", "state": "restoring", )" + progress + "}");
  }

  [[nodiscard]] std::string text() const {
    return cli::status_text(server::app_status_json("shop", assignment_, answers_));
  }

  assignment::Assignment assignment_;
  std::map<assignment::InstanceId, server::StatusAnswer> answers_;
};

TEST_F(AppStatus, ShowsWhoHasWhatAndAddsUpTheOwnersLag) {
  EXPECT_EQ(text(), R"(Application:  shop
Tasks:        2 of 2 running
Lag:          12

WORKER  STATE           TASKS  STANDBYS  ADDRESS        NODE
a       running, leads  1      0         10.0.0.1:8080  n1
b       running         1      1         -              -

TASK  OWNER  STATE    LAG  STANDBYS
t_0   a      running  5    b (lag 1000)
t_1   b      running  7    -
)");
}

TEST_F(AppStatus, AWorkerThatCannotBeHeardKeepsItsTasksAndLeavesTheLagUnknown) {
  const std::pair<server::StatusAnswer, const char*> cases[] = {
      {{.failure = "cannot connect"}, "b: Unreachable: cannot connect"},
      {{.body = "<html>"}, "b: Unreachable: what answers at its address is not a worker"},
      {{.body = R"({"incarnation": "b-2"})"}, "b: Unreachable: it has ended, and b-2 has its address"},
  };
  for (const auto& [heard, note] : cases) {
    answers_["b-1"] = heard;
    EXPECT_THAT(text(), AllOf(HasSubstr(note), HasSubstr("1 of 2 running\nLag:          unknown"),
                              HasSubstr("b (unknown)"), HasSubstr("t_1   b      unknown  -")));
  }
}

TEST_F(AppStatus, ShowsTasksThatMoveOrHaveNoOwner) {
  assignment_.tasks[{"t", 1}].successor = "a-1";
  assignment_.tasks[{"t", 2}] = {};
  answer("a", R"({"id": "t_1", "role": "standby", "state": "restoring", "restoredRecords": 1, "remainingOffsets": 1})");
  EXPECT_THAT(text(), AllOf(HasSubstr("t_0   a      starting"), HasSubstr("t_1   b      running, moving to a"),
                            HasSubstr("t_2   -      unassigned"), HasSubstr("t_1        a       successor  [####")));
}

TEST_F(AppStatus, ShowsWatermarksAndAddsUpDropsByStepAndReason) {
  const auto report = [&](const std::string& name, const runtime::TaskStatus& task) {
    answers_[name + "-1"] = {server::status_json({.name = name, .instance = name + "-1", .tasks = {task}}, "{}")};
  };
  runtime::TaskStatus task{.id = "t_0", .active = true, .running = true};
  task.dropped = {{{"f", "count", "late"}, 3}, {{"f", "\x1b[2J\"", "null_key"}, 1}};
  task.watermark = {.time = 1'740'830'400'250, .held_by = "up_2", .waiting_records = 40};
  report("a", task);
  task.id = "t_1";
  task.dropped = {{{"f", "count", "late"}, 4}, {{"f", "count", "null_key"}, 2}};
  task.watermark = runtime::WatermarkStatus();
  report("b", task);
  EXPECT_THAT(text(), testing::EndsWith(R"(
TASK  WATERMARK                HELD BY  WAITING
t_0   2025-03-01T12:00:00.25Z  up_2     40
t_1   unknown                  -        0

DROPPED  REASON    FLOW  STEP
1        null_key  f     \x1b[2J"
7        late      f     count
2        null_key  f     count
)"));
}

TEST_F(AppStatus, DrawsARestoresProgress) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("restoredRecords": 0, "remainingOffsets": 0)", "[....................]   0%"},
      {R"("restoredRecords": 250, "remainingOffsets": 750, "timeLeftMs": 89500)",
       "[#####...............]  25%  replaying the changelog: 750 offsets left, about 1m30s\n"},
      {R"("restoredRecords": 99999, "remainingOffsets": 1)", "[###################.]  99%"},
      {R"("remainingOffsets": 9, "downloadedBytes": 1572864, "snapshotBytes": 3145728)",
       "[##########..........]  50%  downloading a snapshot: 1.5 of 3.0 MiB\n"},
      {R"("downloadedBytes": 9, "snapshotBytes": 3)", "[####################] 100%"},
      {R"("restoreNote": "there is no snapshot")", "\nt_1 on b: there is no snapshot\n"},
  };
  for (const auto& [progress, shown] : cases) {
    restore(progress);
    EXPECT_THAT(text(), HasSubstr(shown));
  }
}

TEST_F(AppStatus, AWorkerThatHasNotJoinedSaysWhyInTextThatCannotActOnATerminal) {
  assignment_ = {};
  answers_.clear();
  answers_[""].body = R"({"name": "a\u001b", "incarnation": "", "state": "waiting", "leader": false, "tasks": [],
                          "problem": {"reason": "TopicMissing", "message": "\u001b[2J"}})";
  EXPECT_THAT(text(), AllOf(HasSubstr("none running"), HasSubstr("Lag:          unknown"),
                            HasSubstr(R"(a\x1b: TopicMissing: \x1b[2J)"), Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace millrace

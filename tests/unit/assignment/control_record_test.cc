#include "worker/assignment/control_record.h"

#include <gmock/gmock.h>

namespace millrace::assignment {
namespace {

// Format 1, as stored. Every later version must read these.
constexpr const char* kAssignment =
    R"({"changelog_ids":{"log":"id"},"epoch":7,"fenced":["z"],"format":1,"shape_version":"v","standbys":{"count":1,)"
    R"("set_at_ms":5},"tasks":[["a_b_3",{"grant":6,"load":20,"owner":"w","previous":2,"revoked":true,"standbys":["x"],)"
    R"("successor":"y","uploader":"x"}]],"workers":{"w":{"draining":true,"endpoint":"h:1","name":"n","node":"k",)"
    R"("transactional_ids":["t"],"zone":"e"}}})";
constexpr const char* kReport =
    R"({"changelog_ids":{"log":"id"},"copies":[["a_b_3",{"offset":9,"warm":true}]],"format":1,"load":[["a_b_3",20]],)"
    R"("released":[["a_b_3",6]],"shape":{"subtopologies":{"a_b":{"partitions":4,"stateful":true}},"version":"v"},)"
    R"("shape_since_ms":3,"standbys":{"count":1,"set_at_ms":5},"worker":{"draining":false,"endpoint":"","name":"n",)"
    R"("node":"","transactional_ids":["t"],"zone":""}})";
constexpr const char* kCheckpoint =
    R"({"format":1,"grant":6,"offsets":{"in":12},"progress":"p","topic_ids":{"in":"t"}})";

TEST(ControlRecord, ReadsAndWritesFormatOne) {
  const TaskId task{"a_b", 3};
  ControlState state;
  apply_record("plan", kAssignment, state);
  apply_record("report/w", kReport, state);
  apply_record("bookmark/a_b_3", kCheckpoint, state);
  apply_record("of-a-later-version", "?", state);
  EXPECT_EQ(state.assignment.tasks.at(task), (TaskAssignment{"w", 6, 2, true, "y", {"x"}, "x", 20}));
  EXPECT_EQ(assignment_record(state.assignment).value, kAssignment);
  EXPECT_EQ(report_record("w", state.reports.at("w")).value, kReport);
  EXPECT_EQ(checkpoint_record(task, state.checkpoints.at(task)).value, kCheckpoint);
  apply_record(report_tombstone("w").key, std::nullopt, state);
  EXPECT_TRUE(state.reports.empty());
}

TEST(ControlRecord, ReadsAndWritesTheAppsRecord) {
  constexpr std::string_view kApp =
      R"({"format":1,"generation":"g","last_reset":"r","outline":{"format":1,"own_topics":["a-s-changelog"],)"
      R"("repartition_topics":{},"stores":{"s":{"inputs":["in"],"key_format":"string","kind":"window","logged":true,)"
      R"("partitions":2,"value_format":"long","windows":"5ms"}},"subtopologies":{"f":{"inputs":{"in":)"
      R"({"repartition":false,"start_latest":true}},"partitions":2,"stores":["s"]}},"users_topics":["in"]},)"
      R"("revision":3,"snapshot_urls":["s3://b"],"subtopologies":["f"],"unfinished":"reset"})";
  ControlState state;
  apply_record("app", kApp, state);
  EXPECT_EQ(state.app->description.stores.at("s").windows, "5ms");
  EXPECT_EQ(app_record(*state.app).value, kApp);
}

TEST(ControlRecord, TombstonesLeaveOnlyTheAssignmentAndTheApp) {
  ControlState state{.assignment = {.epoch = 4},
                     .reports = {{"w", {}}},
                     .checkpoints = {{{"a", 0}, {}}},
                     .snapshots = {{{"a", 1}, {}}},
                     .snapshot_requests = {{"r", {}}}};
  for (const ControlRecord& record : tombstones(state)) apply_record(record.key, record.value, state);
  EXPECT_EQ(state.reports.size() + state.checkpoints.size() + state.snapshots.size() + state.snapshot_requests.size(),
            0);
  EXPECT_EQ(state.assignment.epoch, 4);
}

TEST(ControlRecord, RefusesWhatItCannotRead) {
  const std::pair<std::string, const char*> cases[] = {
      {R"({"format":2})", "upgrade this worker"},
      {R"({"format":1})", "epoch"},
      {"{", "parse error"},
      {R"({"format":1e99})", "out of range"},
      {R"({"format":4294967297})", "out of range"},
      {R"({"format":1,"epoch":9223372036854775808})", "out of range"},
      {R"({"format":1,"text":"\"[[[[[[[[[[[[[[[[[[[["})", "epoch"},
      {std::string(100'000, '['), "nested too deeply"},
      {std::string(kMaxControlRecordBytes + 1, ' '), "over 8388608 bytes"},
  };
  for (const auto& [value, message] : cases) {
    ControlState state;
    const auto apply = [&, &value = value] { apply_record("plan", value, state); };
    EXPECT_THAT(apply, testing::ThrowsMessage<UnreadableControlRecord>(testing::HasSubstr(message)));
  }
}

TEST(ControlRecord, TaskNamesAreExact) {
  for (const char* text : {"", "_1", "a", "a_", "a_-1", "a_01", "a_1x"}) EXPECT_FALSE(parse_task_id(text)) << text;
}

}  // namespace
}  // namespace millrace::assignment

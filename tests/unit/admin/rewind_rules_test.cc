#include "worker/admin/rewind_rules.h"

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "worker/assignment/control_record.h"
#include "worker/engine/progress.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

using Role = backup::SavedTopic::Role;
using testing::HasSubstr;
using topology::progress_id;

constexpr const char* kOwn = "a-x-repartition";

std::string refusal(const std::function<void()>& check) {
  try {
    check();
    return "";
  } catch (const Fatal& error) {
    return error.what();
  }
}

// One task of the app `a`, which merges the topic `in` with its repartition topic, and has processed ahead in that.
class Rewinding : public testing::Test {
 protected:
  Rewinding() {
    assignment::AppRecord record;
    record.description.own_topics = {kOwn, "a-sums-changelog"};
    record.description.users_topics = {"in", "a-out"};
    const topology::EventTimeProgress progress{.lanes = {{progress_id(kOwn), 500}},
                                               .promises = {{progress_id(kOwn), 400}},
                                               .overtaking = {{progress_id(kOwn), {120, {450, 110}}}}};
    saved_ = {.name = "s", .application_id = "a", .taken_at_ms = 1000, .app_record = *app_record(record).value};
    saved_.topics = {{"in", {Role::kInput, "id", 1}}, {kOwn, {Role::kRepartition, "own", 1}}};
    saved_.written = {"a-out"};
    backup::SavedTask& task = saved_.tasks.emplace_back(backup::SavedTask{"sums", 0, encode_progress(progress)});
    task.inputs = {{"in", {.offset = 10, .lane = progress_id(kOwn)}},
                   {kOwn, {100, 130, {"unread.0"}, progress_id(kOwn)}}};
    task.stores = {{.storage_name = "sums", .changelog = "a-sums-changelog"}};
    layout_.subtopologies = {{.name = "sums", .inputs = {{"in"}, {kOwn, true}}, .outputs = {"b-out"}}};
    layout_.subtopologies[0].lanes = {{.id = progress_id(kOwn), .inputs = {0, 1}}};
  }

  std::string input_refusal() const {
    return refusal([&] { require_whole_inputs(saved_, layout_, inputs_); });
  }

  backup::Savepoint saved_;
  topology::Layout layout_;
  InputsNow inputs_{{{"in", {"id", 1}}}, {{{"in", 0}, 10}}, {{{"in", 0}, 20}}, {}, 9000};
};

TEST_F(Rewinding, ACloneGetsItsOwnNamesAndKeepsTheUsers) {
  const backup::Savepoint clone = renamed_for(saved_, "z");
  const api::TopologyDescription description = record_in(clone).description;
  EXPECT_THAT(description.own_topics, testing::ElementsAre("z-sums-changelog", "z-x-repartition"));
  EXPECT_THAT(description.users_topics, testing::ElementsAre("a-out", "in"));
  EXPECT_EQ(clone.tasks[0].stores[0].changelog, "z-sums-changelog");

  // Under that id the lane goes by its other topic.
  layout_.subtopologies[0].inputs[1].topic = "z-x-repartition";
  layout_.subtopologies[0].lanes[0].id = progress_id("in");
  const std::uint32_t own = progress_id("z-x-repartition");
  EXPECT_EQ(topology::decode_progress(moved_progress(clone.tasks[0], layout_, {{"z-x-repartition", {4, 9}}})),
            (topology::EventTimeProgress{
                .lanes = {{progress_id("in"), 500}}, .promises = {{own, 400}}, .overtaking = {{own, {9, {450, 3}}}}}));
}

TEST_F(Rewinding, RecordsThatWereProcessedAheadStaySoAtTheirNewOffsets) {
  const auto moved = [&](MovedOvertaking ends) {
    return topology::decode_progress(moved_progress(saved_.tasks[0], layout_, {{kOwn, ends}}))
        .overtaking.begin()
        ->second;
  };
  EXPECT_EQ(moved({4, 0}), (topology::Overtaking{4, {450, 3}}));
  EXPECT_EQ(moved({0, 6}), (topology::Overtaking{6, {450, -1}})) << "the last one processed was before them all";
}

TEST_F(Rewinding, RefusesAnInputThatLacksWhatCameAfter) {
  EXPECT_EQ(input_refusal(), "");
  const InputsNow whole = inputs_;
  inputs_.starts[{"in", 0}] = 11;
  EXPECT_THAT(input_refusal(), HasSubstr("topic in partition 0 from offset 10, but retention has cut that to 11"));
  inputs_ = whole;
  inputs_.ends[{"in", 0}] = 9;
  EXPECT_THAT(input_refusal(), HasSubstr("now ends at 9"));
  inputs_ = whole;
  inputs_.starts[{"in", 1}] = inputs_.ends[{"in", 1}] = 2;
  EXPECT_THAT(input_refusal(), HasSubstr("partition 1 from offset 0"));
  inputs_ = {};
  EXPECT_THAT(input_refusal(), HasSubstr("in has been deleted"));
  layout_.subtopologies[0].inputs[0].topic = "another";
  EXPECT_EQ(input_refusal(), "") << "the version does not read it";
}

TEST_F(Rewinding, RefusesATableThatMayHaveMissedDeletes) {
  inputs_.tombstone_retention_ms["in"] = 8000;
  EXPECT_EQ(input_refusal(), "");
  ++inputs_.now;
  EXPECT_THAT(input_refusal(), HasSubstr("delete.retention.ms of topic in"));
  inputs_.ends[{"in", 0}] = 10;
  EXPECT_EQ(input_refusal(), "") << "nothing has come since";
}

TEST_F(Rewinding, RefusesToReadTheAppsOwnResultsTwice) {
  saved_.tasks[0].inputs["in"].end = 15;
  EXPECT_EQ(input_refusal(), "") << "a clone only reads that topic";
  layout_.subtopologies[0].outputs = {"in"};
  EXPECT_THAT(input_refusal(), HasSubstr("take those records twice"));
  inputs_.ends[{"in", 0}] = 15;
  EXPECT_EQ(input_refusal(), "");
}

TEST_F(Rewinding, RefusesAChangeThatWouldLoseUnreadRecords) {
  const api::Change change{.emptied_topics = {{kOwn, "the new version does not read it"}}};
  EXPECT_THAT(refusal([&] { require_fitting_change(saved_, change, false); }),
              HasSubstr("unread records of topic a-x-"));
  EXPECT_EQ(refusal([&] { require_fitting_change(saved_, change, true); }), "");
  EXPECT_THAT(refusal([&] { require_fitting_change(saved_, {.refused_topics = {{kOwn, "too wide"}}}, true); }),
              HasSubstr("too wide"));
  saved_.tasks[0].inputs[kOwn].unread.clear();
  EXPECT_EQ(refusal([&] { require_fitting_change(saved_, change, false); }), "");
}

TEST_F(Rewinding, RefusesACloneThatMayWriteWhereItsSourceDoes) {
  const auto shared = [&] { return refusal([&] { require_own_outputs(saved_, layout_); }); };
  EXPECT_EQ(shared(), "");
  saved_.written_prefixes = {"b-"};
  EXPECT_THAT(shared(), HasSubstr("topic b-out"));
  saved_.written_prefixes = {"c-"};
  layout_.subtopologies[0].routed_prefixes = {"c-d-"};
  EXPECT_THAT(shared(), HasSubstr("start with c-d-"));
  layout_.subtopologies[0].routed_prefixes = {"a-"};
  EXPECT_THAT(shared(), HasSubstr("topic a-out"));
}

TEST_F(Rewinding, AnInputThatIsLeftOutKeepsItsOffsetWhileItCanBeReadFromThere) {
  EXPECT_THAT(dropped_inputs(saved_, layout_), testing::IsEmpty());
  layout_.subtopologies[0].inputs[0].topic = "another";
  EXPECT_THAT(dropped_inputs(saved_, layout_), testing::ElementsAre("in"));
  EXPECT_THAT(resumable_inputs(saved_, inputs_), testing::ElementsAre("in"));
  inputs_.starts[{"in", 0}] = 11;
  EXPECT_THAT(resumable_inputs(saved_, inputs_), testing::IsEmpty());
  inputs_.starts[{"in", 0}] = 0;
  inputs_.topics["in"].id = "anew";
  EXPECT_THAT(resumable_inputs(saved_, inputs_), testing::IsEmpty());
}

TEST_F(Rewinding, RefusesACloneIfEitherAppsPatternMatchesTheOthersInternalTopics) {
  assignment::AppRecord record = record_in(saved_);
  record.description.users_topics.insert("/a-.*/");
  saved_.app_record = *app_record(record).value;
  const auto overlap = [&](const std::string& id) {
    return refusal([&] { require_separate_topics(renamed_for(saved_, id), "a", layout_); });
  };
  layout_.subtopologies[0].inputs[0] = {.topic = "a-in", .pattern = "/a-.*/"};
  EXPECT_EQ(overlap("z"), "");
  EXPECT_THAT(overlap("a-v2"), HasSubstr("a would read a-v2-control"));
  layout_.subtopologies[0].inputs[0].topic = "a-sums-changelog";
  EXPECT_THAT(overlap("z"), HasSubstr("the clone would read a-sums-changelog"));
}

}  // namespace
}  // namespace millrace::runtime

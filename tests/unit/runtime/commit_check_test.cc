#include "worker/runtime/restore/commit_check.h"

#include <gmock/gmock.h>

#include "worker/engine/progress.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {
namespace {

using topology::progress_id;

constexpr Millis kTombstoneRetentionMs = 1000;

std::string progress(CommitNumber number, ChangelogMark counts, ChangelogMark sums = {}) {
  return add_stamp(topology::encode_progress({.stream_time = number}),
                   {number, {{progress_id("counts"), counts}, {progress_id("sums"), sums}}});
}

// Commit n reads the input up to offset 10 n, and writes both stores.
std::string header(CommitNumber number) {
  return encode_header({{{progress_id("in"), 10 * number}}, progress(number, {number}, {number})});
}

ChangelogFacts changelog(const std::string& name, CopyHistory copy, bool trimmed = false) {
  return {{name, 0}, {name, copy.began_at, 100, kTombstoneRetentionMs}, trimmed, std::move(copy)};
}

// The offset at which the task starts, or the reason for which it does not.
std::string outcome(const std::string& metadata, std::vector<ChangelogFacts> changelogs, Millis now = 10) {
  const InputFacts input{.partition = {"in", 0}, .high_watermark = 100, .committed = {{50, metadata}}};
  try {
    const TaskHistory history{.has_state = true, .changelogs = std::move(changelogs), .now = now};
    return std::to_string(choose_start({"t", 0}, {input}, history).inputs.at("in").offset);
  } catch (const Fatal& error) {
    return error.problem().reason;
  }
}

std::string ours(const std::string& text) { return std::string(kProgressPrefix) + text; }

TEST(CommitCheck, RepairsOrRefusesStateOfAnotherCommit) {
  const std::string fifth = ours(progress(5, {5}, {5}));
  const std::string unstamped = ours(topology::encode_progress({}));
  const std::string mirrored = encode_header({{{progress_id("in"), 60}}, add_stamp("", {6, {{1, {6}}}})});
  const struct {
    const char* name;
    std::string metadata;
    std::optional<std::string> counts;
    std::optional<std::string> sums;
    const char* want;
  } cases[] = {
      {"all of one commit", fifth, header(5), header(5), "50"},
      {"a store that the commit did not write", ours(progress(5, {5}, {3})), header(5), header(3), "50"},
      {"the offsets lost a commit", fifth, header(6), header(6), "60"},
      {"a changelog lost a commit", fifth, header(5), header(4), "StateBehindOffsets"},
      {"a changelog lost its only commit", fifth, header(5), "", "StateBehindOffsets"},
      {"the offsets and one changelog lost it", fifth, header(6), header(5), "StateBehindOffsets"},
      {"an older program moved the copy on", fifth, std::nullopt, header(5), "50"},
      {"an older program committed", unstamped, header(4), header(3), "50"},
      {"the offsets were set by hand", "", header(6), header(4), "50"},
      {"the changelog was mirrored from another cluster", ours(progress(5, {})), mirrored, "", "50"},
  };
  for (const auto& [name, metadata, counts, sums, want] : cases) {
    EXPECT_EQ(outcome(metadata, {changelog("counts", {0, counts}), changelog("sums", {0, sums})}), want) << name;
  }
}

TEST(CommitCheck, AllowsForCompactionOnlyOfAnOldTombstone) {
  const std::vector behind{changelog("counts", {0, header(4)})};
  EXPECT_EQ(outcome(ours(progress(5, {5, true})), behind, kTombstoneRetentionMs), "50");
  EXPECT_EQ(outcome(ours(progress(5, {5, true})), behind, 10), "StateBehindOffsets");
  EXPECT_EQ(outcome(ours(progress(5, {5, false})), behind, kTombstoneRetentionMs), "StateBehindOffsets");
}

TEST(CommitCheck, RefusesACopyOfAChangelogThatWasCut) {
  const std::string unstamped = ours(topology::encode_progress({}));
  const struct {
    const char* name;
    std::string metadata;
    bool trimmed;
    const char* want;
  } cases[] = {
      {"a key-value store", ours(progress(5, {5, false, 0})), false, "ChangelogCut"},
      {"the same, of an older program", unstamped, false, "ChangelogCut"},
      {"the same, of Kafka Streams", "AgAAAAAAAAPo", false, "ChangelogCut"},
      {"accepted by hand", "", false, "50"},
      {"accepted earlier", ours(progress(5, {5, false, 20})), false, "50"},
      {"windows that their owner trimmed", ours(progress(5, {5, false, 25})), true, "50"},
      {"windows cut past that", ours(progress(5, {5, false, 19})), true, "ChangelogCut"},
      {"windows of an older program", unstamped, true, "50"},
  };
  for (const auto& [name, metadata, trimmed, want] : cases) {
    EXPECT_EQ(outcome(metadata, {changelog("counts", {20, header(5)}, trimmed)}), want) << name;
  }
}

TEST(CommitCheck, AStandbyKnowsFromItsLastHeaderThatItBeganAfterACut) {
  const auto needed_from = [](std::int64_t offset) { return encode_header({{}, progress(5, {5, false, offset})}); };
  EXPECT_TRUE(began_after_cut(changelog("counts", {20, needed_from(0)})));
  EXPECT_FALSE(began_after_cut(changelog("counts", {20, needed_from(20)})));
  EXPECT_FALSE(began_after_cut(changelog("counts", {20, needed_from(0)}, true)));
  EXPECT_FALSE(began_after_cut(changelog("counts", {20, ""})));
}

TEST(CommitCheck, NamesTheStoreThatWasCutAndOnePartitionToSet) {
  const Resumptions inputs{{"in", {50, progress(5, {5, false, 0}, {5, false, 0})}}};
  try {
    check_state(inputs, std::vector{changelog("counts", {0, header(5)}), changelog("sums", {20, header(5)})}, 10);
    FAIL() << "it was taken as whole";
  } catch (const ChangelogCut& cut) {
    EXPECT_EQ(cut.topic(), "sums");
    EXPECT_THAT(cut.what(), testing::HasSubstr("--topic in:0 "));
  }
}

TEST(CommitCheck, AnOffsetThatWasSetToTheLastCommitsKeepsItsProgress) {
  const auto stream_time_from = [](std::int64_t offset) {
    const InputFacts input{.partition = {"in", 0}, .high_watermark = 100, .committed = {{offset, ""}}};
    const StartingPoint point = choose_start({"t", 0}, {input}, {.changelogs = {changelog("counts", {0, header(6)})}});
    return topology::decode_progress(point.progress).stream_time;
  };
  EXPECT_EQ(stream_time_from(60), 6);
  EXPECT_LT(stream_time_from(50), 0);
}

TEST(CommitCheck, ARepairTakesTheCommitsProgressAndIsCommittedAtOnce) {
  const InputFacts input{.partition = {"in", 0}, .high_watermark = 100, .committed = {{50, ours(progress(5, {5}))}}};
  const StartingPoint point = choose_start({"t", 0}, {input}, {.changelogs = {changelog("counts", {0, header(6)})}});
  EXPECT_EQ(topology::decode_progress(point.progress).stream_time, 6);
  EXPECT_EQ(point.stamp.number, 6);
  EXPECT_TRUE(point.repaired);
  EXPECT_TRUE(point.needs_commit);
}

TEST(CommitCheck, StopsWhenOneInputOfSeveralHasLostItsOffset) {
  const std::vector<InputFacts> inputs{{.partition = {"a", 0}, .high_watermark = 9, .committed = {{5}}},
                                       {.partition = {"b", 0}}};
  const auto history = [](std::map<std::string, std::int64_t> read) {
    return TaskHistory{.checkpoint = {{assignment::OffsetCheckpoint::kHasRun, std::move(read)}}, .previous_epoch = 3};
  };
  EXPECT_EQ(choose_start({"t", 0}, inputs, history({{"a", 0}})).inputs.at("b").offset, 0);
  const auto start = [&] { choose_start({"t", 0}, inputs, history({{"a", 0}, {"b", 0}})); };
  EXPECT_THAT(start, testing::ThrowsMessage<Fatal>(testing::HasSubstr("offset for topic b partition 0")));
}

TEST(CommitStamp, KeepsItsFormat) {
  const CommitStamp stamp{100, {{10, {98, true, 36}}, {11, {}}}};
  const std::string text = "millrace 1 5 lastcommitat 1 2s a 5 10 b -1 -1";
  EXPECT_EQ(add_stamp("millrace 1 5", stamp), text);
  EXPECT_EQ(stamp_in(text), stamp);
  EXPECT_EQ(without_stamp(text), "millrace 1 5");
  // So the first release, which knows no stamps, reads it too.
  EXPECT_EQ(topology::decode_progress(text).stream_time, 5);
  EXPECT_EQ(stamp_in("millrace 1 5 lastcommitat 2 x"), std::nullopt);
  EXPECT_THROW(stamp_in("millrace 1 5 lastcommitat 1 2s a"), std::runtime_error);

  const CommitHeader commit{{{10, 72}}, text};
  EXPECT_EQ(encode_header(commit), " 1 a 20;" + text);
  EXPECT_EQ(decode_header(" 1 a 20;" + text), commit);

  const CopyHistory history{3, "last"};
  EXPECT_EQ(encode_history(history, 7), " 1 7 3;last");
  EXPECT_EQ(decode_history(" 1 7 3;last", 7), history);
  EXPECT_EQ(decode_history(" 1 7 3;last", 8), CopyHistory{3});
  EXPECT_EQ(decode_history("", 7), CopyHistory{});
  const CopyHistory own{3, "last", true};
  EXPECT_EQ(encode_history(own, 7), " 1 7 3?last");
  EXPECT_EQ(decode_history(" 1 7 3?last", 7), own);
}

}  // namespace
}  // namespace millrace::runtime

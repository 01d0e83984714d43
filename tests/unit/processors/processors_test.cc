// What comparing with Kafka Streams cannot show: restarts, slices, merged updates, failures, and our own steps.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "tests/unit/processors/rig.h"
#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/joins.h"
#include "worker/engine/processors/packing.h"
#include "worker/engine/processors/sliced.h"
#include "worker/engine/processors/streams.h"

namespace millrace::processors {
namespace {

using Lines = std::vector<std::string>;
using serde::exact_format;
using serde::string_format;
using topology::check_windows;
using topology::kMaxWindowsPerRecord;

const Windows kTumbling{.size = 10, .advance = 10};
const Windows kHopping{.size = 10, .advance = 5, .grace = 3};
const Windows kSliding{.kind = WindowKind::kSliding, .size = 10, .grace = 3};
const Windows kSessions{.kind = WindowKind::kSession, .size = 10, .grace = 3};

StoreSpec table(const std::string& name) { return key_value_store(name, string_format(), exact_format()); }
StoreSpec table(const Windows& windows) { return windowed_store("totals", string_format(), exact_format(), windows); }
StoreSpec buffer() { return buffer_store("buffer", string_format()); }

Function field(const std::string& name) {
  return [name](const Record& record) { return record.value.field(name); };
}

std::int64_t number(const Value& value) {
  if (!value.resolved().is(expr::Kind::kInt)) throw expr::ValueError("not a number");
  return value.resolved().as_int();
}

AggregationPtr summing() {
  return folding(
      [](const Record&) { return Value::integer(0); },
      [](const Record& record, const Value& sum) { return Value::integer(number(sum) + number(record.value)); },
      [](const Record& record, const Value& sum) { return Value::integer(number(sum) - number(record.value)); },
      [](const Record&, const Value& a, const Value& b) { return Value::integer(number(a) + number(b)); });
}

Value pair_of(const Record& /*record*/, const Value& left, const Value& right) { return Value::list({left, right}); }

Rig windowed(const Windows& windows, const AggregationPtr& aggregation, RigOptions options = {}) {
  return {{aggregate_stream({aggregation, table(windows), windows})}, {table(windows)}, options};
}

Rig final_results(const Windows& windows, RigOptions options = {}) {
  return {{aggregate_stream({summing(), table(windows), windows, true}),
           suppress_until_window_closes(windows, buffer()), to_stream()},
          {table(windows), buffer()},
          options};
}

Rig stream_join(JoinType type, RigOptions options = {}, const Joiner& joiner = pair_of) {
  const JoinWindow window{.before = 6, .after = 10, .grace = 2};
  const StreamJoin join{type,
                        window,
                        joiner,
                        join_side_store("left", string_format(), exact_format(), window),
                        join_side_store("right", string_format(), exact_format(), window),
                        buffer()};
  return {{join_streams(join)}, {join.left, join.right, join.pending}, options};
}

TEST(Windows, StayClosedAfterARestartAndLateRecordsAreSetAside) {
  for (const Windows& windows : {kTumbling, kHopping, kSliding, kSessions}) {
    Rig rig = windowed(windows, counting());
    rig.send("a", "1", 100);
    rig.restart();
    rig.take_output();
    rig.headers = {{"trace", "7"}};
    rig.send("a", "2", 50);
    EXPECT_EQ(rig.take_output(), Lines{});
    EXPECT_EQ(rig.late, Lines{"a 2 @50 trace=7"});
    EXPECT_EQ(rig.drops[Drop::kLate], 1);
  }
}

TEST(Windows, ARecordThatOneWindowTakesIsNotLate) {
  Rig rig = windowed(kHopping, counting());
  rig.send("b", "1", 24);
  rig.take_output();
  rig.send("a", "1", 16);
  EXPECT_EQ(rig.take_output(), Lines{"a[15,25] 1 @16"});
  EXPECT_EQ(rig.late, Lines{});
}

TEST(Windows, AFailureLeavesStateAndStreamTimeAsTheyWere) {
  for (const Windows& windows : {kTumbling, kHopping, kSliding, kSessions}) {
    const auto run = [&](bool with_bad_records) {
      Rig rig = windowed(windows, summing());
      for (const Millis time : {21, 33, 27}) {
        rig.send("a", "1", time);
        if (with_bad_records) rig.send("a", R"("x")", time + 1);
        if (with_bad_records) rig.send("a", R"("x")", 1000);
      }
      EXPECT_EQ(rig.failures.empty(), !with_bad_records);
      return rig.take_output();
    };
    EXPECT_EQ(run(true), run(false));
  }
}

TEST(Windows, AFailureInALaterWindowLeavesTheEarlierOneAlone) {
  const Function fails_late = [](const Record& record) {
    if (record.window->start == 10 && record.timestamp == 12) throw expr::ValueError("no");
    return record.value;
  };
  Rig rig = windowed(kHopping, by_fields({{"sum", FieldKind::kSum, fails_late}}));
  rig.send("a", "1", 12);
  rig.send("a", "2", 13);
  EXPECT_EQ(rig.take_output(), (Lines{R"(a[5,15] {"sum":2} @13)", R"(a[10,20] {"sum":2} @13)"}));
}

// For any history of one key that stays within its grace, however far another key has moved stream time.
TEST(Windows, DoNotDependOnOtherKeysWithinTheirGrace) {
  for (const WindowKind kind : {WindowKind::kSession, WindowKind::kSliding}) {
    const Windows windows{.kind = kind, .size = 3, .grace = 2};
    for (Millis second = 100; second < 108; ++second) {
      const auto updates = [&](bool with_other_key) {
        Rig rig = windowed(windows, counting());
        rig.send("a", "1", 100);
        if (with_other_key) {
          for (const Millis ahead : {1, 2}) rig.send("b", "1", second + ahead);
        }
        rig.restart();
        rig.take_output();
        rig.send("a", "1", second);
        return rig.take_output();
      };
      EXPECT_EQ(updates(true), updates(false)) << second;
    }
  }
}

TEST(Windows, AClosedSessionStaysApartHoweverLongItsStoreKeepsIt) {
  StoreSpec store = table(kSessions);
  store.definition.lead_ms += 1000;
  Rig rig({aggregate_stream({counting(), store, kSessions})}, {store});
  rig.send("a", "1", 0);
  rig.send("b", "1", 14);
  rig.send("a", "1", 10);
  EXPECT_EQ(rig.take_output().back(), "a[10,10] 1 @10");
}

TEST(Windows, KeepTheRetentionByWhichTheirStoresAreKnown) {
  EXPECT_EQ(table(kSessions).definition.retention_ms, 13);
  EXPECT_EQ(table(kSliding).definition.retention_ms, 23);
}

TEST(Windows, AreChecked) {
  const std::pair<Windows, std::string> cases[] = {
      {{.size = 0, .advance = 0}, "at least 1ms"},
      {{.size = 10, .advance = 11}, "advance must be"},
      {{.size = 10, .advance = 10, .grace = -1}, "negative"},
      {{.size = 10'001, .advance = 1}, "10001 windows"},
      {{.size = kEndOfTime, .advance = kEndOfTime}, "1000 years"},
      {{.size = 10, .advance = 10, .grace = 5, .retention = 14}, "at least 15ms"},
      {{.kind = WindowKind::kSliding, .size = 10, .retention = 19}, "at least 20ms"},
  };
  for (const auto& [windows, problem] : cases) {
    EXPECT_NE(check_windows(windows).value_or("").find(problem), std::string::npos) << problem;
  }
  EXPECT_EQ(check_windows({.size = 10'000, .advance = 1}), std::nullopt);
}

TEST(Windows, ARecordInTooManySlidingWindowsIsRefused) {
  // Making that many windows from records would take quadratic time.
  constexpr Millis kSize = 100'000;
  const Windows windows{.kind = WindowKind::kSliding, .size = kSize, .grace = 3 * kSize};
  const Factory fill = [&](Context& context) {
    EntryStore store(context, table(windows));
    for (Millis start = 1; start <= kMaxWindowsPerRecord + 1; ++start)
      store.put("a", Window{start}, Value::integer(1), kSize);
    return applying(topology::steps::Merge{})(context);
  };
  Rig rig({fill, aggregate_stream({counting(), table(windows), windows})}, {table(windows)});
  rig.send("a", "1", kSize);
  EXPECT_EQ(rig.take_output(), Lines{});
  ASSERT_EQ(rig.failures.size(), 1U);
  EXPECT_NE(rig.failures[0].find("10000 sliding windows"), std::string::npos);
}

TEST(MergedUpdates, ComeOncePerKeyWithTheLastHeadersAndTheValueLastSent) {
  Rig rig({aggregate_stream({summing(), table("sums"), {}, true})}, {table("sums")}, {.merges_updates = true});
  rig.send("a", "1", 1);
  rig.commit();
  rig.send("a", "2", 5);
  rig.send("b", "7", 2);
  rig.headers = {{"n", "last"}};
  rig.send("a", "3", 3);
  EXPECT_EQ(rig.take_output(), Lines{"a 1 @1"});
  rig.commit();
  EXPECT_EQ(rig.take_output(), (Lines{"b 7 @2", "a 6 @5 was 1 n=last"}));
}

TEST(MergedUpdates, ReachAWindowBeforeWhatClosesIt) {
  Rig rig = final_results({.size = 10, .advance = 10, .grace = 5}, {.merges_updates = true});
  rig.send("a", "1", 1);
  rig.commit();
  rig.send("b", "1", 11);
  rig.send("a", "1", 2);
  rig.send("b", "1", 15);
  rig.commit();
  EXPECT_EQ(rig.take_output(), Lines{"a[0,10] 2 @2"});
}

TEST(MergedUpdates, LeaveOutSessionsThatCameAndWent) {
  Rig rig = windowed(kSessions, counting(), {.merges_updates = true});
  rig.send("a", "1", 1);
  rig.commit();
  rig.send("a", "1", 2);
  rig.send("a", "1", 3);
  rig.commit();
  EXPECT_EQ(rig.take_output(), (Lines{"a[1,1] 1 @1", "a[1,1] null @1", "a[1,3] 3 @3"}));
}

TEST(Suppression, EmitsAWindowOnceAcrossRestartsAndWhenTimeAdvances) {
  Rig rig = final_results(kTumbling);
  rig.headers = {{"h", "1"}, {"empty", ""}, {"none", std::nullopt}};
  rig.send("a", "1", 1);
  rig.restart();
  rig.advance_time(9);
  EXPECT_EQ(rig.take_output(), Lines{});
  rig.advance_time(10);
  EXPECT_EQ(rig.take_output(), Lines{"a[0,10] 1 @1 h=1 empty= none=null"});
  rig.restart();
  rig.send("a", "1", 2);
  rig.advance_time(kEndOfTime);
  EXPECT_EQ(rig.take_output(), Lines{});
  EXPECT_EQ(rig.late.size(), 1U);
}

TEST(Suppression, WaitsForAWindowsLastMillisecond) {
  const struct {
    WindowKind kind;
    Millis last_open;
    const char* want;
  } cases[] = {{WindowKind::kSliding, 100, "a[90,100] 3 @100"}, {WindowKind::kSession, 110, "a[100,110] 3 @110"}};
  for (const auto& [kind, last_open, want] : cases) {
    Rig rig = final_results({.kind = kind, .size = 10});
    rig.send("a", "1", 100);
    rig.send("b", "1", last_open);
    rig.send("a", "2", last_open);
    rig.advance_time(2 * last_open - 100);
    EXPECT_EQ(rig.take_output(), Lines{});
    rig.advance_time(2 * last_open - 99);
    EXPECT_THAT(rig.take_output(), testing::ElementsAre(want, testing::StartsWith("b")));
  }
}

TEST(Suppression, GivesASubtractorTheValueThatItLastSent) {
  Rig rig({table_source({table("rows"), true}), suppress_for(10, {}, buffer())}, {table("rows"), buffer()},
          {.feeds_subtraction = true});
  for (const Millis time : {0, 5, 10, 11, 12, 21}) rig.send("a", std::to_string(time), time);
  EXPECT_EQ(rig.take_output(), (Lines{"a 10 @10", "a 21 @21 was 10"}));
}

// Bursts of records at nearly the same time, so that windows close and expire many at once.
void play_bursts(Rig& rig, unsigned seed, bool two_inputs, const std::function<void()>& after_record) {
  std::mt19937 random(seed);
  Millis now = 20;
  for (int i = 0; i < 80; ++i) {
    if (random() % 12 == 0) now += static_cast<Millis>(random() % 25);
    const std::string key(1, static_cast<char>('a' + (random() % 8)));
    const Millis time = now - static_cast<Millis>(random() % 4);
    const bool right = two_inputs && random() % 3 == 0;
    right ? rig.send_right(key, std::to_string(i), time) : rig.send(key, std::to_string(i), time);
    after_record();
  }
  rig.advance_time(kEndOfTime);
}

TEST(Slices, ChangeNoOutputWithARestartBetweenAnyTwo) {
  const struct {
    const char* name;
    bool two_inputs;
    std::function<Rig(RigOptions)> make;
  } cases[] = {
      {"hopping", false, [](RigOptions options) { return final_results(kHopping, options); }},
      {"sliding", false, [](RigOptions options) { return final_results(kSliding, options); }},
      {"sessions", false, [](RigOptions options) { return final_results(kSessions, options); }},
      {"time limit", false,
       [](RigOptions options) {
         return Rig({table_source({table("rows"), true}), suppress_for(9, {}, buffer())}, {table("rows"), buffer()},
                    options);
       }},
      {"inner", true, [](RigOptions options) { return stream_join(JoinType::kInner, options); }},
      {"left", true, [](RigOptions options) { return stream_join(JoinType::kLeft, options); }},
      {"outer", true, [](RigOptions options) { return stream_join(JoinType::kOuter, options); }},
  };
  for (const auto& [name, two_inputs, make] : cases) {
    for (unsigned seed = 0; seed < 6; ++seed) {
      SCOPED_TRACE(std::string(name) + " with seed " + std::to_string(seed));
      Rig whole = make({});
      play_bursts(whole, seed, two_inputs, [] {});
      Rig sliced = make({.slice_size = 1});
      int slices = 0;
      unsigned records = 0;
      // With an odd seed, records also arrive while work is left, as they do from a parent's flush.
      play_bursts(sliced, seed, two_inputs, [&] {
        if (seed % 2 == 0 || ++records % 5 == 0) slices += sliced.finish_with_restarts();
      });
      slices += sliced.finish_with_restarts();
      EXPECT_GT(slices, 0);
      EXPECT_EQ(sliced.take_output(), whole.take_output());
      EXPECT_EQ(sliced.live_changelog_keys("buffer"), two_inputs ? 1U : 0U);  // A join notes its grace.
    }
  }
}

TEST(Windows, GiveTheSameWithARestartAfterEveryRecord) {
  const Windows short_sessions{.kind = WindowKind::kSession, .size = 1, .grace = 1};
  for (const Windows& windows : {kHopping, kSliding, kSessions, short_sessions}) {
    for (unsigned seed = 0; seed < 10; ++seed) {
      Rig whole = windowed(windows, summing());
      play_bursts(whole, seed, false, [] {});
      Rig restarted = windowed(windows, summing());
      play_bursts(restarted, seed, false, [&] { restarted.restart(); });
      const Lines wanted = whole.take_output();
      EXPECT_NE(wanted, Lines{});
      EXPECT_EQ(restarted.take_output(), wanted) << "seed " << seed;
    }
  }
}

TEST(Slices, BoundAForeignKeysFanOut) {
  const ForeignKeyJoin join{.foreign_key = field("to"),
                            .joiner = [](const Record&, const Value&, const Value& right) { return right; },
                            .left = stored_view(table("left")),
                            .right = stored_view(table("right")),
                            .left_key_format = string_format(),
                            .subscriptions = buffer_store("buffer", string_format())};
  Rig rig({table_source({table("left"), true}), foreign_key_subscribe(join), foreign_key_respond(join),
           foreign_key_resolve(join)},
          {table("left"), table("right"), join.subscriptions}, {.slice_size = 2, .right_input = 2});
  for (const char* key : {"e", "d", "c", "b", "a"}) rig.send(key, R"({"to":"x"})", 1);
  rig.send("f", R"({"to":"xy"})", 1);
  rig.send_right("x", "1", 5);
  EXPECT_EQ(rig.take_output(), (Lines{"a 1 @5", "b 1 @5"}));
  EXPECT_EQ(rig.finish_with_restarts(), 2);
  EXPECT_EQ(rig.take_output(), (Lines{"c 1 @5", "d 1 @5", "e 1 @5"}));
}

TEST(StreamJoin, AFailingPairCostsOnlyItsOwnResult) {
  Rig rig = stream_join(JoinType::kInner, {}, [](const Record&, const Value& left, const Value& right) {
    return Value::integer(number(left) + number(right));
  });
  rig.send("a", R"("x")", 1);
  rig.send("a", "1", 2);
  rig.send_right("a", "10", 3);
  rig.send("a", "2", 4);
  EXPECT_EQ(rig.take_output(), (Lines{"a 11 @3", "a 12 @4"}));
  EXPECT_EQ(rig.failures.size(), 1U);
}

TEST(StreamJoin, FindsAPartnerAtTheFarEndOfAOneSidedWindow) {
  for (const Millis before : {0, 5}) {
    const JoinWindow window{.before = before};
    const StreamJoin join{JoinType::kInner,
                          window,
                          pair_of,
                          join_side_store("left", string_format(), exact_format(), window),
                          join_side_store("right", string_format(), exact_format(), window),
                          buffer()};
    Rig rig({join_streams(join)}, {join.left, join.right, join.pending});
    rig.send_right("a", "1", 10 - before);
    rig.send_right("b", "2", 10);
    rig.send("a", "3", 10);
    EXPECT_EQ(rig.take_output(), Lines{"a [3,1] @10"});
  }
}

TEST(StreamJoin, ARecordBehindItsWindowWaitsOutTheGrace) {
  const JoinWindow window{.before = 4, .after = 2, .grace = 100};
  const StreamJoin join{JoinType::kOuter,
                        window,
                        pair_of,
                        join_side_store("left", string_format(), exact_format(), window),
                        join_side_store("right", string_format(), exact_format(), window),
                        buffer()};
  Rig rig({join_streams(join)}, {join.left, join.right, join.pending});
  rig.send_right("newest", "0", 200);
  rig.send("a", "1", 150);
  rig.send_right("b", "2", 150);
  EXPECT_EQ(rig.take_output(), Lines{});
  rig.send_right("a", "3", 151);
  rig.send("b", "4", 151);
  EXPECT_EQ(rig.take_output(), (Lines{"a [1,3] @151", "b [4,2] @151"}));

  // On each side, the last record whose grace has passed and the first whose grace has not.
  rig.send("c", "5", 97);
  rig.send("d", "6", 98);
  rig.send_right("e", "7", 95);
  rig.send_right("f", "8", 96);
  EXPECT_EQ(rig.take_output(), (Lines{"c [5,null] @97", "e [null,7] @95"}));
  rig.send("later", "9", 201);
  EXPECT_EQ(rig.take_output(), (Lines{"f [null,8] @96", "d [6,null] @98"}));
}

TEST(GroupedTable, ARowThatFailsLeavesItsGroupAndMayComeBack) {
  const Function everything = [](const Record&) { return Value::string("all"); };
  const Function checked = [](const Record& record) { return Value::integer(number(record.value)); };
  const Function unchecked = [](const Record& record) { return record.value; };
  // The row fails in a step without a store, in the grouping, or in the aggregation.
  const std::pair<Function, Function> places[] = {{checked, unchecked}, {unchecked, checked}, {unchecked, unchecked}};
  for (const auto& [mapped, grouped] : places) {
    Rig rig({table_source({table("rows"), true}), table_map_values(mapped, {{}, true}),
             table_group_by(everything, grouped, string_format()), aggregate_table({summing(), table("sums")})},
            {table("rows"), table("sums")});
    rig.send("a", "1", 1);
    rig.send("b", "10", 2);
    rig.send("b", R"("x")", 3);
    rig.send("b", "100", 4);
    EXPECT_EQ(rig.take_output(), (Lines{"all 1 @1", "all 11 @2", "all 1 @3", "all 101 @4"}));
    EXPECT_EQ(rig.failures.size(), 1U);
  }
}

TEST(GroupedTable, KeepsItsWindowAndClosesWithIt) {
  const StoreSpec second = windowed_store("second", string_format(), exact_format(), kTumbling);
  Rig rig({aggregate_stream({counting(), table(kTumbling), kTumbling, true}),
           table_group_by([](const Record&) { return Value::string("all"); }, {}, string_format()),
           aggregate_table({counting(), second, kTumbling, true}), suppress_until_window_closes(kTumbling, buffer()),
           to_stream()},
          {table(kTumbling), second, buffer()}, {.feeds_subtraction = true});
  for (const char* key : {"a", "b", "a", "c"}) rig.send(key, "1", 1);
  rig.send("a", "1", 10);
  EXPECT_EQ(rig.take_output(), Lines{"all[0,10] 3 @1"});
}

TEST(Stores, RefuseAValueThatTheirFormatCannotHoldWhenItArrives) {
  const StoreSpec longs = key_value_store("longs", string_format(), serde::long_format());
  Rig rig({table_source({longs, true})}, {longs});
  rig.send("a", "1", 1);
  rig.send("a", "[]", 2);
  rig.restart();
  rig.send("a", "3", 3);
  EXPECT_EQ(rig.take_output(), (Lines{"a 1 @1", "a 3 @3 was 1"}));
  EXPECT_EQ(rig.failures.size(), 1U);
}

constexpr RigOptions kSmallEntries{.max_entry_bytes = 500};

std::string json_text(std::size_t letters) { return '"' + std::string(letters, 'x') + '"'; }

std::string joined(const Value& left, const Value& right) {
  return std::string(left.resolved().text()) + std::string(right.resolved().text());
}

AggregationPtr concatenating() {
  return reducing([](const Record& record, const Value& all) { return Value::string(joined(all, record.value)); },
                  [](const Record& record, const Value& all) {
                    const Value text = all.resolved();
                    return Value::string(text.text().substr(record.value.resolved().text().size()));
                  });
}

Factory letter_counts() {
  return map_values([](const Record& record) {
    return record.value.is_null() ? Value() : Value::integer(std::ssize(record.value.resolved().text()));
  });
}

TEST(LargeEntries, AnAggregateRefusesOnlyTheRecordThatWouldOverfillIt) {
  for (const serde::FormatPtr& format : {exact_format(), serde::json_format()}) {
    for (const bool merges : {false, true}) {
      const StoreSpec store = key_value_store("notes", string_format(), format);
      Rig rig({aggregate_stream({concatenating(), store}), letter_counts()}, {store},
              {.merges_updates = merges, .max_entry_bytes = 500});
      for (const std::size_t letters : {200, 200, 200, 50}) rig.send("talkative", json_text(letters), 1);
      rig.restart();
      EXPECT_EQ(rig.take_output().back(), "talkative 450 @1");
      rig.send("talkative", json_text(1), 2);
      rig.commit();
      EXPECT_EQ(rig.take_output(), Lines{"talkative 451 @2"});
      EXPECT_THAT(rig.failures,
                  testing::ElementsAre(testing::HasSubstr(R"(store notes, the entry for key "talkative")")));
    }
  }
}

TEST(LargeEntries, ASessionThatWouldGrowTooLargeLeavesItsNeighboursApart) {
  const Windows sessions{.kind = WindowKind::kSession, .size = 10, .grace = 100};
  Rig rig({aggregate_stream({concatenating(), table(sessions), sessions}), letter_counts()}, {table(sessions)},
          kSmallEntries);
  for (const Millis time : {0, 20, 10}) rig.send("a", json_text(200), time);
  rig.restart();
  EXPECT_EQ(rig.take_output(), (Lines{"a[0,0] 200 @0", "a[20,20] 200 @20"}));
  EXPECT_EQ(rig.live_changelog_keys("totals"), 2U);
  EXPECT_EQ(rig.failures.size(), 1U);
}

TEST(LargeEntries, ARowThatOverfillsItsGroupStillLeavesItsOldValue) {
  const Function everything = [](const Record&) { return Value::string("all"); };
  Rig rig({table_source({table("rows"), true}), table_group_by(everything, {}, string_format()),
           aggregate_table({concatenating(), table("groups")}), letter_counts()},
          {table("rows"), table("groups")}, kSmallEntries);
  rig.send("a", json_text(300), 1);
  rig.send("b", json_text(100), 2);
  rig.send("b", json_text(300), 3);
  rig.commit();
  EXPECT_EQ(rig.take_output(), (Lines{"all 300 @1", "all 400 @2", "all 300 @3"}));
  EXPECT_EQ(rig.failures.size(), 1U);
}

Factory into_one_group() {
  return table_group_by([](const Record&) { return Value::string("all"); }, {}, string_format());
}

TEST(LargeEntries, ARowThatItsGroupRefusedIsNotSubtracted) {
  for (const serde::FormatPtr& format : {exact_format(), serde::json_format()}) {
    const StoreSpec groups = key_value_store("groups", string_format(), format);
    Rig rig({table_source({table("rows"), true}), into_one_group(), aggregate_table({concatenating(), groups}),
             letter_counts()},
            {table("rows"), groups}, kSmallEntries);
    const auto letters_after = [&](const char* key, const std::string& value) {
      rig.send(key, value, 1);
      rig.restart();
      EXPECT_EQ(rig.rows("groups"), 1U);
      return rig.take_output();
    };
    EXPECT_EQ(letters_after("a", json_text(300)), Lines{"all 300 @1"});
    EXPECT_EQ(letters_after("b", json_text(200)), Lines{});
    EXPECT_EQ(letters_after("c", json_text(200)), Lines{});
    EXPECT_EQ(letters_after("b", json_text(50)), Lines{"all 350 @1"});
    EXPECT_EQ(letters_after("b", json_text(250)), Lines{"all 300 @1"});
    EXPECT_EQ(letters_after("b", json_text(260)), Lines{});
    EXPECT_EQ(letters_after("b", "null"), Lines{"all 300 @1"});
    EXPECT_EQ(letters_after("c", "null"), Lines{"all 300 @1"});
    EXPECT_EQ(rig.live_changelog_keys("groups"), 1U);
    EXPECT_EQ(letters_after("a", json_text(200)), Lines{"all 200 @1"});
    EXPECT_EQ(letters_after("a", json_text(10)), Lines{"all 10 @1"});
  }
}

TEST(GroupedTable, ARowThatOnlyAddFailedOnIsNotSubtractedInItsWindow) {
  const auto add = [](const Record& record, const Value& sum) {
    if (number(record.value) == 13) throw expr::ValueError("unlucky");
    return Value::integer(number(sum) + number(record.value));
  };
  const auto subtract = [](const Record& record, const Value& sum) {
    return Value::integer(number(sum) - number(record.value));
  };
  const StoreSpec second = windowed_store("second", string_format(), serde::long_format(), kTumbling);
  Rig rig({aggregate_stream({summing(), table(kTumbling), kTumbling, true}), into_one_group(),
           aggregate_table({reducing(add, subtract), second, kTumbling})},
          {table(kTumbling), second}, {.feeds_subtraction = true});
  rig.send("a", "100", 1);
  rig.send("b", "13", 1);
  rig.restart();
  rig.send("b", "1", 1);
  EXPECT_EQ(rig.take_output(), (Lines{"all[0,10] 100 @1", "all[0,10] 114 @1"}));
}

// A user's object that says that it weighs next to nothing. Its serde fails on a text of 13 letters.
struct Text final : expr::Opaque {
  explicit Text(std::string_view text) : text(text) {}
  [[nodiscard]] Value to_value() const override {
    if (text.size() == 13) throw expr::ValueError("unlucky");
    return Value::string(text);
  }
  [[nodiscard]] std::size_t memory_bytes() const override { return 1; }
  std::string text;
};

Value as_object(const Record& record) { return Value::opaque(std::make_unique<Text>(record.value.resolved().text())); }

TEST(LargeEntries, ARowThatASuppressionRefusedIsNotSubtracted) {
  Rig rig({table_source({table("rows"), true}), table_map_values(as_object, {.sends_old_values = true}),
           suppress_for(0, {}, buffer()), into_one_group(), aggregate_table({concatenating(), table("groups")}),
           letter_counts()},
          {table("rows"), buffer(), table("groups")}, {.feeds_subtraction = true, .max_entry_bytes = 500});
  for (const std::size_t letters : {455, 13, 10, 20}) {
    rig.send("a", json_text(letters), 1);
    rig.restart();
  }
  EXPECT_EQ(rig.take_output(), (Lines{"all 455 @1", "all 10 @1", "all 20 @1"}));
  EXPECT_EQ(rig.failures.size(), 1U);
  EXPECT_EQ(rig.live_changelog_keys("buffer"), 0U);
}

TEST(LargeEntries, ASuppressionHoldsWhateverItsAggregateTook) {
  for (const bool merges : {false, true}) {
    Rig rig({aggregate_stream({concatenating(), table(kTumbling), kTumbling, true}),
             suppress_until_window_closes(kTumbling, buffer()), letter_counts()},
            {table(kTumbling), buffer()}, {.merges_updates = merges, .max_entry_bytes = 500});
    for (const std::size_t letters : {200, 150, 100}) {
      rig.send("a", json_text(letters), 1);
      rig.send("b", json_text(letters + 1), 2);
      rig.restart();
    }
    rig.advance_time(1000);
    rig.commit();
    EXPECT_EQ(rig.take_output(), (Lines{"a[0,10] 450 @1", "b[0,10] 453 @2"}));
    EXPECT_EQ(rig.failures, Lines{});
    EXPECT_EQ(rig.live_changelog_keys("buffer"), 0U);
  }
}

TEST(LargeEntries, AHeldUpdateThatShrinksLeavesNoPieces) {
  Rig rig({table_source({table("rows"), true}), suppress_for(10, {}, buffer()), letter_counts()},
          {table("rows"), buffer()}, kSmallEntries);
  std::vector<std::size_t> entries;
  for (const std::size_t letters : {450, 450, 100, 5}) {
    rig.send("a", json_text(letters), 1);
    rig.restart();
    entries.push_back(rig.live_changelog_keys("buffer"));
  }
  EXPECT_THAT(entries, testing::ElementsAre(4, 5, 4, 2));
  rig.advance_time(1000);
  EXPECT_EQ(rig.take_output(), Lines{"a 5 @1"});
}

TEST(LargeEntries, AUsersObjectIsRefusedAtTheRecordThatMakesItTooLarge) {
  const auto append = [](const Record& record, const Value& all) {
    return Value::opaque(
        std::make_unique<Text>(joined(all.is(expr::Kind::kOpaque) ? all.as_opaque().to_value() : all, record.value)));
  };
  Rig rig({aggregate_stream({reducing(append, {}), table("notes")})}, {table("notes")}, kSmallEntries);
  for (const std::size_t letters : {1, 1, 600, 300, 300, 1}) rig.send("a", json_text(letters), 1);
  rig.commit();
  EXPECT_EQ(rig.take_output().size(), 4U);
  EXPECT_EQ(rig.failures.size(), 2U);
}

// Each size on either side of the limit is stored or refused. The rig's commit throws for one that slips through.
TEST(LargeEntries, NeverReachAChangelog) {
  const Function whole = [](const Record& record) { return record.value; };
  const Function object_or_null = [](const Record& record) {
    return record.value.is_null() ? Value() : as_object(record);
  };
  const StoreSpec seen = dedupe_store("seen", string_format(), 10);
  const TableJoin self{JoinType::kInner, stored_view(table("rows")), stored_view(table("rows")), pair_of};
  const ForeignKeyJoin by_value{.foreign_key = whole,
                                .joiner = pair_of,
                                .left = stored_view(table("rows")),
                                .right = stored_view(table("rows")),
                                .left_key_format = string_format(),
                                .subscriptions = buffer_store("buffer", string_format())};
  const AggregationPtr fields = by_fields({{"count", FieldKind::kCount}, {"top", FieldKind::kMaxBy, whole, whole}});
  const std::pair<const char*, std::vector<Factory>> cases[] = {
      {"table", {table_source({table("rows")})}},
      {"fields", {aggregate_stream({fields, table(kHopping), kHopping})}},
      {"dedupe", {dedupe(whole, 10, seen)}},
      {"suppression", {suppress_for(5, {}, buffer())}},
      {"table of objects", {map_values(object_or_null), table_source({table("rows")})}},
      {"suppressed objects", {map_values(object_or_null), suppress_for(5, {}, buffer())}},
      {"joined tables", {table_source({table("rows")}), join_tables(self, {table("pairs")})}},
      {"foreign key", {foreign_key_subscribe(by_value), foreign_key_respond(by_value)}},
  };
  const auto sweep = [](Rig& rig) {
    for (std::size_t letters = 1; letters < 520; ++letters) {
      const auto time = static_cast<Millis>(letters);
      for (int twice = 0; twice < 2; ++twice) rig.send("k" + std::to_string(letters), json_text(letters), time);
      rig.send(std::string(letters, 'k'), json_text(1), time);
      rig.send(std::string(letters, 'k'), "null", time);
      rig.commit();
    }
    EXPECT_THAT(rig.failures, testing::Contains(testing::HasSubstr("but its changelog allows 500")));
  };
  for (const auto& [name, steps] : cases) {
    SCOPED_TRACE(name);
    Rig rig(steps, {table("rows"), table("pairs"), table(kHopping), seen, buffer()}, kSmallEntries);
    sweep(rig);
  }
  Rig join = stream_join(JoinType::kLeft, kSmallEntries);
  sweep(join);
}

TEST(LargeEntries, AreMeasuredWithTheEscapesOfTheirFormat) {
  const Function controls = [](const Record& record) {
    const auto count = static_cast<std::size_t>(record.value.resolved().as_int());
    return Value::list({Value::string(std::string(count, '\x01'))});
  };
  const Function whole = [](const Record& record) { return record.value; };
  for (const serde::FormatPtr& format : {serde::json_format(), string_format(), exact_format()}) {
    for (const AggregationPtr& aggregation : {by_fields({{"last", FieldKind::kLast, whole}}), concatenating()}) {
      const StoreSpec store = key_value_store("notes", string_format(), format);
      Rig rig({map_values(controls), aggregate_stream({aggregation, store})}, {store}, kSmallEntries);
      for (int count = 1; count < 520; ++count) {
        rig.send(std::to_string(count), std::to_string(count), 1);
        rig.commit();
      }
      EXPECT_THAT(rig.failures, testing::Contains(testing::HasSubstr("but its changelog allows 500")));
    }
  }
}

TEST(LargeEntries, ARecordTooLargeToWaitIsWorkedOffInItsTurn) {
  const auto play = [](RigOptions options) {
    Rig rig = stream_join(JoinType::kInner, options);
    for (const char* value : {"1", "2", "3"}) rig.send_right("a", value, 1);
    rig.send("a", "4", 2);
    const std::string header(600, 'h');
    rig.headers = {{"large", header}};
    rig.send("a", "5", 3);
    rig.send("a", "6", 4);
    rig.finish_with_restarts();
    EXPECT_EQ(rig.failures, Lines{});
    return rig.take_output();
  };
  const Lines unsliced = play({});
  EXPECT_EQ(unsliced.size(), 9U);
  EXPECT_EQ(play({.slice_size = 1, .max_entry_bytes = 500}), unsliced);
}

TEST(Stores, RefuseWhatANewerVersionPacked) {
  EXPECT_THROW((void)unpack(Value::list({Value::integer(2), Value()}), 1), serde::NewerFormat);
}

AggregationPtr every_field() {
  using enum FieldKind;
  return by_fields({{"count", kCount},
                    {"sum", kSum, field("n")},
                    {"min", kMin, field("n")},
                    {"max", kMax, field("n")},
                    {"avg", kAvg, field("n")},
                    {"first", kFirst, field("s")},
                    {"last", kLast, field("s")},
                    {"minBy", kMinBy, field("s"), field("n")},
                    {"maxBy", kMaxBy, field("s"), field("n")}});
}

TEST(Fields, PassOverNullsMergeSessionsAndSurviveRestartsInAnyFormat) {
  const Windows sessions{.kind = WindowKind::kSession, .size = 10, .grace = 100};
  for (const serde::FormatPtr& format : {exact_format(), serde::json_format()}) {
    for (const bool restarts : {false, true}) {
      const StoreSpec store = windowed_store("totals", string_format(), format, sessions);
      Rig rig({aggregate_stream({every_field(), store, sessions})}, {store});
      rig.send("a", "{}", 1);
      EXPECT_EQ(rig.take_output(), Lines{R"(a[1,1] {"count":1,"sum":null,"min":null,"max":null,"avg":null,)"
                                         R"("first":null,"last":null,"minBy":null,"maxBy":null} @1)"});
      const std::pair<const char*, Millis> records[] = {{R"({"n":4,"s":"the latest of them all"})", 20},
                                                        {R"({"n":7,"s":"big"})", 3},
                                                        {R"({"s":"early"})", 2},
                                                        {R"({"n":"text"})", 3},
                                                        {R"({"n":2,"s":"small"})", 19},
                                                        {R"({"n":2,"s":"tie"})", 11}};
      for (const auto& [value, time] : records) {
        if (restarts) rig.restart();
        rig.send("a", value, time);
      }
      EXPECT_EQ(rig.take_output().back(), R"(a[1,20] {"count":6,"sum":15,"min":2,"max":7,"avg":3.75,"first":"early",)"
                                          R"("last":"the latest of them all","minBy":"small","maxBy":"big"} @20)");
      EXPECT_EQ(rig.failures, Lines{"field sum: needs a number, not string"});
    }
  }
}

TEST(Fields, SumsStayExact) {
  Rig rig({aggregate_stream({by_fields({{"sum", FieldKind::kSum, field("n")}}), table("sums")})}, {table("sums")});
  rig.send("a", R"({"n":9223372036854775806})", 1);
  rig.send("a", R"({"n":2})", 2);
  rig.send("a", R"({"n":1})", 3);
  rig.send("b", R"({"n":1})", 4);
  rig.send("b", R"({"n":0.5})", 5);
  EXPECT_EQ(rig.take_output(),
            (Lines{R"(a {"sum":9223372036854775806} @1)", R"(a {"sum":9223372036854775808} @2)",
                   R"(a {"sum":9223372036854775809} @3)", R"(b {"sum":1} @4)", R"(b {"sum":1.5} @5)"}));
  EXPECT_EQ(rig.failures, Lines{});
}

TEST(Fields, SubtractOnAGroupedTable) {
  const AggregationPtr fields = by_fields_of_table({{"rows", FieldKind::kCount}, {"avg", FieldKind::kAvg, field("n")}});
  Rig rig({table_source({table("rows"), true}), table_group_by(field("group"), {}, string_format()),
           aggregate_table({fields, table("groups")})},
          {table("rows"), table("groups")});
  rig.send("a", R"({"group":"x","n":1})", 1);
  rig.send("b", R"({"group":"x","n":4})", 2);
  rig.restart();
  rig.take_output();
  rig.send("a", R"({"group":"x","n":3})", 3);
  rig.send("a", R"({"group":"x"})", 4);
  rig.send("a", "null", 5);
  rig.send("b", "null", 6);
  const Lines output = rig.take_output();
  ASSERT_EQ(output.size(), 4U);
  EXPECT_EQ(output[0], R"(x {"rows":2,"avg":3.5} @3)");
  EXPECT_EQ(output[3], R"(x {"rows":0,"avg":null} @6)");
}

TEST(Dedupe, DropsWhatWasLetThroughWithinTheTimeForThatKey) {
  const StoreSpec store = dedupe_store("seen", string_format(), 10);
  Rig rig({dedupe(field("id"), 10, store)}, {store});
  const struct {
    const char* key;
    const char* id;
    Millis time;
    bool passes;
  } records[] = {
      {"a", "1", 20, true},    {"a", "1", 30, false},       {"a", "1", 10, false}, {"b", "1", 20, true},
      {"a", "2", 20, true},    {"a", "1", 31, true},        {"a", "1", 41, false}, {"a", "null", 41, true},
      {"a", "null", 41, true}, {"a1", "1", 41, true},       {"a", "11", 41, true}, {"", "1", 41, true},
      {"", "1", 42, false},    {"a", R"("11")", 42, false},
  };
  for (const auto& [key, id, time, passes] : records) {
    rig.restart();
    rig.send(key, std::string(R"({"id":)") + id + "}", time);
    EXPECT_EQ(rig.take_output().size(), passes ? 1U : 0U) << key << ' ' << id << " at " << time;
  }
  EXPECT_EQ(rig.drops[Drop::kDuplicate], 5);
}

TEST(Streams, FlatMapSendsAllItemsOrNone) {
  const ItemFunction checked = [](const Record&, const Value& item) { return Value::integer(number(item)); };
  Rig rig({flat_map(field("items"), {}, checked)}, {});
  for (const char* value : {R"({"items":[1,2]})", R"({"items":[3,"x"]})", "{}", R"({"items":4})"})
    rig.send("a", value, 1);
  EXPECT_EQ(rig.take_output(), (Lines{"a 1 @1", "a 2 @1"}));
  EXPECT_EQ(rig.failures, (Lines{"not a number", "needs a list, not int"}));
}

TEST(Streams, MapReplacesHeaders) {
  Rig rig({applying(topology::steps::Map{.value = field("n"), .headers = field("headers")})}, {});
  rig.headers = {{"old", "1"}};
  rig.send("a", R"({"n":1,"headers":{"text":"x","number":2,"none":null}})", 1);
  rig.send("a", R"({"n":1,"headers":[]})", 1);
  EXPECT_EQ(rig.take_output(), Lines{"a 1 @1 text=x number=2 none=null"});
  EXPECT_EQ(rig.failures, Lines{"headers must be a map, not list"});
}

}  // namespace
}  // namespace millrace::processors

// `sort`, `stateful`, and the rarer parts of the Processor API, through the public headers alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/app.h>
#include <millrace/test_driver.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

struct Visits {
  std::string pages;
};

}  // namespace

template <>
struct millrace::Serde<Visits> {
  static constexpr Format kFormat = Format::kString;
  static std::string encode(const Visits& visits) { return visits.pages; }
  static Visits decode(std::string_view bytes) { return {std::string(bytes)}; }
};

namespace millrace {
namespace {

using namespace std::chrono_literals;
using std::string;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using testing::UnorderedElementsAre;
using Text = Record<string, string>;
using Texts = std::vector<string>;

Texts shown(const std::vector<Text>& records) {
  Texts lines;
  for (const Text& record : records)
    lines.push_back(*record.key + "=" + *record.value + "@" + std::to_string(record.timestamp));
  return lines;
}
Texts read(TestDriver& driver, const string& topic = "out") { return shown(driver.read<string, string>(topic)); }
Stream<string, string> texts(Topology& topology) { return topology.stream<string, string>("in", {{"in"}}); }

// "bye" ends a visit, and so does silence.
Stream<string, string> visits(const Stream<string, string>& pages, Timeout timeout) {
  return pages.stateful(
      Visits{},
      [](const Visits& so_far, const string& page) {
        return page == "bye" ? std::nullopt : std::optional(Visits{so_far.pages + page});
      },
      [](const std::optional<Visits>& state, const Visits& previous, const string& /*page*/) {
        return state ? Texts{} : Texts{"left " + previous.pages};
      },
      timeout, [](const string& key, const Visits& state) { return Texts{key + " lost " + state.pages}; },
      {.name = "visits"});
}

TEST(PerKey, SortGivesEventTimeOrderAndWritesLateRecords) {
  Topology topology;
  texts(topology).sort(10ms, "late").to("out");
  TestDriver driver(topology);
  for (const Text& record : {Text{"a", "2", 20}, Text{"b", "1", 15}, Text{"a", "3", 30}, Text{"a", "0", 19}})
    driver.pipe("in", record);
  EXPECT_THAT(read(driver), ElementsAre("b=1@15", "a=2@20"));
  EXPECT_THAT(read(driver, "late"), ElementsAre("a=0@19"));
  EXPECT_EQ(driver.dropped("late"), 1);
  driver.drain();
  EXPECT_THAT(read(driver), ElementsAre("a=3@30"));
}

TEST(PerKey, StatefulKeepsARunningTotal) {
  Topology topology;
  texts(topology)
      .stateful(
          std::int64_t{0}, [](std::int64_t total, const string& value) { return total + std::stoll(value); },
          [](std::optional<std::int64_t> total, std::int64_t /*previous*/, const string& /*value*/) {
            return Texts{std::to_string(*total)};
          })
      .to("out");
  TestDriver driver(topology);
  for (const Text& record : {Text{"a", "2", 1}, Text{"b", "5", 2}, Text{"a", "3", 3}}) driver.pipe("in", record);
  EXPECT_THAT(read(driver), ElementsAre("a=2@1", "b=5@2", "a=5@3"));
}

TEST(PerKey, StatefulTimesOutByEventTimeAndItsStateCanBeRead) {
  Topology topology;
  visits(texts(topology), {100ms}).to("out");
  TestDriver driver(topology);
  for (const Text& record :
       {Text{"a", "x", 0}, Text{"b", "y", 10}, Text{"a", "z", 20}, Text{"b", "bye", 30}, Text{"a", "w", 120}}) {
    driver.pipe("in", record);
  }
  EXPECT_THAT(read(driver), ElementsAre("b=left y@30", "a=a lost xz@120"));
  EXPECT_THAT(shown(driver.rows<string, string>("visits")), ElementsAre("a=w@120"));
}

TEST(PerKey, StatefulTimesOutByTheWallClock) {
  Topology topology;
  visits(texts(topology), {1min, Clock::kWallClock}).to("out");
  TestDriver driver(topology);
  driver.pipe("in", Text{"a", "x", 0});
  driver.advance_wall_clock(59s);
  driver.pipe("in", Text{"b", "y", 3'600'000});
  EXPECT_THAT(read(driver), IsEmpty());
  driver.advance_wall_clock(1s);
  // Not behind stream time, where a window would drop it.
  EXPECT_THAT(read(driver), ElementsAre("a=a lost x@3600000"));
  driver.advance_wall_clock(59s);
  EXPECT_THAT(read(driver), ElementsAre("b=b lost y@3660000"));
}

TEST(PerKey, IdleAdvanceWaitsForWhatASortSendsThroughARepartition) {
  Topology topology;
  visits(texts(topology).sort(10s).select_key([](const string&) { return string("all"); }), {3s}).to("out");
  Settings settings;
  settings.idle_advance = 1s;
  TestDriver driver(topology, settings);
  for (Timestamp time = 0; time < 14'000; time += 2000) driver.pipe("in", Text{"a", "x", time});
  driver.advance_wall_clock(1s);
  driver.advance_wall_clock(1min);
  EXPECT_THAT(read(driver), ElementsAre("all=all lost xxxxxxx@15000"));
}

// "?" sends what the windows from 100 to 200,000 hold.
class Collector final : public Processor<string, string> {
 public:
  explicit Collector(Context context) : context_(context), store_(context.window_store<string, string>("kept")) {}

  void process(Text record) override {
    if (record.value == "get") (void)store_.get(*record.key, 0);
    if (record.value == "erase") return store_.erase(*record.key, 0);
    if (record.value != "?") return store_.put(*record.key, record.timestamp, *record.value);
    store_.fetch_all(100, 200'000, [this](const string& key, const Window& window, const string& value) {
      context_.forward({key, value, window.start});
    });
  }

 private:
  Context context_;
  WindowStore<string, string> store_;
};

Texts collected(const Store& store) {
  Topology topology;
  texts(topology).process<Collector>({.stores = {store}}).to("out");
  TestDriver driver(topology);
  for (const Text& record : {Text{"b", "early", 99}, Text{"b", "1", 100}, Text{"a", "2", 150}, Text{"b", "3", 100},
                             Text{"a", "4", 200'000}, Text{"a", "beyond", 200'001}, Text{"", "?", 0}}) {
    driver.pipe("in", record);
  }
  return read(driver);
}

TEST(ProcessorApi, FetchAllGivesEveryKeysWindowsInTheRange) {
  EXPECT_THAT(collected(Store::window<string, string>({"kept"}, 1s, 4min)),
              UnorderedElementsAre("a=2@150", "b=3@100", "a=4@200000"));
}

TEST(ProcessorApi, AStoreWithDuplicatesKeepsEachValue) {
  const Store store = Store::window_with_duplicates<string, string>({"kept"}, 1s, 4min);
  EXPECT_THAT(collected(store), ElementsAre("a=2@150", "b=1@100", "b=3@100", "a=4@200000"));
  for (const string method : {"get", "erase"}) {
    Topology topology;
    texts(topology).process<Collector>({.stores = {store}});
    TestDriver driver(topology);
    EXPECT_THAT([&] { driver.pipe("in", Text{"a", method, 0}); },
                ThrowsMessage<std::runtime_error>(HasSubstr("keeps duplicates, and so has no `" + method)));
  }
}

TEST(ProcessorApi, AGlobalTableStoresWhatItsFunctionKeeps) {
  Topology topology;
  const auto initials =
      topology.global_table_of<string, string>("names", {{"names"}}, [](const string& key, const string& name) {
        return name == "private" ? std::nullopt : std::optional(Visits{key + name.substr(0, 1)});
      });
  texts(topology)
      .left_join(
          initials, [](const string& value) { return value; },
          [](const string&, const std::optional<Visits>& row) { return row ? row->pages : "none"; })
      .to("out");
  TestDriver driver(topology);
  for (const Text& row : {Text{"1", "Ann", 0}, Text{"2", "Bob", 0}, Text{"2", "private", 0}}) driver.pipe("names", row);
  driver.pipe("in", Text{"x", "1", 1});
  driver.pipe("in", Text{"y", "2", 2});
  EXPECT_THAT(read(driver), ElementsAre("x=1A@1", "y=none@2"));
}

}  // namespace
}  // namespace millrace

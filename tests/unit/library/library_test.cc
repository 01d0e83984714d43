// The library as users see it: through its public headers alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/app.h>
#include <millrace/test_driver.h>

#include <map>

namespace {

struct Order {
  std::string customer;
  std::int64_t amount = 0;
};

int orders_decoded = 0;

}  // namespace

template <>
struct millrace::Serde<Order> {
  static constexpr Format kFormat = Format::kString;
  static std::string encode(const Order& order) { return order.customer + ":" + std::to_string(order.amount); }
  static Order decode(std::string_view bytes) {
    ++orders_decoded;
    const std::size_t colon = bytes.find(':');
    if (colon == std::string_view::npos) throw std::runtime_error("no colon");
    return {std::string(bytes.substr(0, colon)), std::stoll(std::string(bytes.substr(colon + 1)))};
  }
};

namespace millrace {
namespace {

using namespace std::chrono_literals;
using std::string;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::ThrowsMessage;
using Text = Record<string, string>;
using Maybe = std::optional<string>;

string show(const string& text) { return text; }
string show(std::int64_t number) { return std::to_string(number); }
string show(const Window& window) { return "[" + show(window.start) + "," + show(window.end) + "]"; }
string show(const Windowed<string>& key) { return key.key + show(key.window); }

template <typename K, typename V>
std::vector<string> shown(const std::vector<Record<K, V>>& records) {
  std::vector<string> lines;
  for (const auto& [key, value, time, headers] : records) {
    lines.push_back((key ? show(*key) : "null") + "=" + (value ? show(*value) : "null") + "@" + show(time));
  }
  return lines;
}

template <typename K = string, typename V = string>
std::vector<string> read(TestDriver& driver, const string& topic = "out") {
  return shown(driver.read<K, V>(topic));
}

Stream<string, string> texts(Topology& topology, const string& topic = "in") {
  return topology.stream<string, string>(topic, {{topic}});
}

string both(const Maybe& left, const Maybe& right) { return left.value_or("_") + right.value_or("_"); }
string appended(string so_far, const string& value) { return so_far += value; }

TEST(Dsl, StatelessSteps) {
  Topology topology;
  string seen;
  const auto [short_ones, rest] = texts(topology)
                                      .peek([&](const string& value) { seen += value; })
                                      .filter([](const string& key, const string&) { return key != "no"; })
                                      .branch([](const string& value) { return value.size() < 2; });
  short_ones.map([](const string& key, const string& value) { return std::pair(value, key); })
      .merge(rest.flat_map([](const string& value) {
        return std::map<string, string>{{"head", value.substr(0, 1)}, {"tail", value.substr(1)}};
      }))
      .to("out");
  TestDriver driver(topology);
  for (const Text& record : {Text{"a", "x", 1}, Text{"no", "y", 2}, Text{"b", "pq", 3}, Text{"c", {}, 4}}) {
    driver.pipe("in", record);
  }
  EXPECT_THAT(read(driver), ElementsAre("x=a@1", "head=p@3", "tail=q@3"));
  EXPECT_EQ(seen, "xypq");
  EXPECT_EQ(driver.dropped("null_value"), 1);
  EXPECT_THAT(topology.describe("app"), Not(HasSubstr("repartition")));
}

TEST(Dsl, OptionalTypesTakeNulls) {
  Topology topology;
  texts(topology).as<Maybe, Maybe>().map_values(both).to("out");
  TestDriver driver(topology);
  driver.pipe("in", Text{});
  EXPECT_THAT(read(driver), ElementsAre("null=__@0"));
}

TEST(Dsl, AUsersTypeIsDecodedOnceAndSurvivesRepartitionsAndStores) {
  Topology topology;
  const auto orders =
      topology.stream<string, Order>("orders", {{"in"}, [](const Order& order) { return order.amount; }})
          .filter([](const Order& order) { return order.amount > 0; });
  const auto sum = [](Order so_far, const Order& order) {
    return Order{so_far.customer, so_far.amount + order.amount};
  };
  orders.group_by([](const Order& order) { return order.customer; })
      .reduce(sum, {.name = "totals", .plain_values = true})
      .to_stream()
      .to("out");
  TestDriver driver(topology);
  orders_decoded = 0;
  driver.pipe("in", Text{{}, "ann:0"});
  EXPECT_EQ(orders_decoded, 1);
  driver.pipe("in", Text{{}, "ann:5"});
  driver.pipe("in", Record<string, Order>{{}, Order{"ann", 7}});
  EXPECT_THAT(read(driver), ElementsAre("ann=ann:5@5", "ann=ann:12@7"));
  EXPECT_THAT(shown(driver.rows<string, string>("totals")), ElementsAre("ann=ann:12@7"));
}

TEST(Dsl, WindowsSuppressionAndLateRecords) {
  Topology topology;
  Windows windows = Windows::tumbling(10ms);
  windows.late_topic = "late";
  const auto counts = texts(topology).group_by_key().windowed_by(windows).count().suppress_until_window_closes();
  counts.to_stream().to("out");
  counts.group_by([](std::int64_t) { return string("all"); }).count({.name = "keys"});
  TestDriver driver(topology);
  for (const Text& record :
       {Text{"a", "x", 1}, Text{"a", "x", 2}, Text{"b", "x", 3}, Text{"a", "x", 12}, Text{"c", "y", 4}}) {
    driver.pipe("in", record);
  }
  EXPECT_THAT((read<Windowed<string>, std::int64_t>(driver)), ElementsAre("a[0,10]=2@2", "b[0,10]=1@3"));
  EXPECT_THAT(read(driver, "late"), ElementsAre("c=y@4"));
  EXPECT_THAT(shown(driver.rows<Windowed<string>, std::int64_t>("keys")), ElementsAre("all[0,10]=2@3"));
  driver.drain();
  EXPECT_THAT((read<Windowed<string>, std::int64_t>(driver)), ElementsAre("a[10,20]=1@12"));
}

TEST(Dsl, SessionsMerge) {
  Topology topology;
  const auto sessions = texts(topology).group_by_key().windowed_by(Windows::session(5ms, 100ms));
  EXPECT_THAT([&] { sessions.aggregate(string(), appended); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("merge")));
  sessions.aggregate_sessions(string(), appended, appended, {.name = "sessions"});
  TestDriver driver(topology);
  for (const Text& record : {Text{"a", "x", 0}, Text{"a", "y", 10}, Text{"a", "z", 5}}) driver.pipe("in", record);
  EXPECT_THAT(shown(driver.rows<Windowed<string>, string>("sessions")), ElementsAre("a[0,10]=xyz@10"));
}

TEST(Dsl, AGroupedTableSubtracts) {
  Topology topology;
  texts(topology)
      .dedupe([](const string& value) { return value; }, 1s)
      .to_table()
      .map_values([](const string& value) { return Order{value, 2}; })
      .filter([](const Order& order) { return order.customer != "none"; })
      .group_by([](const Order& order) { return order.customer; }, [](const Order& order) { return order.amount; })
      .aggregate(std::int64_t{0}, std::plus<std::int64_t>(), std::minus<std::int64_t>())
      .suppress_for(0ms)
      .to_stream()
      .to("out");
  TestDriver driver(topology);
  for (const Text& record : {Text{"a", "x", 1}, Text{"a", "x", 2}, Text{"b", "x", 3}, Text{"a", "none", 4}}) {
    driver.pipe("in", record);
  }
  EXPECT_THAT((read<string, std::int64_t>(driver)), ElementsAre("x=2@1", "x=4@3", "x=2@4"));
  EXPECT_EQ(driver.dropped("duplicate"), 1);
}

TEST(Dsl, EveryJoin) {
  Topology topology;
  const auto left = texts(topology, "left");
  const auto right = texts(topology, "right");
  const auto left_rows = topology.table<string, string>("left-rows", {{"left"}});
  const auto right_rows = topology.table<string, string>("right-rows", {{"right"}});
  const auto global = topology.global_table<string, string>("global", {{"right"}});
  const auto by_value = [](const string& value) { return value; };
  const auto within = JoinWindow::within(5ms);
  left.named("s1").join(right, within, both).to("streams");
  left.named("s2").left_join(right, within, both).to("streams-left");
  left.named("s3").outer_join(right, within, both).to("streams-outer");
  left.join(right_rows, both).to("table");
  left.left_join(right_rows, both).to("table-left");
  left.join(global, by_value, both).to("global");
  left.left_join(global, by_value, both).to("global-left");
  left_rows.join(right_rows, both).to_stream().to("tables");
  left_rows.left_join(right_rows, both).to_stream().to("tables-left");
  left_rows.outer_join(right_rows, both).to_stream().to("tables-outer");
  left_rows.named("f1").join_by_foreign_key(right_rows, by_value, both).to_stream().to("foreign");
  left_rows.named("f2").left_join_by_foreign_key(right_rows, by_value, both).to_stream().to("foreign-left");

  TestDriver driver(topology);
  driver.pipe("right", Text{"a", "A", 1});
  driver.pipe("right", Text{"b", "B", 2});
  driver.pipe("left", Text{"a", "b", 3});
  driver.pipe("left", Text{"c", "z", 4});
  driver.drain();
  const std::map<string, std::vector<string>> wanted = {
      {"streams", {"a=bA@3"}},
      {"streams-left", {"a=bA@3", "c=z_@4"}},
      {"streams-outer", {"a=bA@3", "b=_B@2", "c=z_@4"}},
      {"table", {"a=bA@3"}},
      {"table-left", {"a=bA@3", "c=z_@4"}},
      {"global", {"a=bB@3"}},
      {"global-left", {"a=bB@3", "c=z_@4"}},
      {"tables", {"a=bA@3"}},
      {"tables-left", {"a=bA@3", "c=z_@4"}},
      {"tables-outer", {"a=_A@1", "b=_B@2", "a=bA@3", "c=z_@4"}},
      {"foreign", {"a=bB@3"}},
      {"foreign-left", {"a=bB@3", "c=z_@4"}},
  };
  for (const auto& [topic, records] : wanted) EXPECT_EQ(read(driver, topic), records) << topic;
}

TEST(Dsl, CollidingNamesAskForAName) {
  Topology topology;
  const auto groups = texts(topology).group_by_key();
  groups.count();
  EXPECT_THAT([&] { groups.count(); },
              ThrowsMessage<std::invalid_argument>(AllOf(HasSubstr("in-count"), HasSubstr("a name of its own"))));
}

TEST(Errors, AStoreWhoseEngineIsNullIsNamed) {
  Topology topology;
  texts(topology).to_table({.name = "rows", .engine = [](const string&) { return std::unique_ptr<StoreEngine>(); }});
  EXPECT_THAT([&] { TestDriver driver(topology); }, ThrowsMessage<std::runtime_error>(HasSubstr("'rows' gave null")));
}

TEST(Errors, DedupeRefusesANegativeTime) {
  Topology topology;
  EXPECT_THAT([&] { texts(topology).dedupe([](const string& value) { return value; }, -1ms); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("is negative")));
}

TEST(Dsl, TheLongestDurationMeansForEver) {
  Topology topology;
  texts(topology).dedupe([](const string& value) { return value; }, Duration::max()).to("out");
  TestDriver driver(topology);
  driver.pipe("in", Text{"a", "x", 1});
  driver.pipe("in", Text{"a", "x", 1'000'000'000'000});
  EXPECT_THAT(read(driver), ElementsAre("a=x@1"));
}

TEST(Errors, AHandlerDecidesByStage) {
  Topology topology;
  topology.stream<string, Order>("orders", {{"in"}})
      .named("check")
      .map_values([](const Order& order) { return order.amount == 0 ? throw std::domain_error("zero") : order.amount; })
      .to({.topic = "out", .partitioner = [](const auto& record, int) { return *record.value < 0 ? -1 : 0; }});
  topology.on_error([](const Failure& failure) {
    if (failure.stage == Failure::Stage::kDecode) return ErrorAction::kDeadLetter;
    return failure.stage == Failure::Stage::kProduce ? ErrorAction::kSkip : ErrorAction::kFail;
  });
  TestDriver driver(topology, {.dead_letter_topic = "dlq"});
  for (const char* order : {"damaged", "a:-1", "a:1"}) driver.pipe("in", Text{"k", order});
  EXPECT_THAT(read(driver, "dlq"), ElementsAre("k=damaged@0"));
  EXPECT_THAT((read<string, std::int64_t>(driver)), ElementsAre("k=1@0"));
  EXPECT_EQ(driver.dropped("skipped"), 1);
  EXPECT_THAT(
      [&] { driver.pipe("in", Text{"k", "a:0"}); },
      ThrowsMessage<std::runtime_error>("flow orders, step check (mapValues), topic in, partition 0, offset 3: zero"));
}

TEST(Errors, TheDriverNamesWhatDoesNotExist) {
  Topology topology;
  texts(topology).to("out");
  TestDriver driver(topology);
  EXPECT_THROW(driver.pipe("out", Text{}), std::invalid_argument);
  EXPECT_THROW(read(driver, "in"), std::invalid_argument);
  EXPECT_THROW((void)(driver.rows<string, string>("none")), std::invalid_argument);
}

// A processor made of lambdas: `setup` runs in its constructor, and returns its `process`.
class Scripted final : public Processor<string, string> {
 public:
  using Process = std::function<void(Text)>;
  Scripted(Context context, const std::function<Process(Context)>& setup) : process_(setup(context)) {}
  void process(Text record) override { process_(std::move(record)); }

 private:
  Process process_;
};

Stream<string, string> scripted(const Stream<string, string>& stream, const ProcessorOptions& options,
                                std::function<Scripted::Process(Scripted::Context)> setup) {
  return stream.process<Scripted>(options, std::move(setup));
}

TEST(Processor, ForwardsToNamedChildrenWithHeaders) {
  Topology topology;
  const auto router = scripted(texts(topology), {}, [](auto context) {
    return [=](Text record) {
      record.headers.push_back({"offset", show(context.position()->offset)});
      context.forward_to("sizes", Record<string, std::int64_t>{record.key, record.value->size()});
      context.forward_to(*record.value, record);
    };
  });
  router.named("first").to("out");
  router.as<string, std::int64_t>().named("sizes").to("sizes");
  TestDriver driver(topology);
  driver.pipe("in", Text{"a", "first", 7, {{"old", {}}}});
  EXPECT_THAT((driver.read<string, string>("out")), ElementsAre(Text{"a", "first", 7, {{"old", {}}, {"offset", "0"}}}));
  EXPECT_THAT((read<string, std::int64_t>(driver, "sizes")), ElementsAre("a=5@0"));
  EXPECT_THAT([&] { driver.pipe("in", Text{"a", "other"}); }, ThrowsMessage<std::runtime_error>(HasSubstr("no child")));
}

TEST(Processor, TimersFireByBothClocks) {
  Topology topology;
  scripted(texts(topology), {}, [](auto context) {
    context.schedule(Clock::kStreamTime, 10ms, [=](Timestamp now) { context.forward({"stream", "", now}); });
    const TimerId wall =
        context.schedule(Clock::kWallClock, 1s, [=](Timestamp now) { context.forward({"wall", "", now}); });
    return [=](const Text& record) {
      if (record.value == "cancel") context.cancel(wall);
    };
  }).to("out");
  TestDriver driver(topology, {}, 5000);
  for (const Timestamp time : {3, 9, 10, 35, 20}) driver.pipe("in", Text{"a", "", time});
  for (const Duration step : {999ms, 1ms, 2500ms}) driver.advance_wall_clock(step);
  driver.pipe("in", Text{"a", "cancel"});
  driver.advance_wall_clock(1h);
  EXPECT_THAT(read(driver), ElementsAre("stream=@3", "stream=@10", "stream=@35", "wall=@6000", "wall=@8500"));
}

class MapEngine final : public StoreEngine {
 public:
  using Map = std::map<string, string, std::less<>>;
  explicit MapEngine(Map& map) : map_(map) {}
  [[nodiscard]] Maybe get(std::string_view key) const override {
    const auto found = map_.find(key);
    return found == map_.end() ? Maybe() : found->second;
  }
  void scan(std::string_view from, std::string_view to, bool backward, const Visitor& visit) const override {
    std::vector<std::pair<string, string>> rows(map_.lower_bound(from), map_.lower_bound(to));
    if (backward) std::reverse(rows.begin(), rows.end());
    for (const auto& [key, value] : rows) {
      if (!visit(key, value)) return;
    }
  }
  void put(std::string_view key, std::string_view value) override { map_[string(key)] = value; }
  void erase(std::string_view key) override { map_.erase(string(key)); }
  void erase_range(std::string_view from, std::string_view to) override {
    map_.erase(map_.lower_bound(from), map_.lower_bound(to));
  }

 private:
  Map& map_;
};

TEST(Processor, SharesAKeyValueStoreOnAnEngineOfItsOwn) {
  MapEngine::Map kept;
  const Store store = Store::key_value<string, string>(
      {.name = "rows", .changelog = false, .engine = [&](const string&) { return std::make_unique<MapEngine>(kept); }});
  Topology topology;
  scripted(texts(topology), {{store}}, [](Scripted::Context context) {
    return [rows = context.key_value_store<string, string>("rows")](const Text& record) {
      record.value ? rows.put(*record.key, *record.value) : rows.erase(*record.key);
    };
  });
  string found;
  scripted(texts(topology, "ask"), {{store}}, [&](Scripted::Context context) {
    return [&, rows = context.key_value_store<string, string>("rows")](const Text&) {
      const auto note = [&](const string&, const string& value) { found += value; };
      found = rows.get("b").value_or("_") + rows.get("gone").value_or("_") + " ";
      rows.range("ab", "b", note);
      rows.range("b", "a", note);
      found += " ";
      rows.prefix("a", note, Direction::kDescending);
      rows.for_each([&](const string& key, const string&) { return (found += " " + key).empty(); });
    };
  });
  TestDriver driver(topology);
  for (const Text& row : {Text{"a", "1"}, Text{"ab", "2"}, Text{"b", "3"}, Text{"gone", "4"}, Text{"gone"}})
    driver.pipe("in", row);
  driver.pipe("ask", Text{});
  EXPECT_EQ(found, "3_ 23 21 a");
  EXPECT_GE(kept.size(), 3);
  EXPECT_THAT(topology.describe("app"), AllOf(HasSubstr("own engine"), Not(HasSubstr("changelog"))));
}

TEST(Processor, HasWindowAndSessionStores) {
  Topology topology;
  const ProcessorOptions options{
      {Store::window<string, string>({"windows"}, 5ms, 100ms), Store::session<string, string>({"sessions"}, 100ms)}};
  scripted(texts(topology), options, [](Scripted::Context context) {
    return [=](const Text& record) {
      const auto windows = context.window_store<string, string>("windows");
      const auto sessions = context.session_store<string, string>("sessions");
      const Timestamp time = record.timestamp;
      windows.put("a", time, *record.value);
      sessions.put("a", {time - 2, time}, *record.value);
      string found = *windows.get("a", time) + *sessions.get("a", {time - 2, time});
      const auto note = [&](Window window, const string& value) { found += show(window) + value; };
      windows.fetch("a", 0, time - 1, note);
      sessions.find("a", 0, time - 3, note);
      context.forward({"a", found, time});
    };
  }).to("out");
  TestDriver driver(topology);
  for (const Text& record : {Text{"a", "x", 10}, Text{"a", "y", 20}, Text{"a", "z", 500}}) driver.pipe("in", record);
  EXPECT_THAT(read(driver), ElementsAre("a=xx@10", "a=yy[10,15]x[8,10]x@20", "a=zz@500"));
}

TEST(Processor, ReadsButCannotWriteOtherStepsStores) {
  Topology topology;
  topology.table<string, string>("table", {{"rows"}}, {"table"});
  topology.global_table<string, string>("global", {{"rows"}}, {"global"});
  scripted(texts(topology), {.reads = {"table", "global"}}, [](Scripted::Context context) {
    return [=](const Text& record) {
      const auto store = context.key_value_store<string, string>(*record.value);
      context.forward({record.value, store.get("a")});
      store.put("a", "changed");
    };
  }).to("out");
  TestDriver driver(topology, {.on_error = ErrorAction::kSkip});
  driver.pipe("rows", Text{"a", "1"});
  for (const char* store : {"table", "global", "unknown", "table"}) driver.pipe("in", Text{{}, store});
  EXPECT_THAT(read(driver), ElementsAre("table=1@0", "global=1@0", "table=1@0"));
  EXPECT_EQ(driver.dropped("skipped"), 4);
}

TEST(Processor, CannotSwallowALaterStepsFailure) {
  Topology topology;
  bool caught = false;
  scripted(texts(topology), {}, [&](auto context) {
    return [&, context](const Text& record) {
      try {
        context.forward(record);
      } catch (...) {
        caught = true;
      }
    };
  }).peek([](const string&) { throw 42; });
  TestDriver driver(topology);
  EXPECT_THAT([&] { driver.pipe("in", Text{"a", "x"}); }, ThrowsMessage<std::runtime_error>(HasSubstr("step peek")));
  EXPECT_TRUE(caught);
}

TEST(Processor, CannotForwardWhileItIsConstructed) {
  Topology topology;
  scripted(texts(topology), {}, [](auto context) {
    context.forward({});
    return Scripted::Process();
  }).to("out");
  EXPECT_THAT([&] { TestDriver driver(topology); }, ThrowsMessage<std::runtime_error>(HasSubstr("cannot start")));
}

TEST(App, RefusesSettingsThatCannotWork) {
  Topology topology;
  texts(topology).to("out");
  const Config good{{"app"}, "127.0.0.1:9092", "state"};
  const std::map<string, std::function<void(Config&)>> faults = {
      {"application_id", [](Config& config) { config.settings.application_id = "../app"; }},
      {"bootstrap_servers", [](Config& config) { config.bootstrap_servers.clear(); }},
      {"threads", [](Config& config) { config.threads = 0; }},
      {R"(topic_config["retention.ms"] is "5")", [](Config& config) { config.topic_config["retention.ms"] = "5"; }},
      {"dead letters", [](Config& config) { config.settings.on_error = ErrorAction::kDeadLetter; }},
  };
  for (const auto& [words, damage] : faults) {
    Config config = good;
    damage(config);
    EXPECT_THAT([&] { App app(topology, config); }, ThrowsMessage<std::invalid_argument>(HasSubstr(words)));
  }
  App never_started(topology, good);
  EXPECT_THAT(never_started.address(), IsEmpty());
  never_started.close();
  EXPECT_EQ(never_started.state(), AppState::kStopped);
  EXPECT_THROW(never_started.start(), std::logic_error);
}

}  // namespace
}  // namespace millrace

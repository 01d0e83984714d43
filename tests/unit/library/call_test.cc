// `call` and params, through the public headers alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/test_driver.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace millrace {
namespace {

using std::string;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;
using Text = Record<string, string>;

void add_call(Topology& topology, const Call& service) {
  topology.stream<string, string>("orders", {.topics = {"in"}})
      .call(
          service, [](const string& key, const string& value) { return CallRequest{{key}, {{"X-Note", value}}}; },
          [](const string& value, const CallResponse& response) {
            return value + ":" + (response.status == 404 ? "unknown" : response.body);
          })
      .to("out");
}

TEST(Call, EnrichesFromCannedAnswersAndBlamesOnlyTheRecordsAtFault) {
  Topology topology;
  add_call(topology, {.url = "https://users.test/v1/{}"});
  TestDriver driver(topology, {.on_error = ErrorAction::kDeadLetter, .dead_letter_topic = "dead"});
  std::vector<HttpRequest> requests;
  driver.answer_calls([&](const HttpRequest& request) {
    requests.push_back(request);
    const int status = request.url.ends_with("gone") ? 404 : request.url.ends_with("bad") ? 422 : 200;
    return CallResponse{status, "Ada"};
  });
  for (const Text& record : {Text{"a/b c", "1", 10}, Text{"gone", "2", 20}, Text{"bad", "3", 30}, Text{"..", "4", 40},
                             Text{"a", "5\r\nX-Admin: yes", 50}}) {
    driver.pipe("in", record);
  }
  EXPECT_THAT((driver.read<string, string>("out")),
              ElementsAre(Text{"a/b c", "1:Ada", 10}, Text{"gone", "2:unknown", 20}));
  ASSERT_EQ(requests.size(), 3U);
  EXPECT_EQ(requests[0].url, "https://users.test/v1/a%2Fb%20c");
  EXPECT_THAT(requests[0].headers, ElementsAre(Pair("X-Note", "1")));
  const std::vector<Text> letters = driver.read<string, string>("dead");
  ASSERT_EQ(letters.size(), 3U);
  EXPECT_EQ(letters[0].value, "3");
}

TEST(Call, ATestDriverMakesNoRequest) {
  Topology topology;
  add_call(topology, {.url = "https://users.test/v1/{}"});
  TestDriver driver(topology);
  EXPECT_THAT([&] { driver.pipe("in", Text{"a", "1"}); }, ThrowsMessage<std::runtime_error>(HasSubstr("answer_calls")));
}

TEST(Call, RefusesWhatCannotWork) {
  const std::pair<Call, const char*> cases[] = {{{.url = "https://{}.test/"}, "lets a record choose the server"},
                                                {{.url = "ftp://a.test/{}"}, "is no HTTP URL"},
                                                {{.url = "http://a.test/{}", .method = "TRACE"}, "use GET"},
                                                {{.url = "http://a.test/{}", .concurrency = 0}, "use 1 to 1024"}};
  for (const auto& [call, problem] : cases) {
    Topology topology;
    EXPECT_THAT([&] { add_call(topology, call); }, ThrowsMessage<std::invalid_argument>(HasSubstr(problem)));
  }
}

class Stamp final : public Processor<string, string> {
 public:
  explicit Stamp(Context context) : context_(context), region_(context.param("region")) {}
  void process(Text record) override {
    record.value = region_;
    context_.forward(record);
  }

 private:
  Context context_;
  string region_;
};

TEST(Params, ReachTheTopologyAndItsProcessors) {
  Topology topology;
  topology.set_param("region", "e\"u");
  EXPECT_EQ(topology.param("region"), "e\"u");
  EXPECT_THAT([&] { return topology.param("zone"); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("no param \"zone\"")));
  topology.stream<string, string>("orders", {.topics = {"in"}}).process<Stamp>().to("out");
  TestDriver driver(topology);
  driver.pipe("in", Text{"a", "1", 10});
  EXPECT_THAT((driver.read<string, string>("out")), ElementsAre(Text{"a", "e\"u", 10}));
}

}  // namespace
}  // namespace millrace

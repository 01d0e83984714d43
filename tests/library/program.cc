// Two programs on the library, for test_library.py. With `embed` it runs an App until its standard input ends;
// otherwise it is the command line, with processors for manifests.

#include <millrace/app.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

struct Tally {
  std::int64_t records = 0;
  std::string config;
};

}  // namespace

template <>
struct millrace::Serde<Tally> {
  static constexpr Format kFormat = Format::kJson;
  static std::string encode(const Tally& tally) {
    return R"({"records":)" + std::to_string(tally.records) + R"(,"config":)" + tally.config + "}";
  }
  static Tally decode(std::string_view /*bytes*/) { throw std::logic_error("nothing reads a tally"); }
};

namespace {

class Counter final : public millrace::Processor<std::string, millrace::Json, std::string, Tally> {
 public:
  Counter(Context context, const millrace::Json& config) : context_(context), config_(config.text) {}

  void process(millrace::Record<std::string, millrace::Json> record) override {
    const auto seen = context_.key_value_store<std::string, std::int64_t>("seen");
    const std::int64_t records = seen.get(record.key.value()).value_or(0) + 1;
    seen.put(*record.key, records);
    context_.forward({record.key, Tally{records, config_}, record.timestamp});
  }

 private:
  Context context_;
  std::string config_;
};

// Each minute of stream time, says how many records its partition has had.
class Ticker final : public millrace::Processor<std::string, millrace::Json, std::string, std::string> {
 public:
  Ticker(Context context, const millrace::Json& /*config*/) : context_(context) {
    context.schedule(millrace::Clock::kStreamTime, std::chrono::minutes(1), [this](millrace::Timestamp now) {
      context_.forward({std::to_string(context_.partition()), std::to_string(records_), now});
    });
  }

  void process(millrace::Record<std::string, millrace::Json> /*record*/) override { ++records_; }

 private:
  Context context_;
  std::int64_t records_ = 0;
};

class Committer final : public millrace::Processor<std::string, millrace::Json> {
 public:
  explicit Committer(Context context) : context_(context) {}
  void process(millrace::Record<std::string, millrace::Json> /*record*/) override { context_.commit(); }

 private:
  Context context_;
};

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

// Counts by key. It fails the first time that it meets the value "hiccup", and every time on "poison".
int embed(const std::string& id, const std::string& bootstrap_servers, const std::string& state_dir) {
  std::atomic<bool> hiccuped = false;
  millrace::Topology topology;
  topology.stream<std::string, std::string>("main", {{id + ".in"}})
      .peek([&](const std::string& value) {
        if (value == "poison" || (value == "hiccup" && !hiccuped.exchange(true))) throw std::runtime_error(value);
      })
      .group_by_key()
      .count()
      .to_stream()
      .map_values([](std::int64_t count) { return std::to_string(count); })
      .to(id + ".out");

  millrace::Config config{{id}, bootstrap_servers, state_dir};
  config.on_state = [](millrace::AppState state) {
    if (state == millrace::AppState::kRunning) say("state: running");
    if (state == millrace::AppState::kStopped) say("state: stopped");
  };
  std::optional<millrace::App> app;
  config.on_uncaught = [&app](const std::string& message) {
    say("uncaught: " + message);
    const bool passes = message.find(": hiccup;") != std::string::npos;
    if (!passes) app->close();  // A handler may do this without waiting for itself.
    return passes ? millrace::Recovery::kRestart : millrace::Recovery::kStop;
  };
  app.emplace(topology, config).start();
  while (std::getchar() != EOF) continue;
  app->close();
  const std::optional<std::string> failure = app->wait();
  say("ended: " + failure.value_or("well"));
  return failure ? 1 : 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 4 && arguments[0] == "embed") return embed(arguments[1], arguments[2], arguments[3]);
  millrace::Processors processors;
  processors.add<Counter>("counter", {{millrace::Store::key_value<std::string, std::int64_t>({"seen"})}});
  processors.add<Ticker>("ticker");
  processors.add<Committer>("committer");
  return millrace::main(argc, argv, processors);
}

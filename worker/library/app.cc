#include <fmt/format.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/api/topic_config.h"
#include "worker/frontend/dsl/access.h"
#include "worker/frontend/dsl/schemas.h"
#include "worker/library/hosted.h"
#include "worker/plan/graph.h"
#include "worker/plan/names.h"
#include "worker/server/hosted_worker.h"

namespace millrace {
namespace {

constexpr std::chrono::seconds kRestartPause(1);

AppState state_of(runtime::WorkerState state) {
  switch (state) {
    case runtime::WorkerState::kStarting:
      return AppState::kStarting;
    case runtime::WorkerState::kWaiting:
      return AppState::kWaiting;
    case runtime::WorkerState::kRestoring:
      return AppState::kRestoring;
    case runtime::WorkerState::kRunning:
      return AppState::kRunning;
    case runtime::WorkerState::kDraining:
      return AppState::kDraining;
    case runtime::WorkerState::kFailed:
      return AppState::kFailed;
    case runtime::WorkerState::kStopped:
      break;
  }
  return AppState::kStopped;
}

const Config& checked(const Config& config) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw std::invalid_argument(fmt::format("Config::{}", rule));
  };
  topology::check_name({.kind = "Config::settings.application_id"}, "Kafka application",
                       config.settings.application_id);
  require(!config.bootstrap_servers.empty(), "bootstrap_servers must name a broker, as host:port");
  require(!config.state_dir.empty(), "state_dir must name a folder");
  require(config.threads > 0, "threads must be at least 1");
  require(config.standbys >= 0, "standbys cannot be negative");
  require(config.commit_interval.count() > 0, "commit_interval must be above 0");
  require(config.session_timeout.count() > 0, "session_timeout must be above 0");
  require(config.replication_factor.value_or(1) > 0, "replication_factor must be at least 1");
  require(config.topic_config.size() <= spec::kMaxTopicSettings,
          fmt::format("topic_config may have at most {} settings", spec::kMaxTopicSettings));
  for (const auto& [name, value] : config.topic_config) {
    if (const auto fault = spec::topic_setting_fault(name, value)) {
      require(false, fmt::format("topic_config[{:?}] {}; {}", name, fault->message, fault->remedy));
    }
  }
  return config;
}

runtime::WorkerOptions worker_options(const Config& config) {
  runtime::WorkerOptions options;
  options.application_id = config.settings.application_id;
  options.bootstrap_servers = config.bootstrap_servers;
  options.producer_config = config.kafka;
  options.consumer_config = config.kafka;
  options.replication_factor = config.replication_factor;
  options.topic_config = config.topic_config;
  options.exactly_once = config.exactly_once;
  options.commit_interval_ms = config.commit_interval.count();
  options.session_timeout_ms = config.session_timeout.count();
  options.threads = config.threads;
  options.standbys = config.standbys;
  options.call_secrets = config.secrets;
  options.state_dir = config.state_dir;
  options.name = config.name;
  options.endpoint = config.endpoint;
  options.memory_limit_bytes = config.memory_limit_bytes.value_or(0);
  return options;
}

}  // namespace

class App::Impl {
 public:
  Impl(const Topology& topology, Config config)
      : config_(std::move(config)),
        graph_(detail::Access::build(topology, detail::options_of(checked(config_).settings))) {
    if (const detail::SchemaAccess& schemas = detail::Access::schemas(topology);
        schemas.differs_offline && !schemas.on_broker) {
      throw std::invalid_argument("a source or a sink has a Schema; construct the Topology with a SchemaRegistry");
    }
  }

  ~Impl() {
    if (supervisor_.joinable()) supervisor_.join();
  }

  void start() {
    const std::scoped_lock lock(mutex_);
    if (supervisor_.joinable() || closing_) throw std::logic_error("an App starts only once; make another");
    start_worker();
    ended_ = false;
    supervisor_ = std::thread([this] { supervise(); });
  }

  void close() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
      if (hosted_) hosted_->worker().stop();
      if (!supervisor_.joinable()) state_ = AppState::kStopped;
    }
    changed_.notify_all();
    wait();
  }

  std::optional<std::string> wait() {
    std::unique_lock lock(mutex_);
    // `on_uncaught` runs on the supervisor, and only once the worker has ended.
    changed_.wait(lock, [this] { return ended_ || std::this_thread::get_id() == supervisor_.get_id(); });
    return failure_;
  }

  [[nodiscard]] AppState state() const { return state_; }

  [[nodiscard]] std::string address() const {
    const std::scoped_lock lock(mutex_);
    return address_;
  }

  [[nodiscard]] detail::Hosted hosted() const {
    const std::scoped_lock lock(mutex_);
    return {hosted_, graph_};
  }

 private:
  // With the mutex held. A restart listens where the first worker did.
  void start_worker() {
    runtime::WorkerOptions options = worker_options(config_);
    options.on_state = [this](runtime::WorkerState state) {
      state_ = state_of(state);
      if (config_.on_state) config_.on_state(state_of(state));
    };
    hosted_ = std::make_shared<server::HostedWorker>(graph_, std::move(options),
                                                     address_.empty() ? config_.listen : address_, config_.token);
    address_ = hosted_->address();
    hosted_->worker().start();
  }

  std::optional<runtime::WorkerProblem> outlast_worker() {
    const std::shared_ptr<server::HostedWorker> ending = hosted().worker;
    std::optional<runtime::WorkerProblem> problem = ending->worker().wait();
    const std::scoped_lock lock(mutex_);
    hosted_.reset();
    return problem;
  }

  bool restart() {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, kRestartPause, [this] { return closing_; })) return false;
    start_worker();
    return true;
  }

  void supervise() {
    std::optional<std::string> failure;
    try {
      do {
        const std::optional<runtime::WorkerProblem> problem = outlast_worker();
        failure = problem ? std::optional(problem->message) : std::nullopt;
      } while (failure && config_.on_uncaught && config_.on_uncaught(*failure) == Recovery::kRestart && restart());
    } catch (const std::exception& error) {
      failure = fmt::format("{}; and it could not restart: {}", failure.value_or("the worker ended"), error.what());
    }
    const std::scoped_lock lock(mutex_);
    failure_ = std::move(failure);
    ended_ = true;
    changed_.notify_all();
  }

  const Config config_;
  const std::shared_ptr<const topology::Graph> graph_;
  std::atomic<AppState> state_ = AppState::kStarting;

  mutable std::mutex mutex_;  // For all below.
  std::condition_variable changed_;
  std::shared_ptr<server::HostedWorker> hosted_;
  std::string address_;
  bool closing_ = false;
  bool ended_ = true;
  std::optional<std::string> failure_;
  std::thread supervisor_;
};

App::App(const Topology& topology, Config config) : impl_(std::make_unique<Impl>(topology, std::move(config))) {}
App::~App() { close(); }

void App::start() { impl_->start(); }
void App::close() { impl_->close(); }
std::optional<std::string> App::wait() { return impl_->wait(); }
AppState App::state() const { return impl_->state(); }
std::string App::address() const { return impl_->address(); }

detail::Hosted detail::Access::hosted(const App& app) { return app.impl_->hosted(); }

}  // namespace millrace

#include "common/kafka/client.h"

#include <fmt/format.h>

#include <array>

#include "common/base/log.h"
#include "common/identity/kerberos.h"
#include "common/kafka/broker_monitor.h"
#include "common/kafka/diagnosis.h"
#include "common/kafka/login.h"

namespace millrace::kafka {

static_assert(kLeaderNotAvailable == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
static_assert(kInvalidTransactionState == RD_KAFKA_RESP_ERR_INVALID_TXN_STATE);
static_assert(kUnstableOffsetCommit == RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT);
static_assert(kOffsetOutOfRange == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET);
static_assert(kFenced == RD_KAFKA_RESP_ERR__FENCED);
static_assert(kRequestUnanswered == RD_KAFKA_RESP_ERR__OUTDATED);
static_assert(kTimedOut == RD_KAFKA_RESP_ERR__TIMED_OUT);

void check(rd_kafka_resp_err_t code, std::string_view doing) {
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw Error(code, doing);
}

PartitionList to_partition_list(const Offsets& offsets) {
  PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size())));
  for (const auto& [partition, offset] : offsets) {
    rd_kafka_topic_partition_list_add(list.get(), partition.topic.c_str(), partition.index)->offset = offset;
  }
  return list;
}

Client::Client(rd_kafka_type_t type, const Config& config, const std::function<void(rd_kafka_conf_t*)>& prepare)
    : monitor_(BrokerMonitor::shared_by(config)) {
  open(type, config, prepare);
}

void Client::open(rd_kafka_type_t type, const Config& config, const std::function<void(rd_kafka_conf_t*)>& prepare) {
  identity::register_gssapi_plugin();
  login_ = Login::shared_by(config);
  Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> conf(rd_kafka_conf_new());
  std::array<char, 512> problem{};
  for (const auto& [name, value] : config) {
    if (name.starts_with(login_setting::kPrefix)) continue;
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), problem.data(), problem.size()) !=
        RD_KAFKA_CONF_OK) {
      throw std::invalid_argument(
          fmt::format("librdkafka does not take this value for {}; correct it in spec.kafka.config", name));
    }
  }
  rd_kafka_conf_set_opaque(conf.get(), this);
  rd_kafka_conf_set_log_cb(conf.get(), on_log);
  if (login_) login_->attach(conf.get());
  if (monitor_) BrokerMonitor::attach(conf.get());
  if (prepare) prepare(conf.get());
  handle_ = rd_kafka_new(type, conf.get(), problem.data(), problem.size());
  if (handle_ == nullptr) {
    throw std::invalid_argument(fmt::format("the Kafka settings do not fit together: {}", problem.data()));
  }
  std::ignore = conf.release();  // The handle has taken it.
  if (!login_) return;
  if (const ErrorHandle failure = login_->start(handle_)) {
    rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    throw std::invalid_argument(fmt::format("tokens cannot be renewed: {}", rd_kafka_error_string(failure.get())));
  }
}

Client::~Client() {
  topics_.clear();
  rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
  if (monitor_) monitor_->note_refusal(*this, "");
}

rd_kafka_topic_t* Client::topic(const std::string& name) {
  auto& topic = topics_[name];
  if (!topic) topic.reset(rd_kafka_topic_new(handle_, name.c_str(), nullptr));
  if (!topic) throw Error(rd_kafka_last_error(), "use topic " + name);
  return topic.get();
}

void Client::look_up(const std::string& name, Millis timeout_ms) {
  const rd_kafka_metadata_t* metadata = nullptr;
  const rd_kafka_resp_err_t code = rd_kafka_metadata(handle_, 0, topic(name), &metadata, static_cast<int>(timeout_ms));
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) throw error(code, "look up topic " + name);
  rd_kafka_metadata_destroy(metadata);
}

std::string Client::cluster_id(Millis timeout_ms) const {
  constexpr std::size_t kMaxBytes = 256;
  char* answer = rd_kafka_clusterid(handle_, static_cast<int>(timeout_ms));
  if (answer == nullptr) throw Error(RD_KAFKA_RESP_ERR__TIMED_OUT, "ask for the cluster's id", last_connection_error());
  const std::string id(answer);
  rd_kafka_mem_free(handle_, answer);
  return id.substr(0, kMaxBytes);
}

std::string Client::last_connection_error() const {
  if (std::string failure = login_ ? login_->failure() : ""; !failure.empty()) return failure;
  const std::scoped_lock lock(mutex_);
  return last_connection_error_;
}

Error Client::error(rd_kafka_resp_err_t code, std::string_view doing, std::string_view detail) const {
  const bool unanswered = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT ||
                          code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
  const std::string cause = unanswered ? last_connection_error() : "";
  return {code, doing, is_refused_connection(cause) ? std::string_view(cause) : detail};
}

void Client::on_log(const rd_kafka_t* handle, int /*level*/, const char* facility, const char* text) {
  auto* self = static_cast<Client*>(rd_kafka_opaque(handle));
  const log::Scope scope(self->log_context_);
  // Whatever matters comes back as an Error too, and an outage would otherwise fill the log from every client.
  log::debug("librdkafka {} {}", facility, text);
  if (std::string_view(facility) != "FAIL") return;
  const std::string_view line(text);
  const std::size_t thread_name_end = line.find("]: ");
  {
    const std::scoped_lock lock(self->mutex_);
    self->last_connection_error_ = line.substr(thread_name_end == std::string_view::npos ? 0 : thread_name_end + 3);
  }
  if (!self->monitor_) return;
  const std::string cause = self->last_connection_error();
  self->monitor_->note_refusal(*self, is_refused_connection(cause) ? cause : "");
}

}  // namespace millrace::kafka

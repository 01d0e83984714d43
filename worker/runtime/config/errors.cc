#include "worker/runtime/config/errors.h"

#include <fmt/format.h>

#include "common/kafka/diagnosis.h"
#include "common/kafka/producer.h"

namespace millrace::runtime {

bool is_truncation(const kafka::Error& error) {
  return error.code() == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET &&
         std::string_view(error.what()).find("log truncation detected at") != std::string_view::npos;
}

bool is_refusal(const kafka::Error& error) {
  switch (error.code()) {
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD:
      return true;
    default:
      return false;
  }
}

WorkerProblem to_problem(const kafka::Error& error, const WorkerOptions& options) {
  if (is_refusal(error)) return {"RecordRefused", error.what()};
  if (auto found = kafka::diagnose(error)) return {std::move(found->reason), std::move(found->message)};
  switch (error.code()) {
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
      return {"BrokerUnreachable", fmt::format("Kafka at {} does not answer ({}); check the broker, "
                                               "spec.kafka.bootstrapServers, and whether it needs TLS or SASL",
                                               options.bootstrap_servers, error.what())};
    case RD_KAFKA_RESP_ERR__MSG_TIMED_OUT:
      return {"BrokerUnreachable",
              fmt::format("Kafka at {} does not take writes ({}); check the brokers, and that the topic has as many "
                          "replicas in sync as its min.insync.replicas",
                          options.bootstrap_servers, error.what())};
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
      return {"BrokerRefused", fmt::format("the broker does not allow a transaction as long as spec.commitInterval "
                                           "needs; lower that, or raise the broker's transaction.max.timeout.ms ({})",
                                           error.what())};
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
      return {"BrokerRefused",
              "the broker does not allow this spec.sessionTimeout; keep it between the broker's "
              "group.min.session.timeout.ms and group.max.session.timeout.ms"};
    case kafka::kRequestUnanswered:
      return {"RequestUnanswered", error.what()};
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
      return {"CorruptBatch", fmt::format("{}. If this lasts, the batch is damaged on the broker's disk: make another "
                                          "replica the partition's leader",
                                          error.what())};
    case RD_KAFKA_RESP_ERR__FENCED:
      return {"Fenced", error.what()};
    default:
      return {"BrokerRefused", error.what()};
  }
}

}  // namespace millrace::runtime

#include "worker/runtime/config/data_client.h"

#include <fmt/format.h>

#include <optional>
#include <stdexcept>
#include <string_view>

#include "common/kafka/wire/clients.h"
#include "common/kafka/wire/errors.h"
#include "common/kafka/wire/settings.h"
#include "common/kafka/wire/source.h"

namespace millrace::runtime {
namespace {

constexpr const char* kBuiltIn = "builtIn";
constexpr const char* kLibrdkafka = "librdkafka";

spec::DataClient named(std::string_view name) {
  if (name == kBuiltIn) return spec::DataClient::kBuiltIn;
  if (name == kLibrdkafka) return spec::DataClient::kLibrdkafka;
  if (name.empty() || name == "auto") return spec::DataClient::kAuto;
  throw std::invalid_argument(fmt::format("{} must be auto, {} or {}", kDataClientVariable, kBuiltIn, kLibrdkafka));
}

std::optional<std::string> why_not_honoured(const WorkerOptions& options) {
  for (kafka::Config given : {options.producer_config, options.consumer_config}) {
    given.insert(options.security_config.begin(), options.security_config.end());
    if (auto why = kafka::wire::why_not_honoured(given)) return why;
  }
  return std::nullopt;
}

}  // namespace

DataClient::DataClient(const WorkerOptions& options, const char* variable) {
  const bool by_manifest = options.data_client != spec::DataClient::kAuto;
  const spec::DataClient wanted = by_manifest ? options.data_client : named(variable != nullptr ? variable : "");
  const char* const chooser = by_manifest ? "spec.kafka.dataClient" : kDataClientVariable;
  const std::optional<std::string> obstacle = why_not_honoured(options);
  if (wanted == spec::DataClient::kBuiltIn && obstacle) {
    throw std::invalid_argument(
        fmt::format("{} asks for the built-in client, but {}; change one of the two", chooser, *obstacle));
  }
  is_chosen_ = wanted != spec::DataClient::kAuto;
  is_built_in_ = wanted != spec::DataClient::kLibrdkafka && !obstacle;
  reason_ = is_chosen_ ? fmt::format("{} asks for it", chooser) : obstacle.value_or("it is the default");
}

kafka::Clients& DataClient::clients() const {
  return is_built_in_ ? kafka::wire::built_in_clients() : kafka::librdkafka_clients();
}

DataClientStatus DataClient::status() const { return {is_built_in_ ? kBuiltIn : kLibrdkafka, reason_}; }

bool DataClient::falls_back_on(const kafka::Error& error) {
  if (!is_built_in_ || is_chosen_ || error.code() != kafka::wire::kTooOld) return false;
  is_built_in_ = false;
  reason_ = fmt::format("a broker is too old for the built-in client ({})", error.what());
  return true;
}

kafka::Config paced_consumer_config(const WorkerOptions& options, const MemoryBudget& memory) {
  kafka::Config config = data_consumer_config(options, memory, {});
  for (const char* limit : {kafka::kFetchWaitSetting, kafka::kFetchBytesSetting, "max.partition.fetch.bytes"}) {
    if (!options.consumer_config.contains(limit)) config.erase(limit);
  }
  config[kafka::wire::kFetchBudgetSetting] = std::to_string(memory.fetched >> 10U);
  return config;
}

}  // namespace millrace::runtime

#include "common/kafka/error_text.h"

#include <fmt/format.h>
#include <librdkafka/rdkafka.h>

namespace millrace::kafka {

std::string_view describe(ErrorCode code, std::string_view cause) {
  return cause.empty() ? rd_kafka_err2str(static_cast<rd_kafka_resp_err_t>(code)) : cause;
}

Error::Error(ErrorCode code, std::string_view doing, std::string_view detail)
    : std::runtime_error(fmt::format("could not {}: {}", doing, describe(code, detail))), code_(code) {}

}  // namespace millrace::kafka

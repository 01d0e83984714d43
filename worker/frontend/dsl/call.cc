#include "worker/frontend/dsl/call.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "common/base/duration.h"
#include "worker/frontend/dsl/access.h"
#include "worker/plan/call_request.h"

namespace millrace::detail {

topology::CallDefinition definition_of(const Call& call, MakeRequest request, TakeResponse take) {
  const auto make = [call, request = std::move(request)](const topology::Record& record) {
    CallRequest wanted = blaming_the_record([&] { return request(Access::view(record)); });
    topology::CallRequest made{.url = topology::fill_url(call.url, wanted.parts)};
    for (auto& [name, value] : wanted.headers) topology::add_header(made, name, std::move(value));
    if (wanted.body && call.method == "GET") throw expr::ValueError("a GET has no body; set Call::method");
    if (wanted.body) topology::set_body(made, std::move(*wanted.body));
    return made;
  };
  const auto value = [take = std::move(take)](const topology::Record& record, const topology::CallAnswer& answer) {
    return blaming_the_record([&] { return Access::value(take(Access::view(record), {answer.status, answer.body})); });
  };
  return {.method = call.method,
          .url = call.url,
          .secret_name = call.secret_name,
          .cache_ms = bounded_ms(call.cache),
          .timeout_ms = bounded_ms(call.timeout),
          .concurrency = call.concurrency,
          .request = make,
          .value = value};
}

std::string param_in(const expr::Params* params, const std::string& name) {
  if (params == nullptr || !params->by_name.contains(name)) {
    throw std::invalid_argument(
        fmt::format("there is no param {:?}; add it to spec.params, or give it with Topology::set_param", name));
  }
  const auto& [text, secret] = params->by_name.at(name);
  if (secret) return text.value_or("");
  const expr::Value value = expr::Value::json(*text).resolved();
  return value.is(expr::Kind::kString) ? std::string(value.text()) : *text;
}

}  // namespace millrace::detail

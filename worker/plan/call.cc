#include "worker/plan/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "worker/plan/builder.h"
#include "worker/plan/builder_state.h"
#include "worker/plan/call_request.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

void check(const Origin& at, const CallDefinition& call) {
  constexpr auto kMethods = std::to_array<std::string_view>({"GET", "POST", "PUT", "PATCH", "DELETE"});
  if (std::ranges::count(kMethods, call.method) == 0) {
    throw BuildError(at, fmt::format("has the method {:?}", call.method), "use GET, POST, PUT, PATCH or DELETE");
  }
  if (const std::optional<RequestFault> fault = url_fault(call.url)) {
    throw BuildError(at, "its URL " + fault->problem, fault->remedy);
  }
  if (call.concurrency < 1 || call.concurrency > kMaxCallConcurrency) {
    throw BuildError(at, "its concurrency is out of range", fmt::format("use 1 to {}", kMaxCallConcurrency));
  }
  if (call.timeout_ms < 1 || call.timeout_ms > kMaxCallTimeoutMs) {
    throw BuildError(at, "its timeout is out of range", "use 1ms to 10m");
  }
  if (call.cache_ms < 0) throw BuildError(at, "the time to cache answers is negative", "use a duration of 0 or more");
  if (call.secret_name.empty()) return;
  check_name(at, "Secret", call.secret_name);
}

}  // namespace

std::size_t CallRequest::bytes() const {
  std::size_t total = url.size() + (body ? body->size() : 0);
  for (const auto& [name, value] : headers) total += sizeof(headers.front()) + name.size() + value.size();
  return total;
}

AnswerKind kind_of_answer(std::string_view method, int status) {
  constexpr auto kNotTheRecords = std::to_array({401, 403, 407, 408, 421, 425, 429});
  if (status >= 200 && status < 300) return AnswerKind::kResult;
  if (status == 404 && method == "GET") return AnswerKind::kMissing;
  const bool outage = status < 200 || status >= 500 || std::ranges::count(kNotTheRecords, status) > 0;
  return outage ? AnswerKind::kOutage : AnswerKind::kRefusal;
}

std::string_view CallDefinition::server() const { return std::string_view(url).substr(0, path_start(url)); }

CelList steps::Call::cel() const { return cel_of(definition->request, definition->value); }

// It needs no keyed input: a key's records keep their order in whichever task they are.
Stream Stream::call(const Origin& at, CallDefinition definition, const StoreOptions& store) const {
  check(at, definition);
  const std::string name = name_for(at, store.name);
  definition.name = name;
  definition.at = at;
  StreamInfo next = *info_;
  next.node = state_->add_child(info_->node, at,
                                steps::Call{std::make_shared<const CallDefinition>(std::move(definition)), name});
  state_->add_store(next.node, name, store, Keying(serde::bytes_format()), buffer_store);
  return {state_, next};
}

}  // namespace millrace::topology

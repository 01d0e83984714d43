// The step `call`.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/api/values.h"
#include "common/base/text.h"
#include "worker/expr/cel/params.h"
#include "worker/frontend/manifest/step.h"
#include "worker/plan/call_request.h"
#include "worker/value/json.h"
#include "worker/value/json_document.h"

namespace millrace::topology::manifest {
namespace {

using expr::Kind;
using spec::Node;

struct Url {
  std::string text;  // With {} for each of `parts`.
  std::vector<Function> parts;
};

// Of the expression that starts after the brace at `open`, whose own maps and strings may have braces too.
std::size_t closing_brace(std::string_view text, std::size_t open) {
  int depth = 0;
  char quote = 0;
  for (std::size_t at = open; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote != 0) {
      if (letter == '\\') ++at;
      if (letter == quote) quote = 0;
    } else if (letter == '\'' || letter == '"') {
      quote = letter;
    } else if (letter == '{') {
      ++depth;
    } else if (letter == '}' && --depth == 0) {
      return at;
    }
  }
  return std::string_view::npos;
}

// The text of a plain param, if `source` is just its name. Before the path, that is as good as written out.
std::optional<std::string> fixed_text(const expr::Params& params, std::string_view source) {
  constexpr std::string_view kPrefix = "params.";
  const auto found =
      source.starts_with(kPrefix) ? params.by_name.find(source.substr(kPrefix.size())) : params.by_name.end();
  if (found == params.by_name.end() || found->second.secret) return std::nullopt;
  std::string text;
  expr::append_text(text, Value::json(found->second.text.value()).resolved());
  return text.find('{') == std::string::npos ? std::optional(text) : std::nullopt;
}

Url read_url(const Step& step, const Node* node) {
  Url url;
  if (node != nullptr && node->kind == Node::Kind::kMap) {
    step.reader().report(*node, "must be a URL, but YAML takes it for a map", "put it in \"double quotes\"");
    return url;
  }
  const std::optional<std::string> written = step.reader().text(node);
  if (!written) return url;
  std::string_view rest = *written;
  for (std::size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
    const std::size_t close = closing_brace(rest, open);
    if (close == std::string_view::npos) {
      step.reader().report(*node, "has a { that nothing closes", "write {expression}, or %7B for the brace itself");
      return url;
    }
    url.text += rest.substr(0, open);
    Node part = *node;
    part.text = rest.substr(open + 1, close - open - 1);
    part.quoted = true;
    rest.remove_prefix(close + 1);
    const bool in_server = path_start(url.text) == url.text.size();
    if (const auto fixed = in_server ? fixed_text(*step.compilation().params, part.text) : std::nullopt) {
      url.text += *fixed;
      if (url.text.ends_with('/') && rest.starts_with('/')) url.text.pop_back();
      continue;
    }
    url.parts.push_back(step.function(&part));
    url.text += "{}";
    if (!in_server) continue;
    if (url.parts.back()) {
      step.reader().report(*node, "lets an expression choose the server",
                           "write the scheme, host and port out, or use {params.NAME} for a param that is no secret");
    }
    return url;
  }
  url.text += rest;
  if (const std::optional<RequestFault> fault = url_fault(url.text)) {
    step.reader().report(*node, fault->problem, fault->remedy);
  }
  return url;
}

std::vector<std::pair<std::string, Function>> read_headers(const Step& step) {
  std::vector<std::pair<std::string, Function>> headers;
  for (const Node& entry : step.reader().entries(step.field("headers"))) {
    if (const std::optional<RequestFault> fault = header_name_fault(entry.name)) {
      step.reader().report(entry, fault->problem, fault->remedy);
    }
    headers.emplace_back(entry.name, step.function(&entry));
  }
  if (headers.size() > kMaxCallHeaders) {
    step.reader().report(*step.field("headers"), fmt::format("has more than {}", kMaxCallHeaders),
                         "send a body instead");
  }
  return headers;
}

std::string text_of(const Value& value) {
  std::string scratch;
  return std::string(plain_text(value, scratch).value_or(""));
}

// Threads share it.
struct RequestMaker {
  Url url;
  std::vector<std::pair<std::string, Function>> headers;
  Function body;

  [[nodiscard]] CelList cel() const {
    CelList all;
    const auto add = [&all](const Function& function) { std::ranges::copy(function.cel(), std::back_inserter(all)); };
    for (const Function& part : url.parts) add(part);
    for (const auto& [name, header] : headers) add(header);
    add(body);
    return all;
  }

  CallRequest operator()(const Record& record) const {
    std::vector<std::string> parts;
    for (const Function& part : url.parts) {
      const Value value = part(record);
      if (value.is_null()) {
        throw expr::ValueError(fmt::format("the URL's part {{{}}} is null; filter such records out, or use coalesce",
                                           part.cel().front().expression.source()));
      }
      parts.push_back(text_of(value));
    }
    CallRequest request{.url = fill_url(url.text, parts)};
    for (const auto& [name, header] : headers) {
      if (const Value value = header(record); !value.is_null()) add_header(request, name, text_of(value));
    }
    if (!body) return request;
    const Value value = body(record);
    const bool as_it_is = (value.is(Kind::kString) || value.is(Kind::kBytes)) && has_header(request, "Content-Type");
    set_body(request, as_it_is ? std::string(value.text()) : expr::to_json(value));
    return request;
  }
};

// Many services name no type, or a wrong one, so what looks like a JSON object or array is tried as one.
Value response_of(const CallAnswer& answer) {
  const std::size_t start = answer.body.find_first_not_of(" \t\r\n");
  if (answer.status == 404 || start == std::string::npos) return {};
  std::string type = answer.content_type.substr(0, answer.content_type.find(';'));
  std::ranges::transform(type, type.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const bool says_json = type.find("json") != std::string::npos;
  try {
    if (says_json || answer.body[start] == '{' || answer.body[start] == '[') {
      const std::size_t end = answer.body.find_last_not_of(" \t\r\n") + 1;
      return expr::unwrapped(Value::borrowed_json(std::string_view(answer.body).substr(start, end - start)));
    }
  } catch (const expr::ValueError& error) {
    if (says_json)
      throw expr::ValueError(fmt::format("the answer is not the JSON that it claims to be: {}", error.what()));
  }
  return spec::valid_utf8_length(answer.body) == answer.body.size() ? Value::borrowed_string(answer.body)
                                                                    : Value::borrowed_bytes(answer.body);
}

// Without an expression, a 404 would otherwise pass for a delete.
Value new_value(const Folder& value, const Record& record, const CallAnswer& answer) {
  const bool missing = answer.status == 404;
  constexpr std::string_view kRemedy = "to keep such records, have `value` deal with a null `response`";
  if (!value && missing) throw expr::ValueError(fmt::format("the answer has status 404; {}", kRemedy));
  if (!value) return response_of(answer);
  try {
    return value(record, response_of(answer));
  } catch (const expr::ValueError& error) {
    if (!missing) throw;
    throw expr::ValueError(fmt::format("the answer has status 404, and {}; {}", error.what(), kRemedy));
  }
}

}  // namespace

Flow compile_call(const Step& step) {
  step.fields({"url", "method", "body", "headers", "secretName", "value", "cache", "timeout", "concurrency"});
  spec::Reader& reader = step.reader();
  RequestMaker request{read_url(step, step.required("url", "\"http://users/v1/{value.userId}\"")), read_headers(step),
                       step.function(step.field("body"))};
  const bool has_body = step.field("body") != nullptr;
  CallDefinition call{
      .method = spec::read_word(reader, step.field("method"), {"GET", "POST", "PUT", "PATCH", "DELETE"})
                    .value_or(has_body ? "POST" : "GET"),
      .url = request.url.text,
      .secret_name = spec::read_object_name(reader, step.field("secretName")).value_or(""),
      .cache_ms = reader.duration(step.field("cache")).value_or(0),
      .timeout_ms = reader.duration(step.field("timeout"), 1, kMaxCallTimeoutMs).value_or(kDefaultCallTimeoutMs),
      .concurrency =
          reader.integer(step.field("concurrency"), 1, kMaxCallConcurrency).value_or(kDefaultCallConcurrency)};
  if (has_body && call.method == "GET") reader.report(*step.field("body"), "cannot go with GET", "write method: POST");
  const Folder value = step.folder(step.field("value"), Operands::kValueAndResponse);
  const auto* stream = step.ready_as<Stream>();
  if (stream == nullptr) return step.refuse_input();
  call.request = {request.cel(), request};
  call.value = {value.cel(),
                [value](const Record& record, const CallAnswer& answer) { return new_value(value, record, answer); }};
  return stream->call(step.at(), std::move(call), {});
}

}  // namespace millrace::topology::manifest

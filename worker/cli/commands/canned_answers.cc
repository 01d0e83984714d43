#include "worker/cli/commands/canned_answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "common/base/secrets.h"
#include "common/base/text.h"
#include "worker/cli/commands/commands.h"
#include "worker/cli/commands/line_reader.h"
#include "worker/plan/call_request.h"
#include "worker/plan/names.h"
#include "worker/value/json.h"

namespace millrace::cli {
namespace {

using expr::Kind;
using expr::Value;

constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20U;
constexpr auto kFields = std::to_array<std::string_view>({"url", "method", "body", "status", "response"});

struct Canned {
  std::string method;  // Empty for any.
  Value body;          // Null for any.
  topology::CallAnswer answer;

  [[nodiscard]] bool matches(const topology::CallDefinition& call, const topology::CallRequest& request) const {
    if (!method.empty() && method != call.method) return false;
    if (body.is_null()) return true;
    if (!request.body) return false;
    if (body.is(Kind::kString) && body.text() == *request.body) return true;
    try {
      return Value::borrowed_json(*request.body) == body;
    } catch (const expr::ValueError&) {
      return false;
    }
  }
};

using ByUrl = std::map<std::string, std::vector<Canned>, std::less<>>;

std::string text_field(const Value& line, std::string_view name) {
  const Value field = line.field(name);
  if (field.is_null()) return "";
  if (!field.is(Kind::kString)) throw expr::ValueError(fmt::format("`{}` must be a string", name));
  return std::string(field.text());
}

void add_line(ByUrl& answers, std::string_view text) {
  const Value line = Value::json(text).resolved();
  if (!line.is(Kind::kMap)) throw expr::ValueError(R"(write an object, such as {"url": "/users/1", "response": {}})");
  for (const expr::MapEntry& entry : line.entries()) {
    if (std::ranges::count(kFields, entry.key.text()) > 0) continue;
    throw expr::ValueError(fmt::format("unknown field {}; {}", spec::excerpt(entry.key.text()),
                                       spec::offer(entry.key.text(), kFields, "fields")));
  }
  Canned canned{.method = text_field(line, "method"), .body = line.field("body").owned(), .answer = {.status = 200}};
  if (const Value status = line.field("status"); !status.is_null()) {
    if (!status.is(Kind::kInt) || status.as_int() < 200 || status.as_int() > 599) {
      throw expr::ValueError("`status` must be a number from 200 to 599");
    }
    canned.answer.status = static_cast<int>(status.as_int());
  }
  if (const Value response = line.field("response"); !response.is_null()) {
    canned.answer.content_type = "application/json";
    canned.answer.body = expr::to_json(response);
  }
  answers[text_field(line, "url")].push_back(std::move(canned));
}

topology::CallAnswer find_answer(const ByUrl& answers, const std::string& path, const topology::CallDefinition& call,
                                 const topology::CallRequest& request) {
  const std::string_view url = request.url;
  for (const std::string_view wanted : {url, url.substr(topology::path_start(url)), std::string_view()}) {
    const auto lines = answers.find(wanted);
    if (lines == answers.end()) continue;
    for (const Canned& canned : lines->second) {
      if (canned.matches(call, request)) return canned.answer;
    }
  }
  throw std::runtime_error(redact(fmt::format(
      R"({}: {} {}{} has no canned answer; {} a line such as {{"url": {:?}, "response": {{}}}})", place_of(call.at),
      call.method, url, request.body ? " with the body " + spec::excerpt(*request.body) : "",
      path.empty() ? "give --answers FILE, with" : "give " + path, url)));
}

}  // namespace

topology::AnswerCall read_canned_answers(const std::string& path) {
  const auto answers = std::make_shared<ByUrl>();
  if (!path.empty()) {
    LineReader lines(path, [] {});
    try {
      std::size_t bytes = 0;
      while (const std::optional<std::string_view> line = lines.next()) {
        bytes += line->size();
        if (bytes > kMaxFileBytes) throw std::runtime_error("the answers take more than 256 MiB; give fewer");
        if (line->find_first_not_of(" \t") != std::string_view::npos) add_line(*answers, *line);
      }
    } catch (const std::exception& error) {
      throw UsageError(spec::printable(lines.position() + ": " + error.what()));
    }
  }
  return [answers, path](const topology::CallDefinition& call, const topology::CallRequest& request) {
    return find_answer(*answers, path, call, request);
  };
}

}  // namespace millrace::cli

#include "common/base/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/base/guarded.h"
#include "common/base/host.h"
#include "common/base/secrets.h"
#include "common/base/text.h"

namespace millrace::log {
namespace {

thread_local const Scope* innermost = nullptr;

struct Output {
  Output() {
    const std::string format = environment_variable("MILLRACE_LOG_FORMAT");
    json = format == "json";
    logger.set_pattern(json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)" : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                       spdlog::pattern_time_type::utc);
    const auto level = spdlog::level::from_str(environment_variable("MILLRACE_LOG"));
    // spdlog reads a name that it does not know as "off", which would hide errors.
    logger.set_level(level > spdlog::level::err ? spdlog::level::info : level);
    if (!json && !format.empty() && format != "text") {
      logger.log(spdlog::level::warn, "MILLRACE_LOG_FORMAT is " + spec::printable(spec::excerpt(format)) +
                                          ", so the log is text; write text or json");
    }
  }

  bool json = false;
  spdlog::logger logger{"millrace", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  Guarded<Context> process;
};

Output& output() {
  static Output only;
  return only;
}

spdlog::level::level_enum severity_of(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

void fill_in(Context& context, const Context& from) {
  for (const auto field : {&Context::app, &Context::worker, &Context::task}) {
    if ((context.*field).empty()) context.*field = from.*field;
  }
}

void emit(Level level, std::string_view text) {
  const std::string message = redact(text);
  Output& out = output();
  const Context process = *out.process.lock();
  Context context = Scope::current();
  fill_in(context, process);
  // The pattern has opened the object.
  const std::string body = out.json ? json_body(context, message).substr(1) : text_body(context, process.app, message);
  out.logger.log(severity_of(level), body);
}

}  // namespace

void set_process_context(Context context) { *output().process.lock() = std::move(context); }

Scope::Scope(Context context) : context_(std::move(context)), outer_(std::exchange(innermost, this)) {}

Scope::~Scope() { innermost = outer_; }

Context Scope::current() {
  Context context;
  for (const Scope* scope = innermost; scope != nullptr; scope = scope->outer_) fill_in(context, scope->context_);
  return context;
}

std::string text_body(const Context& context, std::string_view process_app, std::string_view message) {
  std::string body;
  if (!context.app.empty() && context.app != process_app) body += context.app + ": ";
  if (!context.task.empty()) body += "task " + context.task + ": ";
  return spec::printable(body.append(message));
}

std::string json_body(const Context& context, std::string_view message) {
  nlohmann::ordered_json body;
  body["message"] = message;
  if (!context.app.empty()) body["app"] = context.app;
  if (!context.worker.empty()) body["worker"] = context.worker;
  if (!context.task.empty()) body["task"] = context.task;
  // In ASCII, since some readers also end a line at U+0085 or U+2028.
  return body.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::ordered_json::error_handler_t::replace);
}

void tell(Level level, std::string_view text) {
  if (output().json) return emit(level, text);
  static_cast<void>(std::fputs((redact(text) + "\n").c_str(), stderr));
}

void write(Level level, fmt::string_view format, fmt::format_args arguments) {
  if (output().logger.should_log(severity_of(level))) emit(level, fmt::vformat(format, arguments));
}

}  // namespace millrace::log

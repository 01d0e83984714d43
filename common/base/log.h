#pragma once

#include <fmt/base.h>

#include <cstdint>
#include <string>
#include <string_view>

// One line per event on standard error. Whatever bytes users' text has, it cannot forge a line or break its JSON.
// MILLRACE_LOG (debug, info, warn, error) sets the lowest level shown, by default info. MILLRACE_LOG_FORMAT is text,
// the default, or json.
namespace millrace::log {

enum class Level : std::uint8_t { kDebug, kInfo, kWarn, kError };

// What an event is about. An empty field is not known.
struct Context {
  std::string app;
  std::string worker;
  std::string task;
};

// For a process that serves one app: what holds on every thread, those of libraries too.
void set_process_context(Context context);

// Adds to the context of this thread's events while it lives. A field that it leaves empty stays as it was.
class Scope {
 public:
  explicit Scope(Context context);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // This thread's context, to be taken to another thread.
  static Context current();

 private:
  Context context_;
  const Scope* outer_;
};

// What follows the time and the level in a line. Text leaves out the worker, and the app if it is `process_app`.
std::string text_body(const Context& context, std::string_view process_app, std::string_view message);
// An object in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string json_body(const Context& context, std::string_view message);

// A command's own words to its user. They go out as they are, unless the log is JSON: then as an event.
void tell(Level level, std::string_view text);

void write(Level level, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... arguments) {
  write(Level::kDebug, format.get(), fmt::make_format_args(arguments...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... arguments) {
  write(Level::kInfo, format.get(), fmt::make_format_args(arguments...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... arguments) {
  write(Level::kWarn, format.get(), fmt::make_format_args(arguments...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... arguments) {
  write(Level::kError, format.get(), fmt::make_format_args(arguments...));
}

}  // namespace millrace::log

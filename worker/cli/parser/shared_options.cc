#include "worker/cli/parser/shared_options.h"

#include <optional>

namespace millrace::cli {

void explain(CLI::App& command, const std::string& notes, std::initializer_list<const char*> examples) {
  std::string footer = (notes.empty() ? "" : notes + "\n\n") + "EXAMPLES:";
  for (const char* example : examples) footer += std::string("\n  ") + example;
  command.footer(footer);
}

CLI::Option* add_manifest(CLI::App& command, std::string& path) {
  return command.add_option("APP.yaml", path, "The StreamApp manifest; - is standard input")->type_name("FILE");
}

CLI::Option* add_start(CLI::App& command, std::string& from) {
  return command.add_option("--from", from, "earliest, the default, or a time such as 2025-03-01T12:00:00Z")
      ->type_name("TIME");
}

void add_timeout(CLI::App& command, std::string& timeout) {
  command.add_option("--timeout", timeout, "How long to wait for it; by default 10m")->type_name("DURATION");
}

// An empty name must not pass for none, which would reset the app to its start.
CLI::Option* add_savepoint(CLI::App& command, std::string& name, const char* help) {
  const auto not_empty = [](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); };
  return command.add_option("--from-snapshot", name, help)->type_name("NAME")->check(not_empty);
}

void add_take_flags(CLI::App& command, TakeFlags& flags) {
  command.add_option("--keep", flags.name, "Spare it from retention, under this name")->type_name("NAME");
  command.add_flag("--consistent", flags.consistent, "Take a savepoint: one cut through all state and input offsets");
  add_timeout(command, flags.timeout);
}

void add_status_flags(CLI::App& command, StatusFlags& flags) {
  command.add_flag("-w,--watch", flags.watch, "Look every 2 s, and show each change");
  command.add_option("-o,--output", flags.output, "By default text")->check(CLI::IsMember({"text", "json"}));
}

void add_query_flags(CLI::App& command, QueryFlags& flags) {
  // Bound to an optional, CLI11 would take an empty argument for none.
  const auto add = [&](const char* name, std::optional<std::string>& text, const char* type, const char* help) {
    command.add_option_function<std::string>(
               name, [&text](const std::string& given) { text = given; }, help)
        ->type_name(type);
  };
  command.add_option("STORE", flags.store, "The store's name")->required();
  add("KEY", flags.key, "TEXT", "Without it, all keys. Put -- before one that starts with -");
  add("--from-key", flags.from_key, "KEY", "The first key of a range");
  add("--to-key", flags.to_key, "KEY", "Its last key");
  add("--from", flags.from, "TIME", "Windows that start, or sessions that end, then or later");
  add("--to", flags.to, "TIME", "Windows or sessions that start then or earlier");
  add("--as-of", flags.as_of, "TIME", "The key's row as it was then, in a store with history");
  command.add_option("--limit", flags.limit, "The most rows to print; by default all")->type_name("N");
  command.add_flag("--stale", flags.stale, "Let a standby answer");
}

void add_tap_flags(CLI::App& command, TapFlags& flags) {
  command.add_option("FLOW[/STEP]", flags.step, "The step")->required();
  command.add_option("--filter", flags.filter, "Only records for which this CEL expression holds")->type_name("EXPR");
  command.add_option("--limit", flags.limit, "The most records to print; by default 10")->type_name("N");
  command.add_option("--timeout", flags.timeout, "How long to look; by default 1m")->type_name("DURATION");
}

void add_record_flags(CLI::App& command, RecordFlags& flags) {
  command.add_option("TOPIC", flags.topic, "One that the app reads")->required();
  command.add_option("PARTITION", flags.partition)->type_name("N")->required();
  command.add_option("OFFSET", flags.offset)->type_name("N")->required();
}

}  // namespace millrace::cli

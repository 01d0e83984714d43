#include "worker/cli/cli.h"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>

#include "common/base/log.h"
#include "common/base/secrets.h"
#include "common/base/text.h"
#include "worker/cli/commands/commands.h"
#include "worker/cli/parser/millrace_commands.h"
#include "worker/cli/parser/plugin_commands.h"

namespace millrace::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

// In reverse, as CLI11 takes them. It reads [[11]] as an escape for [1], so such a key is escaped in that way.
std::vector<std::string> for_parser(std::span<const char* const> arguments) {
  std::vector<std::string> reversed(arguments.rbegin(), arguments.rend());
  for (std::string& argument : reversed) {
    const std::size_t start = argument.starts_with("--") ? argument.find('=') + 1 : 0;
    if (!argument.substr(start).starts_with("[[") || !argument.ends_with("]]")) continue;
    std::string escaped = argument.substr(0, start);
    for (const char character : argument.substr(start)) escaped.append(2, character);
    argument = std::move(escaped);
  }
  return reversed;
}

// CLI11 rewrites some arguments, such as [[11]], and takes -x for a flag, so a well-formed `eval` bypasses it.
bool try_eval(std::span<const char* const> arguments) {
  if (arguments.empty() || std::string_view(arguments.front()) != "eval") return false;
  std::optional<std::string> value;
  ParamFlags params;
  std::vector<std::string> expressions;
  bool flags_ended = false;
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string argument = arguments[i];
    if (flags_ended || (!argument.starts_with("--") && argument != "-h")) {
      expressions.push_back(argument);
    } else if (argument == "--") {
      flags_ended = true;
    } else if (argument.starts_with("--value=")) {
      value = argument.substr(argument.find('=') + 1);
    } else if (argument == "--value" && i + 1 < arguments.size()) {
      value = arguments[++i];
    } else if (argument.starts_with("--param=")) {
      params.values.push_back(argument.substr(argument.find('=') + 1));
    } else if (argument == "--param" && i + 1 < arguments.size()) {
      params.values.emplace_back(arguments[++i]);
    } else {
      return false;
    }
  }
  if (expressions.size() > 1) throw UsageError("eval takes one expression; put it in single quotes");
  if (expressions.empty()) return false;
  eval(expressions.front(), value, params);
  return true;
}

void check_command(const CLI::App& app, std::string_view word) {
  std::vector<std::string_view> commands;
  for (const CLI::App* command : app.get_subcommands(nullptr)) commands.push_back(command->get_name());
  if (word.starts_with('-') || std::find(commands.begin(), commands.end(), word) != commands.end()) return;
  throw UsageError("unknown command " + spec::printable(spec::excerpt(word)) + "; " +
                   spec::offer(word, commands, "commands"));
}

void dispatch(std::span<const char* const> argv, MillraceFlags& flags, const Program& program) {
  // kubectl runs a plugin by this name.
  const bool is_plugin = std::filesystem::path(argv.front()).filename() == "kubectl-millrace";
  if (!is_plugin && try_eval(argv.subspan(1))) return;
  PluginFlags plugin_flags;
  CLI::App app("Stateful stream processing on Kafka.", program.build ? argv.front() : "millrace");
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  app.require_subcommand(1);
  if (is_plugin) {
    app.name("kubectl millrace")->description("Looks into, and looks after, the StreamApps of a cluster.");
    add_plugin_commands(app, plugin_flags);
  } else {
    add_millrace_commands(app, flags, program);
  }
  if (argv.size() == 1) throw UsageError("a command is needed\n" + app.help());
  check_command(app, argv[1]);
  try {
    app.parse(for_parser(argv.subspan(1)));
  } catch (const CLI::CallForVersion& version) {
    print(std::string(version.what()) + "\n");
  } catch (const CLI::CallForHelp&) {
    print(app.help());
  } catch (const CLI::ParseError& error) {
    throw UsageError(spec::printable(error.what()) + "; see --help");
  }
}

int fail(const std::string& message, const std::string& termination_log, int status) {
  static_cast<void>(std::fflush(stdout));
  log::tell(log::Level::kError, message);
  if (!termination_log.empty()) std::ofstream(termination_log) << redact(message) << '\n';
  return status;
}

}  // namespace

int main(int argc, const char* const* argv, const Program& program) {
  MillraceFlags flags;
  try {
    dispatch({argv, static_cast<std::size_t>(argc)}, flags, program);
    flush_output();
    return 0;
  } catch (const InvalidManifest& error) {
    return fail(error.what(), flags.termination_log, kBadUsage);
  } catch (const UsageError& error) {
    return fail(std::string("error: ") + error.what(), flags.termination_log, kBadUsage);
  } catch (const std::exception& error) {
    return fail("error: " + spec::printable(error.what()), flags.termination_log, kFailed);
  }
}

}  // namespace millrace::cli

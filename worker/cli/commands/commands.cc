#include "worker/cli/commands/commands.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "common/api/reader.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "worker/cli/commands/params.h"
#include "worker/expr/expression.h"
#include "worker/frontend/manifest/compile.h"

namespace millrace::cli {
namespace {

void check_output(bool written) {
  if (!written) throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

void use_own_topology(LoadedApp& loaded, const Program& program) {
  if (!program.build) {
    const spec::Node& image = *loaded.app.source.find("image");
    loaded.needs_image = spec::Problem{.file = loaded.app.file,
                                       .line = image.line,
                                       .field = image.path,
                                       .message = "the app's topology is not part of this program",
                                       .remedy = "use the program in that image, which has the same commands"};
    return;
  }
  try {
    loaded.graph = program.build(topology::app_options(loaded.app), nullptr, /*on_broker=*/false);
  } catch (const topology::BuildError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

LoadedApp load_app(const std::string& file, const Program& program, const ParamFlags& params) {
  spec::Parsed parsed{.app = {.name = "app", .application_id = "default.app"}};
  if (!file.empty()) {
    parsed = spec::load_manifest(file, {.needs_kafka = false, .needs_topology = !program.build});
  } else if (!program.build) {
    throw UsageError("give the path of a StreamApp manifest");
  }
  if (parsed.problems.empty()) give_params(parsed.app, params, /*declares=*/file.empty());
  topology::CompiledManifest compiled = topology::compile_manifest(parsed.app, program.processors);
  spec::Problems& problems = parsed.problems;
  problems.insert(problems.end(), compiled.problems.begin(), compiled.problems.end());
  if (!problems.empty()) {
    spec::sort_by_line(problems);
    throw InvalidManifest(problems);
  }
  LoadedApp loaded{.app = std::move(parsed.app),
                   .graph = std::move(compiled.topology),
                   .kubectl_warnings = std::move(compiled.warnings),
                   .needs_image = std::move(compiled.needs_image)};
  if (!loaded.graph) use_own_topology(loaded, program);
  return loaded;
}

LoadedApp load_runnable_app(const std::string& file, const Program& program, const ParamFlags& params) {
  LoadedApp loaded = load_app(file, program, params);
  if (loaded.needs_image) throw InvalidManifest({*loaded.needs_image});
  return loaded;
}

void print(std::string_view text) { check_output(std::fwrite(text.data(), 1, text.size(), stdout) == text.size()); }

void print_line(std::string_view line) { print(spec::printable(line) + "\n"); }

void flush_output() { check_output(std::fflush(stdout) == 0); }

void warn(std::string_view text) { log::tell(log::Level::kWarn, "warning: " + spec::printable(text)); }

void validate(const std::string& file, const ParamFlags& params, const Program& program) {
  const LoadedApp loaded = load_app(file, program, params);
  for (const spec::Problem& problem : loaded.kubectl_warnings) warn(spec::to_string(problem));
  if (loaded.needs_image) warn(spec::to_string(*loaded.needs_image) + " to check it fully");
  if (loaded.app.kafka.bootstrap_servers.empty()) {
    warn(spec::to_string(spec::Problem{.file = loaded.app.file,
                                       .line = loaded.app.source.line,
                                       .field = "spec.kafka.bootstrapServers",
                                       .message = "is not set",
                                       .remedy = "set it before applying the app to a cluster"}));
  }
  print(spec::printable(loaded.app.file) + ": valid\n");
}

void describe(const std::string& file, bool as_mermaid, const Program& program) {
  const LoadedApp loaded = load_app(file, program);
  if (!loaded.graph) throw InvalidManifest({*loaded.needs_image});
  if (loaded.needs_image) warn(spec::to_string(*loaded.needs_image) + " to see its stores");
  print(as_mermaid ? topology::describe_mermaid(*loaded.graph) : topology::describe_text(*loaded.graph));
}

void eval(const std::string& expression, const std::optional<std::string>& value_json, const ParamFlags& params) {
  spec::StreamApp app;
  give_params(app, params, /*declares=*/true);
  try {
    if (value_json) expr::Value::json(*value_json).validate();
  } catch (const expr::ValueError& error) {
    throw UsageError(spec::printable(std::string("--value: ") + error.what()) +
                     "; a JSON string needs double quotes of its own");
  }
  try {
    print(expr::evaluate_to_json(expression, value_json ? &*value_json : nullptr,
                                 topology::app_options(app).params.get()) +
          "\n");
  } catch (const expr::CompileError& error) {
    throw UsageError(spec::printable(error.what()));
  }
}

}  // namespace millrace::cli

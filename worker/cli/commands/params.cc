#include "worker/cli/commands/params.h"

#include <fmt/format.h>

#include <filesystem>
#include <optional>
#include <stdexcept>

#include "common/api/reader.h"
#include "common/base/host.h"
#include "common/base/secrets.h"
#include "common/base/text.h"
#include "worker/plan/call.h"
#include "worker/plan/names.h"

namespace millrace::cli {
namespace {

namespace fs = std::filesystem;

std::string variable_for(const std::string& name) { return "MILLRACE_PARAM_" + name; }

// Empty if there is no such file. Text loses the line break that editors and `echo` end a file with.
std::optional<std::string> read_key(const fs::path& file) {
  if (std::error_code unseen; !fs::is_regular_file(file, unseen)) return std::nullopt;
  try {
    std::string value = identity::read_secret_file(file);
    if (value.size() > identity::kMaxSecretValueBytes) throw std::invalid_argument(file.string() + " is over 1 MiB");
    if (spec::valid_utf8_length(value) == value.size()) value.resize(value.find_last_not_of("\r\n") + 1);
    return value;
  } catch (const std::invalid_argument& error) {
    throw UsageError(spec::printable(error.what()));
  }
}

// It takes the type that the manifest has, so that --param zip=01234 stays a string.
std::string json_for(const std::string& name, const std::string& text, const std::string& declared) {
  spec::Problems problems;
  const spec::Node json = spec::parse_json(text, problems);
  if (declared.starts_with('"') || (declared.empty() && !problems.empty())) {
    return spec::to_json(spec::Node{.kind = spec::Node::Kind::kScalar, .text = text, .quoted = true});
  }
  if (problems.empty()) return spec::to_json(json);
  throw UsageError(spec::printable(fmt::format("--param {}: {} is not JSON; write a value like the manifest's, {}",
                                               name, spec::excerpt(text), spec::excerpt(declared))));
}

void assign(spec::StreamApp& app, const std::string& assignment, bool declares) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string::npos) throw UsageError("--param has no =; write --param NAME=VALUE");
  const std::string name = assignment.substr(0, equals);
  if (!declares && !app.params.contains(name)) {
    spec::Words known;
    for (const auto& [each, param] : app.params) known.push_back(each);
    throw UsageError(spec::printable(fmt::format("--param: spec.params has no {}; {}", spec::excerpt(name),
                                                 known.empty() ? "add it there" : spec::offer(name, known, "params"))));
  }
  spec::Param& param = app.params[name];
  if (param.is_secret()) {
    param.secret_value = assignment.substr(equals + 1);
  } else {
    param.json = json_for(name, assignment.substr(equals + 1), param.json);
  }
}

}  // namespace

void give_params(spec::StreamApp& app, const ParamFlags& flags, bool declares) {
  for (const std::string& assignment : flags.values) assign(app, assignment, declares);
  for (auto& [name, param] : app.params) {
    if (!param.is_secret()) continue;
    if (const std::string set = environment_variable(variable_for(name).c_str()); !param.secret_value && !set.empty()) {
      param.secret_value = set;
    }
    if (!param.secret_value && !flags.secrets_dir.empty()) {
      param.secret_value = read_key(fs::path(flags.secrets_dir) / param.secret_name / param.key);
    }
    if (param.secret_value) hide_secret(*param.secret_value);
  }
}

// An empty one is far more often a mistake than meant, and as a hash's key it would protect nothing.
void require_secret_params(const spec::StreamApp& app) {
  for (const auto& [name, param] : app.params) {
    if (!param.is_secret() || !param.secret_value.value_or("").empty()) continue;
    throw UsageError(
        fmt::format("spec.params.{0}: the key {1} of the Secret {2} is missing or empty; create it, or outside "
                    "Kubernetes set {3}, or "
                    "give --secrets-dir DIR with the file DIR/{2}/{1}",
                    name, param.key, param.secret_name, variable_for(name)));
  }
}

std::map<std::string, identity::SecretData> call_secrets(const topology::Layout& layout, const ParamFlags& flags) {
  std::map<std::string, identity::SecretData> secrets;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const auto& call : part.calls) {
      if (call->secret_name.empty()) continue;
      if (flags.secrets_dir.empty()) {
        throw UsageError(fmt::format("{0} names the Secret {1}; give --secrets-dir DIR, with its files in DIR/{1}",
                                     place_of(call->at), call->secret_name));
      }
      const fs::path folder = fs::path(flags.secrets_dir) / call->secret_name;
      try {
        identity::SecretData& secret = secrets[call->secret_name] = identity::read_secret_files(folder);
        if (const std::optional<std::string> token = read_key(folder / "token")) secret["token"] = *token;
      } catch (const std::invalid_argument& error) {
        throw UsageError(spec::printable(error.what()));
      }
    }
  }
  return secrets;
}

}  // namespace millrace::cli

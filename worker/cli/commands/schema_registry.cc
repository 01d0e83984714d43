#include "worker/cli/commands/schema_registry.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "common/base/host.h"
#include "common/base/text.h"
#include "common/identity/secret.h"
#include "common/identity/token.h"
#include "worker/frontend/manifest/compile.h"
#include "worker/serde/registry/bearer.h"
#include "worker/serde/registry/registry.h"

namespace millrace::cli {
namespace {

using identity::text_in;

identity::TokenSource tokens_for(const spec::OAuth& oauth, const identity::SecretData& secret,
                                 const std::string& token_file) {
  if (oauth.token_url.empty()) {
    if (!token_file.empty()) return identity::token_file(token_file);
    throw std::invalid_argument(
        "without oauth.tokenUrl the token comes from a file; give --schema-registry-token-file");
  }
  identity::OAuthClient client{.token_url = oauth.token_url,
                               .id = text_in(secret, "clientId"),
                               .secret = text_in(secret, "clientSecret"),
                               .scope = oauth.scope,
                               .audience = oauth.audience,
                               .authorities_pem = identity::authorities_in(secret)};
  if (client.id.empty() || client.secret.empty()) {
    throw std::invalid_argument("oauth needs clientId and clientSecret, in the Secret or in --schema-registry-dir");
  }
  return identity::client_credentials(std::move(client));
}

serde::RegistryAccess access_to(const spec::SchemaRegistry& registry, const RegistryFlags& flags) {
  identity::SecretData secret;
  if (!flags.dir.empty()) secret = identity::read_secret_folder(flags.dir);
  serde::RegistryAccess access{.url = registry.url,
                               .tls = {identity::authorities_in(secret), secret["tls.crt"], secret["tls.key"]}};
  if (registry.oauth) {
    serde::use_tokens(access, tokens_for(*registry.oauth, secret, flags.token_file), registry.oauth->extensions);
    return access;
  }
  access.username = text_in(secret, "username");
  access.password = text_in(secret, "password");
  if (access.username.empty() && access.password.empty()) {
    access.username = environment_variable("MILLRACE_SCHEMA_REGISTRY_USERNAME");
    access.password = environment_variable("MILLRACE_SCHEMA_REGISTRY_PASSWORD");
  }
  if (access.username.empty() != access.password.empty()) {
    throw std::invalid_argument("one of the user name and the password is missing; give both");
  }
  if (!registry.secret_name.empty() && flags.dir.empty() && access.username.empty()) {
    throw std::invalid_argument("the manifest names the Secret " + registry.secret_name +
                                "; give a folder with its files as --schema-registry-dir, or set "
                                "MILLRACE_SCHEMA_REGISTRY_USERNAME and MILLRACE_SCHEMA_REGISTRY_PASSWORD");
  }
  return access;
}

std::shared_ptr<serde::Registry> open_registry(const spec::SchemaRegistry& registry, const RegistryFlags& flags) {
  const auto refusal = [](const std::exception& error) {
    return UsageError("spec.schemaRegistry: " + spec::printable(error.what()));
  };
  try {
    return std::make_shared<serde::Registry>(access_to(registry, flags));
  } catch (const std::invalid_argument& error) {
    throw refusal(error);
  } catch (const http::ClientError& error) {
    throw refusal(error);
  }
}

}  // namespace

std::shared_ptr<serde::Registry> registry_of(const spec::StreamApp& app, const RegistryFlags& flags) {
  return app.schema_registry ? open_registry(*app.schema_registry, flags) : nullptr;
}

std::shared_ptr<const topology::Graph> with_schema_registry(const LoadedApp& loaded,
                                                            const std::shared_ptr<serde::Registry>& registry,
                                                            const Program& program) {
  const spec::StreamApp& app = loaded.app;
  if (app.topology) return topology::compile_manifest(app, program.processors, registry, /*on_broker=*/true).topology;
  try {
    return program.build(topology::app_options(app), registry, /*on_broker=*/true);
  } catch (const topology::BuildError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace millrace::cli

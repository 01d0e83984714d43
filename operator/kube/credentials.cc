#include "operator/kube/credentials.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "common/api/node.h"
#include "operator/model/encoding.h"

namespace millrace::op {
namespace {

using spec::Node;

constexpr std::size_t kMaxFileBytes = std::size_t{1} << 20U;

std::string read_file(const std::string& file) {
  std::ifstream in(file, std::ios::binary);
  std::string text;
  for (char byte = 0; text.size() <= kMaxFileBytes && in.get(byte);) text += byte;
  if (text.size() > kMaxFileBytes) throw CredentialsError(file + " is larger than 1 MiB");
  if (!in.eof()) throw CredentialsError("cannot read " + file);
  return text;
}

std::string read_line(const std::string& file) {
  const std::string text = read_file(file);
  return text.substr(0, text.find_first_of("\r\n"));
}

std::string text_of(const Node& map, std::string_view key) {
  const Node* value = map.find(key);
  return value != nullptr && value->kind == Node::Kind::kScalar ? value->text : "";
}

class Kubeconfig {
 public:
  explicit Kubeconfig(std::string file) : file_(std::move(file)) {
    spec::Problems problems;
    std::vector<Node> documents = spec::parse_yaml(read_file(file_), problems);
    // The parser's message may quote the text, which holds keys.
    if (documents.size() != 1) fail("it is not one YAML document");
    root_ = std::move(documents.front());
  }

  [[nodiscard]] Credentials credentials() const {
    const Node& context = entry("context", text_of(root_, "current-context"));
    const Node& cluster = entry("cluster", text_of(context, "cluster"));
    const Node& user = entry("user", text_of(context, "user"));
    refuse_unsupported(cluster, user);

    Credentials found{.server = text_of(cluster, "server"),
                      .tls = {.authorities_pem = content(cluster, "certificate-authority"),
                              .certificate_pem = content(user, "client-certificate"),
                              .key_pem = content(user, "client-key")},
                      .token = text_of(user, "token"),
                      .token_file = path(user, "tokenFile")};
    if (!found.server.starts_with("https://")) fail("the server's address must start with https://");
    while (found.server.ends_with('/')) found.server.pop_back();
    if (const std::string name = text_of(context, "namespace"); !name.empty()) found.namespace_name = name;
    return found;
  }

 private:
  [[noreturn]] void fail(const std::string& message) const { throw CredentialsError(file_ + ": " + message); }

  void refuse_unsupported(const Node& cluster, const Node& user) const {
    if (text_of(cluster, "insecure-skip-tls-verify") == "true") {
      fail("insecure-skip-tls-verify is not supported; give certificate-authority");
    }
    for (const char* key : {"proxy-url", "tls-server-name"}) {
      if (!text_of(cluster, key).empty()) fail(fmt::format("{} is not supported; name the server itself", key));
    }
    for (const char* key : {"exec", "auth-provider", "username", "as"}) {
      if (const Node* value = user.find(key); value != nullptr && value->kind != Node::Kind::kNull) {
        fail(fmt::format("the user's '{}' is not supported; give a token, a tokenFile or a client certificate", key));
      }
    }
  }

  // Entries look like `clusters: [{name: NAME, cluster: {...}}]`.
  [[nodiscard]] const Node& entry(const std::string& kind, const std::string& name) const {
    if (const Node* list = root_.find(kind + "s")) {
      for (const Node& item : list->children) {
        if (const Node* body = item.find(kind); body != nullptr && text_of(item, "name") == name) return *body;
      }
    }
    fail(fmt::format("there is no {} named '{}'; choose a context with kubectl config use-context", kind, name));
  }

  [[nodiscard]] std::string path(const Node& map, const std::string& key) const {
    const std::string written = text_of(map, key);
    return written.empty() ? "" : (std::filesystem::path(file_).parent_path() / written).string();
  }

  // From KEY-data, or else from the file that KEY names.
  [[nodiscard]] std::string content(const Node& map, const std::string& key) const {
    if (const std::string data = text_of(map, key + "-data"); !data.empty()) {
      const std::optional<std::string> decoded = from_base64(data);
      if (!decoded) fail(key + "-data is not base64");
      return *decoded;
    }
    const std::string named = path(map, key);
    return named.empty() ? "" : read_file(named);
  }

  std::string file_;
  Node root_;
};

}  // namespace

std::string Credentials::current_token() const { return token_file.empty() ? token : read_line(token_file); }

Credentials in_cluster_credentials(const std::string& host, const std::string& port, const std::string& folder) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return {.server = fmt::format("https://{}:{}", is_ipv6 ? "[" + host + "]" : host, port),
          .tls = {.authorities_pem = read_file(folder + "/ca.crt")},
          .token_file = folder + "/token",
          .namespace_name = read_line(folder + "/namespace")};
}

Credentials kubeconfig_credentials(const std::string& file) { return Kubeconfig(file).credentials(); }

}  // namespace millrace::op

#include "common/api/stream_app.h"

#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <system_error>
#include <vector>

#include "common/api/reader.h"
#include "common/api/spec_reader.h"
#include "common/api/values.h"

namespace millrace::spec {
namespace {

void check_duplicates(Reader& reader, const Node& node) {
  std::map<std::string_view, int> first_lines;
  for (const Node& child : node.children) {
    check_duplicates(reader, child);
    if (node.kind != Node::Kind::kMap) continue;
    const auto [first, is_new] = first_lines.emplace(child.name, child.line);
    if (is_new) continue;
    reader.report(child,
                  "is given twice" + (first->second > 0 ? ", first on line " + std::to_string(first->second) : ""),
                  "remove one, or start a new list item with \"- \"");
  }
}

// A misspelt `namespace` would change the application id, so what a person wrote is checked.
void check_envelope(Reader& reader, const Node& root) {
  check_duplicates(reader, root);
  reader.object(&root, {"apiVersion", "kind", "metadata", "spec", "status"});
  reader.choice<int>(reader.required(root, "apiVersion", kApiVersion), {kApiVersion});
  reader.choice<int>(reader.required(root, "kind", kKind), {kKind});
  reader.object(root.find("metadata"),
                {"name", "namespace", "labels", "annotations", "finalizers", "ownerReferences", "generateName", "uid",
                 "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
                 "deletionGracePeriodSeconds", "managedFields", "selfLink"});
}

void read_app(Reader& reader, const Node& root, const ParseOptions& options, StreamApp& app) {
  if (const Node* metadata = reader.required(root, "metadata", "{name: my-app}")) {
    reader.entries(metadata);
    app.name = read_object_name(reader, reader.required(*metadata, "name", "my-app")).value_or("");
    app.namespace_name = read_object_name(reader, metadata->find("namespace")).value_or(app.namespace_name);
  }
  if (const Node* spec = reader.required(root, "spec", "{topology: [...]}")) {
    app.source = *spec;
    read_spec(reader, spec, options, app);
  }
}

bool has_kind(const Node& document, std::string_view kind) {
  return document.find("kind") != nullptr && document.find("kind")->text == kind;
}

// The document to read as a StreamApp. A lone one is taken whatever its kind, so that its errors are precise.
const Node* choose_document(Reader& reader, const std::vector<Node>& documents) {
  std::vector<const Node*> objects;
  for (const Node& document : documents) {
    const bool is_list = has_kind(document, "List") || has_kind(document, "StreamAppList");
    for (const Node& item : is_list ? reader.list(document.find("items")) : std::span(&document, 1))
      objects.push_back(&item);
  }
  const auto is_foreign = [](const Node* object) {
    const Node* version = object->find("apiVersion");
    return !has_kind(*object, kKind) && (version == nullptr || !version->text.starts_with("millrace.dev/"));
  };
  const bool lone = objects.size() == 1 && (objects.front()->find("kind") == nullptr || !is_foreign(objects.front()));
  if (lone && objects.front()->kind == Node::Kind::kMap) return objects.front();
  std::erase_if(objects, [](const Node* object) { return !has_kind(*object, kKind); });
  if (objects.size() == 1) return objects.front();
  if (objects.empty()) {
    reader.report({.line = 1}, "holds no StreamApp",
                  "start it with `apiVersion: millrace.dev/v1alpha1` and `kind: StreamApp`");
  } else {
    reader.report(*objects[1], "this is a second StreamApp", "give each app a file of its own");
  }
  return nullptr;
}

// Reads one byte beyond the limit, so that the parser can tell.
std::optional<std::string> read_start(std::FILE* file) {
  std::string text(kMaxManifestBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file));
  return std::ferror(file) == 0 ? std::optional(std::move(text)) : std::nullopt;
}

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

}  // namespace

Parsed parse_manifest(std::string_view text, const std::string& file, const ParseOptions& options) {
  Parsed parsed{.app = {.file = file}};
  const std::vector<Node> documents = parse_yaml(text, parsed.problems);
  for (Problem& problem : parsed.problems) problem.file = file;
  if (!parsed.problems.empty()) return parsed;
  Reader reader(file, parsed.problems);
  if (const Node* root = choose_document(reader, documents)) {
    check_envelope(reader, *root);
    read_app(reader, *root, options, parsed.app);
  }
  sort_by_line(parsed.problems);
  return parsed;
}

Parsed load_manifest(const std::string& file, const ParseOptions& options) {
  const bool is_stdin = file == "-";
  const std::unique_ptr<std::FILE, CloseFile> opened(is_stdin ? nullptr : std::fopen(file.c_str(), "rb"));
  std::FILE* source = is_stdin ? stdin : opened.get();
  const std::optional<std::string> text = source == nullptr ? std::nullopt : read_start(source);
  if (text) return parse_manifest(*text, is_stdin ? "<stdin>" : file, options);
  return {.problems = {{.file = file,
                        .message = "cannot be read: " + std::generic_category().message(errno),
                        .remedy = "give the path of a StreamApp manifest"}}};
}

Parsed parse_api_object(std::string_view json) {
  Parsed parsed;
  const Node root = parse_json(json, parsed.problems);
  if (!parsed.problems.empty()) return parsed;
  Reader reader("", parsed.problems);
  reader.entries(&root);
  read_app(reader, root, {}, parsed.app);
  return parsed;
}

}  // namespace millrace::spec

#include <nlohmann/json.hpp>

#include "common/api/node.h"
#include "common/api/tree_builder.h"

namespace millrace::spec {
namespace {

using Json = nlohmann::json;

// Events keep the order of fields, duplicates and the text of numbers.
class Handler final : public Json::json_sax_t {
 public:
  explicit Handler(TreeBuilder& builder) : builder_(builder) {}

  bool null() override { return add({.text = "null"}); }
  bool boolean(bool value) override { return plain(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return plain(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) override { return plain(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return plain(text); }
  bool string(std::string& text) override { return add({.kind = Node::Kind::kScalar, .text = text, .quoted = true}); }
  bool key(std::string& text) override { return string(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Node::Kind::kMap); }
  bool start_array(std::size_t /*size*/) override { return open(Node::Kind::kList); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    throw SyntaxError({.message = "not valid JSON at byte " + std::to_string(position), .remedy = "correct it there"});
  }

 private:
  bool plain(std::string text) { return add({.kind = Node::Kind::kScalar, .text = std::move(text)}); }

  bool add(Node node) {
    builder_.add(std::move(node));
    return true;
  }

  bool open(Node::Kind kind) {
    builder_.open({.kind = kind});
    return true;
  }

  bool close() {
    builder_.close();
    return true;
  }

  TreeBuilder& builder_;
};

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool is_json_literal(const Node& scalar) {
  if (scalar.quoted) return false;
  if (scalar.text == "true" || scalar.text == "false") return true;
  return scalar.text.find_first_of("-0123456789") == 0 && Json::accept(scalar.text);
}

}  // namespace

Node parse_json(std::string_view text, Problems& problems) {
  try {
    check_manifest_size(text.size(), 0);
    TreeBuilder builder;
    Handler handler(builder);
    Json::sax_parse(text, &handler);
    std::vector<Node> documents = builder.finish();
    if (!documents.empty()) return std::move(documents.front());
  } catch (const SyntaxError& error) {
    problems.push_back(error.problem());
  }
  return {};
}

std::string to_json(const Node& node) {
  if (node.kind == Node::Kind::kNull) return "null";
  if (node.kind == Node::Kind::kScalar) return is_json_literal(node) ? node.text : json_string(node.text);
  const bool is_map = node.kind == Node::Kind::kMap;
  std::string text = is_map ? "{" : "[";
  for (const Node& child : node.children) {
    if (text.size() > 1) text += ',';
    if (is_map) text += json_string(child.name) + ':';
    text += to_json(child);
  }
  return text + (is_map ? '}' : ']');
}

}  // namespace millrace::spec

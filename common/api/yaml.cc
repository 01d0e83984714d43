#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "common/api/node.h"
#include "common/api/tree_builder.h"
#include "common/base/text.h"

namespace millrace::spec {
namespace {

constexpr std::string_view kStringTag = "tag:yaml.org,2002:str";
// Each anchor keeps a copy of its content, so anchors within anchors multiply the memory that a manifest takes.
constexpr std::size_t kMaxAnchoredNodes = 2 * kMaxManifestNodes;

std::size_t count_nodes(const Node& node) {
  std::size_t count = 1;
  for (const Node& child : node.children) count += count_nodes(child);
  return count;
}

int line_of(std::string_view text, std::size_t offset) {
  return 1 + static_cast<int>(std::count(text.begin(), text.begin() + offset, '\n'));
}

// Events, not yaml-cpp's own tree, because that hides duplicate keys and lets aliases grow without bound.
class Handler final : public YAML::EventHandler {
 public:
  Handler(std::string_view text, TreeBuilder& builder) : text_(text), builder_(builder) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma the parser would report empty documents for ever.
    if (mark.pos == document_start_) throw YAML::ParserException(mark, "unexpected text");
    document_start_ = mark.pos;
    anchored_.clear();
  }

  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.text = written_at(mark).starts_with("null") ? "null" : "", .line = mark.line + 1}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) {
      throw SyntaxError(
          {.line = mark.line + 1, .message = "an alias stands inside its own anchor", .remedy = "remove it"});
    }
    Node copy = found->second;
    copy.line = mark.line + 1;
    builder_.add(std::move(copy));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    add({.kind = Node::Kind::kScalar,
         .text = value,
         .quoted = tag != "?",
         .tag = written_tag(mark, tag),
         .line = mark.line + 1},
        anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open({.kind = Node::Kind::kList, .tag = written_tag(mark, tag), .line = mark.line + 1}, anchor);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open({.kind = Node::Kind::kMap, .tag = written_tag(mark, tag), .line = mark.line + 1}, anchor);
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  // The source from a node's start, less its anchor.
  [[nodiscard]] std::string_view written_at(const YAML::Mark& mark) const {
    std::size_t start = std::min(static_cast<std::size_t>(mark.pos), text_.size());
    if (text_.substr(start).starts_with('&')) start = text_.find_first_not_of(" \n", text_.find_first_of(" \n", start));
    return text_.substr(std::min(start, text_.size()));
  }

  // The parser gives the tag "!" both to a quoted scalar and to `! value.ok`, whose negation would be lost.
  [[nodiscard]] std::string written_tag(const YAML::Mark& mark, const std::string& tag) const {
    if (tag == "?" || tag == kStringTag || (tag == "!" && !written_at(mark).starts_with('!'))) return "";
    return tag;
  }

  void remember(const Node& node, YAML::anchor_t anchor) {
    if (anchor == YAML::NullAnchor) return;
    anchored_nodes_ += count_nodes(node);
    if (anchored_nodes_ > kMaxAnchoredNodes) {
      throw SyntaxError({.line = node.line,
                         .message = "the manifest's anchors hold more than " + std::to_string(kMaxAnchoredNodes) +
                                    " values, counting each anchor in full",
                         .remedy = "remove the anchors that no alias uses"});
    }
    anchored_[anchor] = node;
  }

  void add(Node node, YAML::anchor_t anchor) {
    remember(node, anchor);
    builder_.add(std::move(node));
  }

  void open(Node node, YAML::anchor_t anchor) {
    builder_.open(std::move(node));
    open_anchors_.push_back(anchor);
  }

  void close() {
    remember(builder_.close(), open_anchors_.back());
    open_anchors_.pop_back();
  }

  std::string_view text_;
  TreeBuilder& builder_;
  int document_start_ = -1;
  std::vector<YAML::anchor_t> open_anchors_;
  std::map<YAML::anchor_t, Node> anchored_;
  std::size_t anchored_nodes_ = 0;
};

// The parser reads all that stands within brackets before it reports any of it, at some 300 bytes for each bracket or
// comma. So the limits on what it reports come too late.
void check_punctuation(std::string_view text) {
  constexpr std::ptrdiff_t kMaxMarks = 200'000;
  const auto is_mark = [](char c) { return c == '[' || c == '{' || c == ',' || c == ':'; };
  if (std::count_if(text.begin(), text.end(), is_mark) <= kMaxMarks) return;
  throw SyntaxError(
      {.message = "the manifest has more than " + std::to_string(kMaxMarks) + " opening brackets, commas and colons",
       .remedy = "split the app, or move its data into a table"});
}

// UTF-8 whose lines end in a bare newline.
std::string normalized(std::string_view raw) {
  check_manifest_size(raw.size(), 0);
  const std::string decoded = decode_byte_order_mark(raw);
  std::string text;
  for (std::size_t i = 0; i < decoded.size(); ++i) {
    if (decoded[i] != '\r') {
      text += decoded[i];
    } else if (decoded[i + 1] != '\n') {
      text += '\n';
    }
  }
  const auto control =
      std::find_if(text.begin(), text.end(), [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; });
  const std::size_t valid = std::min(valid_utf8_length(text), static_cast<std::size_t>(control - text.begin()));
  if (valid < text.size()) {
    throw SyntaxError({.line = line_of(text, valid),
                       .message = "the byte " + printable(text.substr(valid, 1)) + " is not UTF-8 text",
                       .remedy = "remove it, or save the file as UTF-8"});
  }
  return text;
}

std::string_view line_at(std::string_view text, const YAML::Mark& mark) {
  const std::size_t offset = std::min(static_cast<std::size_t>(mark.pos), text.size());
  const std::size_t start = offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
  return text.substr(start, text.find('\n', start) - start);
}

// A guess at where the quote starts that is still open at the end of `text`.
std::size_t open_quote(std::string_view text) {
  const bool is_double = std::count(text.begin(), text.end(), '"') % 2 == 1;
  return std::min(text.find_last_of(is_double ? "\"" : "'\""), text.size());
}

std::string remedy_for_line(std::string_view line) {
  if (line.starts_with("```")) return "remove the lines of backticks, which are Markdown";
  if (line.find('\t') < line.find_first_not_of(" \t")) return "indent with spaces, not tabs";
  return "check the indentation and brackets; if an expression holds \": \" or starts with a quote or with one of "
         "! & * { [, quote it as a whole";
}

Problem syntax_problem(std::string_view text, const YAML::Exception& error) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    return {.line = line_of(text, open_quote(text)),
            .message = "not valid YAML: a quote on or before this line is never closed",
            .remedy = "close it"};
  }
  // Text pasted from a web page. The parser stumbles only on a later line.
  for (const std::string_view gap : {":\xC2\xA0", "-\xC2\xA0", "\n\xC2\xA0", " \xC2\xA0"}) {
    const std::size_t found = text.find(gap);
    if (found == std::string_view::npos || line_of(text, found + 1) > error.mark.line + 1) continue;
    return {.line = line_of(text, found + 1),
            .message = "not valid YAML: this line has a no-break space",
            .remedy = "replace it by a plain one"};
  }
  const std::string_view line = line_at(text, error.mark);
  const std::string_view content = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
  return {.line = error.mark.line + 1,
          .message = "not valid YAML: " + error.msg + (content.empty() ? "" : " in " + excerpt(content)),
          .remedy = remedy_for_line(line)};
}

}  // namespace

std::vector<Node> parse_yaml(std::string_view text, Problems& problems) {
  std::string source;
  try {
    source = normalized(text);
    check_punctuation(source);
    // The parser notices a quote that is never closed only if the text ends in the middle of a line.
    std::istringstream stream(source + (source.ends_with('\n') ? "#" : ""));
    YAML::Parser parser(stream);
    TreeBuilder builder;
    Handler handler(source, builder);
    while (parser.HandleNextDocument(handler)) {
    }
    return builder.finish();
  } catch (const SyntaxError& error) {
    problems.push_back(error.problem());
  } catch (const YAML::Exception& error) {
    // Some JSON is not YAML to this parser, such as escaped surrogate pairs.
    Problems json_problems;
    Node json = parse_json(source, json_problems);
    if (json_problems.empty()) return {std::move(json)};
    problems.push_back(syntax_problem(source, error));
  }
  return {};
}

}  // namespace millrace::spec

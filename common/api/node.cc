#include "common/api/node.h"

#include <algorithm>
#include <set>

#include "common/api/tree_builder.h"

namespace millrace::spec {
namespace {

constexpr std::string_view kMergeKey = "<<";
constexpr std::size_t kMaxPathBytes = 400;  // Every node holds its own path.

// Replaces YAML's `<<: *anchor` by the entries that the map does not already have.
void expand_merge_keys(Node& map) {
  if (map.find(kMergeKey) == nullptr) return;
  std::vector<Node> entries;
  std::vector<Node> sources;
  std::set<std::string> names;
  for (Node& entry : map.children) {
    if (entry.name != kMergeKey) {
      names.insert(entry.name);
      entries.push_back(std::move(entry));
    } else if (entry.kind == Node::Kind::kList) {
      std::move(entry.children.begin(), entry.children.end(), std::back_inserter(sources));
    } else {
      sources.push_back(std::move(entry));
    }
  }
  for (Node& source : sources) {
    if (source.kind != Node::Kind::kMap) {
      throw SyntaxError({.line = source.line, .message = "<< merges only maps", .remedy = "give it an alias of a map"});
    }
    for (Node& entry : source.children) {
      if (names.insert(entry.name).second) entries.push_back(std::move(entry));
    }
  }
  map.children = std::move(entries);
}

void assign_paths(Node& parent) {
  for (std::size_t i = 0; i < parent.children.size(); ++i) {
    Node& child = parent.children[i];
    if (parent.kind == Node::Kind::kList) {
      child.path = parent.path + "[" + std::to_string(i) + "]";
    } else {
      child.path = parent.path + (parent.path.empty() ? "" : ".") + child.name.substr(0, kMaxPathBytes);
    }
    if (child.path.size() > kMaxPathBytes) child.path = child.path.substr(0, kMaxPathBytes) + "...";
    assign_paths(child);
  }
}

}  // namespace

const Node* Node::find(std::string_view key) const {
  if (kind != Kind::kMap) return nullptr;
  const auto found = std::find_if(children.begin(), children.end(), [&](const Node& n) { return n.name == key; });
  return found == children.end() ? nullptr : &*found;
}

void check_manifest_size(std::size_t bytes, int line) {
  if (bytes <= kMaxManifestBytes) return;
  throw SyntaxError({.line = line,
                     .message = "the manifest is larger than 1 MiB, counting each alias in full",
                     .remedy = "split the app, or move its data into a table"});
}

void TreeBuilder::add(Node node) {
  charge(node, open_.size(), node.line);
  attach(std::move(node));
}

void TreeBuilder::open(Node node) {
  charge(node, open_.size(), node.line);
  open_.push_back({.node = std::move(node)});
}

const Node& TreeBuilder::close() {
  Node node = std::move(open_.back().node);
  open_.pop_back();
  expand_merge_keys(node);
  return attach(std::move(node));
}

std::vector<Node> TreeBuilder::finish() {
  std::erase_if(documents_, [](const Node& document) { return document.kind == Node::Kind::kNull; });
  for (Node& document : documents_) assign_paths(document);
  return std::move(documents_);
}

void TreeBuilder::charge(const Node& node, std::size_t depth, int line) {
  if (depth >= kMaxManifestDepth) {
    throw SyntaxError({.line = line,
                       .message = "the manifest is nested more than " + std::to_string(kMaxManifestDepth) + " deep",
                       .remedy = "continue deep branches as flows of their own, with `from`"});
  }
  if (++nodes_ > kMaxManifestNodes) {
    throw SyntaxError({.line = line,
                       .message = "the manifest has more than " + std::to_string(kMaxManifestNodes) +
                                  " keys and values, counting each alias in full",
                       .remedy = "split the app, or use fewer aliases"});
  }
  bytes_ += node.name.size() + node.text.size() + node.tag.size();
  check_manifest_size(bytes_, line);
  for (const Node& child : node.children) charge(child, depth + 1, line);
}

const Node& TreeBuilder::attach(Node node) {
  node.name.clear();
  if (open_.empty()) return documents_.emplace_back(std::move(node));
  Open& parent = open_.back();
  if (parent.node.kind == Node::Kind::kList) return parent.node.children.emplace_back(std::move(node));
  if (parent.key) {
    node.name = std::move(parent.key->text);
    node.name_quoted = parent.key->quoted;
    node.line = parent.key->line;
    parent.key.reset();
    return parent.node.children.emplace_back(std::move(node));
  }
  if (node.kind == Node::Kind::kList || node.kind == Node::Kind::kMap) {
    throw SyntaxError(
        {.line = node.line,
         .message = "a list or a map stands where the name of a field belongs",
         .remedy = "if it is part of an expression, quote it; if it is a {{ template }}, render it first"});
  }
  return parent.key.emplace(std::move(node));
}

}  // namespace millrace::spec

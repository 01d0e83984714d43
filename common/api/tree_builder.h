#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "common/api/node.h"

// What the YAML and JSON parsers share.
namespace millrace::spec {

class SyntaxError : public std::runtime_error {
 public:
  explicit SyntaxError(Problem problem) : std::runtime_error(problem.message), problem_(std::move(problem)) {}
  [[nodiscard]] const Problem& problem() const { return problem_; }

 private:
  Problem problem_;
};

// Throws SyntaxError for a text that is too long.
void check_manifest_size(std::size_t bytes, int line);

// Assembles documents from a parser's events. In a map, keys and values alternate. Throws SyntaxError once the
// documents together break a limit of node.h.
class TreeBuilder {
 public:
  // Adds a complete node, which may have children.
  void add(Node node);

  // Starts a list or a map.
  void open(Node node);

  // Ends it. The result is valid until the next call.
  const Node& close();

  // The documents, with their paths filled in.
  std::vector<Node> finish();

 private:
  struct Open {
    Node node;
    std::optional<Node> key;  // Waits for its value.
  };

  void charge(const Node& node, std::size_t depth, int line);
  const Node& attach(Node node);

  std::vector<Open> open_;
  std::vector<Node> documents_;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace millrace::spec

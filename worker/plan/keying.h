#pragma once

#include <memory>
#include <utility>

#include "worker/serde/format.h"

namespace millrace::topology {

// The format of the keys by which a flow is partitioned and stored. That of a changed key stays open until the graph
// is built, so that a later join can settle it. Copies share the decision.
class Keying {
 public:
  Keying() : Keying(nullptr) {}
  explicit Keying(serde::FormatPtr format) : cell_(std::make_shared<Cell>(Cell{std::move(format), {}})) {}

  // Null while it is open.
  [[nodiscard]] serde::FormatPtr fixed() const { return root()->format; }
  [[nodiscard]] serde::FormatPtr format() const { return fixed() ? fixed() : serde::string_format(); }

  // Makes the two one, unless they are fixed to different formats.
  [[nodiscard]] bool unify(const Keying& other) const {
    const std::shared_ptr<Cell> mine = root();
    const std::shared_ptr<Cell> theirs = other.root();
    if (mine == theirs) return true;
    if (mine->format && theirs->format) return mine->format->name() == theirs->format->name();
    (mine->format ? theirs : mine)->same_as = mine->format ? mine : theirs;
    return true;
  }

 private:
  struct Cell {
    serde::FormatPtr format;
    std::shared_ptr<Cell> same_as;
  };

  [[nodiscard]] std::shared_ptr<Cell> root() const {
    std::shared_ptr<Cell> cell = cell_;
    while (cell->same_as) cell = cell->same_as;
    return cell;
  }

  std::shared_ptr<Cell> cell_;
};

}  // namespace millrace::topology

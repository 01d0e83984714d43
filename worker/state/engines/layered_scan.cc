#include "worker/state/engines/layered_scan.h"

#include <cstddef>
#include <optional>

namespace millrace::state {
namespace {

using Kind = PackedTable::Kind;
using Row = PackedTable::Row;

thread_local std::uint64_t dead_rows = 0;

// Numbered from the newest.
class Layers {
 public:
  static constexpr std::size_t kCount = 3;

  Layers(const PackedTable* newer, const PackedTable* older, RocksDbFiles::Scanner* files, const ScanRange& range)
      : newer_table_(newer), older_table_(older), files_(files) {
    if (newer != nullptr) newer_.emplace(*newer, range);
    if (older != nullptr) older_.emplace(*older, range);
    if (files != nullptr) files->start(range);
  }

  [[nodiscard]] const Row* row(std::size_t layer) const {
    if (layer == 0) return newer_ ? newer_->row() : nullptr;
    if (layer == 1) return older_ ? older_->row() : nullptr;
    return files_ != nullptr ? files_->row() : nullptr;
  }

  void advance(std::size_t layer) {
    if (layer == 0) return newer_->advance();
    layer == 1 ? older_->advance() : files_->advance();
  }

  [[nodiscard]] bool is_hidden(std::size_t layer, std::string_view key) const {
    return (layer > 0 && newer_ && newer_table_->hides(key)) || (layer > 1 && older_ && older_table_->hides(key));
  }

 private:
  const PackedTable* newer_table_;
  const PackedTable* older_table_;
  std::optional<PackedTable::Cursor> newer_;
  std::optional<PackedTable::Cursor> older_;
  RocksDbFiles::Scanner* files_;
};

}  // namespace

void scan_layers(const PackedTable* newer, const PackedTable* older, RocksDbFiles::Scanner* files,
                 const ScanRange& range, const ByteStore::Visitor& visit) {
  const bool forward = range.direction == Direction::kForward;
  Layers layers(newer, older, files, range);
  while (true) {
    const Row* nearest = nullptr;
    std::size_t from_layer = 0;
    for (std::size_t layer = 0; layer < Layers::kCount; ++layer) {
      const Row* const row = layers.row(layer);
      if (row == nullptr || (nearest != nullptr && (forward ? nearest->key <= row->key : nearest->key >= row->key))) {
        continue;
      }
      nearest = row;
      from_layer = layer;
    }
    if (nearest == nullptr) return;
    if (nearest->kind != Kind::kValue || layers.is_hidden(from_layer, nearest->key)) {
      ++dead_rows;
    } else if (!visit(nearest->key, nearest->value)) {
      return;
    }
    for (std::size_t layer = from_layer + 1; layer < Layers::kCount && nearest->kind != Kind::kGone; ++layer) {
      if (const Row* const row = layers.row(layer); row != nullptr && row->key == nearest->key) layers.advance(layer);
    }
    layers.advance(from_layer);
  }
}

std::uint64_t dead_rows_passed() { return dead_rows; }

}  // namespace millrace::state

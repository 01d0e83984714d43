#include "worker/engine/executable.h"

#include <cstddef>
#include <utility>

#include "worker/engine/engine.h"
#include "worker/engine/global_loader.h"
#include "worker/engine/lowering.h"

namespace millrace::topology {
namespace {

// Enough to keep the cost of a commit small, and few enough to leave a thread's other tasks their turn.
constexpr std::size_t kWorkerSliceSize = 1000;

class Executable final : public Topology {
 public:
  explicit Executable(std::shared_ptr<const Graph> graph)
      : graph_(std::move(graph)), plan_(lower(graph_->for_workers())) {}

  [[nodiscard]] const std::shared_ptr<const Graph>& graph() const override { return graph_; }
  [[nodiscard]] const Layout& layout() const override { return graph_->layout(); }

  [[nodiscard]] std::unique_ptr<TaskEngine> make_engine(const TaskSetup& setup) const override {
    return std::make_unique<Engine>(plan_, plan_.logical.tasks.at(setup.subtopology), setup, kWorkerSliceSize);
  }

  [[nodiscard]] std::unique_ptr<GlobalTableLoader> make_loader(std::size_t global_table,
                                                               Probes* probes) const override {
    return make_global_loader(plan_.logical, global_table, probes);
  }

 private:
  std::shared_ptr<const Graph> graph_;
  LoweredPlan plan_;
};

}  // namespace

std::shared_ptr<const Topology> executable(std::shared_ptr<const Graph> graph) {
  return std::make_shared<const Executable>(std::move(graph));
}

}  // namespace millrace::topology

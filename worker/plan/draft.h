#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/engine/processors/aggregation.h"
#include "worker/plan/graph.h"
#include "worker/plan/keying.h"

// What stands behind the builder's handles.
namespace millrace::topology {

struct StreamInfo {
  std::size_t node = 0;
  Keying keying;
  bool rekeyed = false;           // Its records may be in the wrong partition, and `keying` is only a preference.
  std::set<std::size_t> sources;  // The source nodes whose partitions it follows.
  std::optional<processors::Windows> windows;
  bool mixed_windows = false;  // Some records have windows, but no one definition holds for all.
};

struct GroupInfo {
  Origin at;
  StreamInfo stream;
  bool of_table = false;
  std::optional<processors::Windows> new_windows;
  std::optional<Sink> late;
  Origin window_at;
  // A named grouping has one repartition topic for all its aggregations.
  std::shared_ptr<std::optional<StreamInfo>> repartitioned = std::make_shared<std::optional<StreamInfo>>();
};

enum class TableKind : std::uint8_t { kSource, kAggregate, kRowByRow, kJoin, kSuppressed };

// Later steps change whether a table has a store and sends old values, so processors are made only at the end.
struct TableInfo {
  TableKind kind = TableKind::kSource;
  Origin at;
  StreamInfo changes;
  std::vector<TableInfo*> parents;
  StoreOptions options;
  std::string store;   // Empty until it is materialised.
  std::string buffer;  // A suppression's.
  bool sends_old_values = false;
  std::function<processors::TableView()> derived_view;  // For use while it has no store.
};

// A graph in the making.
class Draft {
 public:
  using MakeStep = std::function<processors::Step()>;

  std::size_t add_node(Node node, std::function<void(Node&)> finish = {});
  std::size_t add_step(const Origin& at, std::size_t parent, MakeStep make);
  std::size_t add_sink(const Origin& at, Sink sink, const std::optional<processors::Windows>& windows);
  StreamInfo add_source(const Origin& at, Source source, bool of_table);
  std::size_t add_global(const Origin& at, Source source, const StoreOptions& options);
  void connect(std::size_t parent, std::size_t child, bool right = false);
  [[nodiscard]] Node& node(std::size_t index) { return nodes_[index].node; }
  [[nodiscard]] const GlobalSource& global(std::size_t index) const { return globals_[index]; }

  // A left or outer join gives results for null keys, so the repartitions before it must let them through.
  void keep_null_keys_for(std::size_t join) { nodes_[join].needs_null_keys = true; }

  // `owner` writes the store, and saves its times under the name of its first.
  void add_store(std::size_t owner, const std::string& name, const StoreOptions& options,
                 std::function<processors::StoreSpec()> make);
  void add_user_store(const Origin& at, const processors::StoreSpec& store);
  [[nodiscard]] processors::StoreSpec store(const std::string& name) const { return stores_.at(name).make(); }

  struct Repartition {
    std::string name;
    Keying keying;
    std::optional<int> partitions;
    Partitioner partitioner;
    bool drops_null_keys = true;
  };
  StreamInfo repartition(const Origin& at, const StreamInfo& stream, Repartition topic);
  // `stream`, partitioned by its key as `keying` writes it: through a topic called `name` if the key has changed.
  StreamInfo partitioned_by_key(const Origin& at, const StreamInfo& stream, const std::string& name,
                                const Keying& keying);
  // The same, but a stream's joins share one topic, as in Kafka Streams. It takes the first of their names by alphabet.
  StreamInfo partitioned_for_join(const Origin& at, const StreamInfo& stream, const std::string& name,
                                  const Keying& keying);
  void copartition(const std::set<std::size_t>& sources) { copartitioned_.push_back(sources); }

  // Materialises it if its options name a store.
  TableInfo& add_table(TableInfo table);
  TableInfo& add_table_source(const Origin& at, const StreamInfo& updates, StoreOptions options);
  void materialise(TableInfo& table);
  // Returns whether it does. Only with `force` is a source given a store for it.
  bool send_old_values(TableInfo& table, bool force);
  // Lets `reader` look rows up.
  void read_table(std::size_t reader, TableInfo& table);
  [[nodiscard]] processors::TableView view_of(const TableInfo& table) const;
  [[nodiscard]] processors::TableOutput output_of(const TableInfo& table) const;

  [[nodiscard]] Graph::Parts finish(AppOptions options) const;

 private:
  struct DraftNode {
    Node node;
    std::function<void(Node&)> finish;
    bool needs_null_keys = false;
  };
  struct DraftStore {
    Origin at;
    std::function<processors::StoreSpec()> make;
    bool of_user = false;
  };
  struct DraftTopic {
    std::size_t sink = 0;
    std::size_t source = 0;
    std::optional<int> partitions;
  };

  struct JoinTopic {
    std::string name;
    StreamInfo stream;
  };

  void check_topic_is_free(const Origin& at, const std::string& name) const;
  void claim_store(const std::string& name, DraftStore store);
  void finish_repartitions(Graph::Parts& parts) const;
  void look_downstream(std::vector<Node>& nodes) const;
  [[nodiscard]] std::vector<std::vector<std::string>> copartitioned_topics(const std::vector<Node>& nodes) const;

  std::deque<DraftNode> nodes_;
  std::deque<TableInfo> tables_;
  std::map<std::string, DraftStore> stores_;
  std::map<std::string, DraftTopic> repartitions_;
  std::multimap<std::size_t, JoinTopic> join_topics_;  // By the node that feeds them.
  std::vector<GlobalSource> globals_;
  std::vector<std::set<std::size_t>> copartitioned_;
};

// Throws BuildError unless both are, or can become, the same.
void require_same_keys(const Origin& at, const Keying& mine, const Keying& theirs);
void require_same_windows(const Origin& at, const std::optional<processors::Windows>& mine,
                          const std::optional<processors::Windows>& theirs);
bool same_windows(const std::optional<processors::Windows>& one, const std::optional<processors::Windows>& other);

std::set<std::size_t> sources_of(const StreamInfo& one, const StreamInfo& other);

}  // namespace millrace::topology

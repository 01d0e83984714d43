package parity;

import static parity.Catalogue.find;
import static parity.Formats.JSON;
import static parity.Formats.duration;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.function.BiFunction;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.KeyValueMapper;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.ValueJoinerWithKey;
import org.apache.kafka.streams.kstream.ValueJoinerWithStreamAndMappedKey;
import org.apache.kafka.streams.state.KeyValueStore;
import parity.Catalogue.Expression;

/** The five kinds of join. */
final class Joins {
  private final Flow left;
  private final Flow right;
  private final JsonNode step;
  private final String type;
  private final ValueJoinerWithKey<Object, Object, Object, Object> withKey;
  private final ValueJoiner<Object, Object, Object> withoutKey;

  private Joins(Flow left, Flow right, JsonNode step) {
    this.left = left;
    this.right = right;
    this.step = step;
    this.type = step.path("type").asText("inner");
    Expression value = find(step.get("value"));
    this.withKey = (key, one, other) -> value.apply(new Scope(key, null).sides(one, other));
    this.withoutKey = (one, other) -> value.apply(new Scope(null, null).sides(one, other));
  }

  static Flow join(Flow left, Flow right, JsonNode step) {
    Joins join = new Joins(left, right, step);
    if (left.isTable()) return left.then(step.has("foreignKey") ? join.byForeignKey() : join.tables());
    if (right.dsl() instanceof GlobalKTable) return left.then(join.withGlobalTable());
    return left.then(right.isTable() ? join.withTable() : join.streams());
  }

  private KStream<Object, Object> streams() {
    JsonNode within = step.get("within");
    JoinWindows windows = JoinWindows
        .ofTimeDifferenceAndGrace(duration(within.isObject() ? within.get("before") : within),
            duration(step.path("grace")))
        .after(duration(within.isObject() ? within.get("after") : within));
    StreamJoined<Object, Object, Object> serdes = StreamJoined.with(left.keys(), JSON, JSON);
    if (step.has("keptLonger")) {
      String name = step.get("keptLonger").get("store").asText();
      Duration longer = duration(step.get("keptLonger").get("by"));
      serdes = serdes.withThisStoreSupplier(ClosingTimes.joinStore(name + "-this", windows, longer))
          .withOtherStoreSupplier(ClosingTimes.joinStore(name + "-other", windows, longer));
    }
    KStream<Object, Object> joined = switch (type) {
      case "inner" -> left.stream().join(right.stream(), withKey, windows, serdes);
      case "left" -> left.stream().leftJoin(right.stream(), withKey, windows, serdes);
      default -> left.stream().outerJoin(right.stream(), withKey, windows, serdes);
    };
    if (step.has("unmatchedAfterGrace")) UnmatchedAfterGrace.correct(joined);
    return joined;
  }

  private KStream<Object, Object> withTable() {
    Joined<Object, Object, Object> serdes = Joined.with(left.keys(), JSON, JSON);
    if (step.has("grace")) serdes = serdes.withGracePeriod(duration(step.get("grace")));
    return type.equals("inner") ? left.stream().join(right.table(), withKey, serdes)
        : left.stream().leftJoin(right.table(), withKey, serdes);
  }

  private KStream<Object, Object> withGlobalTable() {
    Expression by = step.has("key") ? find(step.get("key")) : scope -> scope.key;
    KeyValueMapper<Object, Object, Object> lookup = (key, value) -> Stateless.keyOf(by, new Scope(key, value));
    KStream<Object, Object> stream = Stateless.droppingFailedTombstones(left.stream(), by);
    ValueJoinerWithStreamAndMappedKey<Object, Object, Object, Object, Object> joiner =
        (key, lookedUp, one, other) -> withKey.apply(key, one, other);
    return type.equals("inner") ? stream.join(right.globalTable(), lookup, joiner)
        : stream.leftJoin(right.globalTable(), lookup, joiner);
  }

  private KTable<Object, Object> tables() {
    KTable<Object, Object> joined = step.has("diamond")
        ? Diamond.join(left.table(), right.table(), type.equals("inner"), step.get("diamond"), withoutKey, this::tables)
        : tables(left.table(), right.table(), withoutKey);
    return step.has("latestOldValues") ? TrueOldValues.asLatestSent(joined) : joined;
  }

  private KTable<Object, Object> tables(
      KTable<Object, Object> one, KTable<Object, Object> other, ValueJoiner<Object, Object, Object> joiner) {
    boolean stored = step.has("store");
    return switch (type) {
      case "inner" -> stored ? one.join(other, joiner, store()) : one.join(other, joiner);
      case "left" -> stored ? one.leftJoin(other, joiner, store()) : one.leftJoin(other, joiner);
      default -> stored ? one.outerJoin(other, joiner, store()) : one.outerJoin(other, joiner);
    };
  }

  private KTable<Object, Object> byForeignKey() {
    Expression by = find(step.get("foreignKey"));
    BiFunction<Object, Object, Object> foreignKey = (key, value) -> Stateless.keyOf(by, new Scope(key, value));
    return type.equals("inner") ? left.table().join(right.table(), foreignKey, withoutKey, store())
        : left.table().leftJoin(right.table(), foreignKey, withoutKey, store());
  }

  private Materialized<Object, Object, KeyValueStore<Bytes, byte[]>> store() {
    return left.store(step, JSON);
  }
}

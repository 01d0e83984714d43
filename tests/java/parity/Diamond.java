package parity;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.Windowed;

/**
 * Repairs a join of two tables that come from one source, by remembering everything that passes. The join itself is
 * still Kafka Streams'.
 */
final class Diamond {
  interface Join {
    KTable<Object, Object> apply(
        KTable<Object, Object> left, KTable<Object, Object> right, ValueJoiner<Object, Object, Object> joiner);
  }

  /** Stands in for a partner that has gone, since an inner join sends no tombstone without one. */
  private static final Object GONE = new Object();

  private final Map<Object, Object> results = new HashMap<>();
  private final boolean inner;
  /** Whether the next look-up is the join's own, and whether that is for a tombstone. */
  private boolean arriving;
  private boolean deleting;

  private Diamond(boolean inner) {
    this.inner = inner;
  }

  /** {@code suppressed} says of "left" and "right" whether its look-ups go through a suppression. */
  static KTable<Object, Object> join(KTable<Object, Object> left, KTable<Object, Object> right, boolean inner,
      JsonNode suppressed, ValueJoiner<Object, Object, Object> joiner, Join join) {
    Diamond diamond = new Diamond(inner);
    KTable<Object, Object> joined = join.apply(diamond.side(left, suppressed.get("left").asBoolean()),
        diamond.side(right, suppressed.get("right").asBoolean()),
        (one, other) -> other == GONE || one == GONE ? null : joiner.apply(one, other));
    joined.toStream().foreach(diamond.results::put);
    return TrueOldValues.asLastSent(joined);
  }

  private KTable<Object, Object> side(KTable<Object, Object> table, boolean suppressed) {
    Map<Object, Object> arrived = new HashMap<>();
    Map<Object, Long> arrivedWith = new HashMap<>();
    KTable<Object, Object> side = TrueOldValues.withLookUps(table, (key, found) -> {
      if (!arriving) return found;
      arriving = false;
      boolean expired = key instanceof Windowed && found == null && !deleting
          && arrivedWith.getOrDefault(key, -1L) != Oracle.inputNumber;
      Object row = suppressed && !expired ? arrived.get(key) : found;
      return row == null && inner && deleting && results.get(key) != null ? GONE : row;
    });
    side.toStream().foreach((key, value) -> {
      arrived.put(key, value);
      arrivedWith.put(key, Oracle.inputNumber);
      arriving = key != null;
      deleting = value == null;
    });
    return side;
  }
}

package parity;

import java.util.HashMap;
import java.util.Map;
import java.util.function.BinaryOperator;
import java.util.function.UnaryOperator;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.ValueTransformerWithKey;
import org.apache.kafka.streams.processor.ProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/**
 * Repairs the old values in a table's changes. Look-ups still go to the original store, with its expiry, which a plain
 * toStream().toTable() would lose.
 */
final class TrueOldValues {
  private interface Rule {
    Object oldValue(Object key, Object newValue, Object namedOldValue);
  }

  /** The change that is passing, and how many calls the transformer will get for it. */
  private static final class Passing {
    Object newValue;
    int callsLeft;
  }

  private record Transformer(Passing passing, Rule rule, BinaryOperator<Object> lookUp)
      implements ValueTransformerWithKey<Object, Object, Object> {
    @Override
    public Object transform(Object key, Object value) {
      if (passing.callsLeft == 0) return lookUp.apply(key, value);
      return --passing.callsLeft > 0 ? value : rule.oldValue(key, passing.newValue, value);
    }

    @Override
    public void init(ProcessorContext context) {}

    @Override
    public void close() {}
  }

  private TrueOldValues() {}

  /** The old value becomes the one that the table last sent. */
  static KTable<Object, Object> asLastSent(KTable<Object, Object> table) {
    Map<Object, Object> lastSent = new HashMap<>();
    return withOldValues(table, (key, newValue, named) -> lastSent.put(key, newValue));
  }

  /** The same for a table with history, whose row a change with an earlier timestamp does not replace. */
  static KTable<Object, Object> asLatestSent(KTable<Object, Object> table) {
    Map<Object, Long> times = new HashMap<>();
    Map<Object, Object> rows = new HashMap<>();
    Map<Object, Object> before = new HashMap<>();
    // Kafka Streams wants a new object for each call of the supplier, which a lambda need not be.
    table.toStream().processValues(() -> new FixedKeyProcessor<Object, Object, Object>() {
      @Override
      public void process(FixedKeyRecord<Object, Object> change) {
        if (change.timestamp() < times.merge(change.key(), change.timestamp(), Math::max)) return;
        before.put(change.key(), rows.put(change.key(), change.value()));
      }
    });
    return withOldValues(table, (key, newValue, named) -> before.get(key));
  }

  /** The old value becomes that of the first change held, not of the last. */
  static KTable<Object, Object> ofSuppression(
      KTable<Object, Object> table, UnaryOperator<KTable<Object, Object>> suppress) {
    Map<Object, Object> beforeHeld = new HashMap<>();
    KTable<Object, Object> watched = withOldValues(table, (key, newValue, named) -> {
      if (!beforeHeld.containsKey(key)) beforeHeld.put(key, named);
      return named;
    });
    return withOldValues(suppress.apply(watched), (key, newValue, named) -> beforeHeld.remove(key));
  }

  /** The same changes, but a look-up gives what {@code lookUp} makes of the key and the row. */
  static KTable<Object, Object> withLookUps(KTable<Object, Object> table, BinaryOperator<Object> lookUp) {
    return transformed(table, (key, newValue, named) -> named, lookUp);
  }

  private static KTable<Object, Object> withOldValues(KTable<Object, Object> table, Rule rule) {
    return transformed(table, rule, (key, row) -> row);
  }

  private static KTable<Object, Object> transformed(
      KTable<Object, Object> table, Rule rule, BinaryOperator<Object> lookUp) {
    Passing passing = new Passing();
    // Children run in order, so right after this one the transformer is given the new value, then the old one.
    table.toStream().foreach((key, value) -> {
      passing.newValue = value;
      passing.callsLeft = 2;
    });
    KTable<Object, Object> result = table.transformValues(() -> new Transformer(passing, rule, lookUp));
    // There is no second call where no later step asks for old values.
    result.toStream().foreach((key, value) -> passing.callsLeft = 0);
    return result;
  }
}

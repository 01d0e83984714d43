package parity;

import java.lang.reflect.Field;
import java.util.List;
import java.util.Set;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.StoreBuilder;

/**
 * Makes a left or outer join of streams hold a record that comes after its window but within the grace. The join is
 * still Kafka Streams': it is only shown an earlier stream time for that one record.
 */
final class UnmatchedAfterGrace {
  private record Side(ProcessorSupplier<Object, Object, Object, Object> real)
      implements ProcessorSupplier<Object, Object, Object, Object> {
    @Override
    public Processor<Object, Object, Object, Object> get() {
      return new Holding(real.get(), read(real, "joinAfterMs"), read(real, "joinGraceMs"));
    }

    @Override
    public Set<StoreBuilder<?>> stores() {
      return real.stores();
    }
  }

  private record Holding(Processor<Object, Object, Object, Object> real, long looksAhead, long grace)
      implements Processor<Object, Object, Object, Object> {
    @Override
    public void process(Record<Object, Object> record) {
      Object times = read(real, "sharedTimeTracker");
      long streamTime = read(times, "streamTime");
      long windowEnd = record.timestamp() + looksAhead;
      if (streamTime <= windowEnd || streamTime > windowEnd + grace) {
        real.process(record);
        return;
      }
      long nextTimeToEmit = read(times, "nextTimeToEmit");
      write(times, "streamTime", windowEnd);
      // A record that is behind releases no others, though with `looksAhead` 0 it now seems to be the newest.
      write(times, "nextTimeToEmit", Long.MAX_VALUE);
      real.process(record);
      write(times, "streamTime", streamTime);
      write(times, "nextTimeToEmit", nextTimeToEmit);
    }

    @Override
    public void init(ProcessorContext<Object, Object> context) {
      real.init(context);
    }

    @Override
    public void close() {
      real.close();
    }
  }

  private UnmatchedAfterGrace() {}

  /** {@code joined} is what the join returned, before the topology is built. */
  static void correct(KStream<Object, Object> joined) {
    Object join = read(joined, "graphNode");
    for (String side : List.of("joinThisProcessorParameters", "joinOtherProcessorParameters")) {
      Object parameters = read(join, side);
      write(parameters, "processorSupplier", new Side(read(parameters, "processorSupplier")));
    }
  }

  @SuppressWarnings("unchecked")
  private static <T> T read(Object owner, String name) {
    try {
      return (T) field(owner, name).get(owner);
    } catch (IllegalAccessException refused) {
      throw new IllegalStateException(refused);
    }
  }

  private static void write(Object owner, String name, Object value) {
    try {
      field(owner, name).set(owner, value);
    } catch (IllegalAccessException refused) {
      throw new IllegalStateException(refused);
    }
  }

  private static Field field(Object owner, String name) {
    for (Class<?> type = owner.getClass(); type != null; type = type.getSuperclass()) {
      for (Field field : type.getDeclaredFields()) {
        if (!field.getName().equals(name)) continue;
        field.setAccessible(true);
        return field;
      }
    }
    throw new IllegalStateException(owner.getClass().getName() + " has no field " + name);
  }
}

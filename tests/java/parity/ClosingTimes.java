package parity;

import java.time.Duration;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.suppress.FinalResultsSuppressionBuilder;
import org.apache.kafka.streams.kstream.internals.suppress.SuppressedInternal;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowBytesStoreSupplier;
import org.apache.kafka.streams.state.WindowStore;

/** Lengthens the times that Kafka Streams takes from a window, and that its DSL does not let one set. */
final class ClosingTimes {
  /** A join accepts only a store that claims to keep records for exactly its window and grace. */
  private record LongerKept(String name, long windowSize, long retentionPeriod, Duration longer)
      implements WindowBytesStoreSupplier {
    private WindowBytesStoreSupplier real() {
      return Stores.persistentWindowStore(name, longer.plusMillis(retentionPeriod), Duration.ofMillis(windowSize), true);
    }

    @Override
    public WindowStore<Bytes, byte[]> get() {
      return real().get();
    }

    @Override
    public String metricsScope() {
      return real().metricsScope();
    }

    @Override
    public long segmentIntervalMs() {
      return real().segmentIntervalMs();
    }

    @Override
    public boolean retainDuplicates() {
      return true;
    }
  }

  private ClosingTimes() {}

  static Suppressed<Windowed<?>> untilWindowCloses(Duration longer) {
    return new FinalResultsSuppressionBuilder<Windowed<?>>(null, Suppressed.BufferConfig.unbounded()) {
      @Override
      public SuppressedInternal<Windowed<?>> buildFinalResultsSuppression(Duration grace) {
        return super.buildFinalResultsSuppression(grace.plus(longer));
      }
    };
  }

  static WindowBytesStoreSupplier joinStore(String name, JoinWindows windows, Duration longer) {
    return new LongerKept(name, windows.size(), windows.size() + windows.gracePeriodMs(), longer);
  }
}

package parity;

import java.lang.reflect.Proxy;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.VersionedBytesStore;
import org.apache.kafka.streams.state.VersionedBytesStoreSupplier;

/**
 * A versioned store forgets a delete that has the timestamp of the row, so an earlier version can then become the row.
 * This puts each delete twice: the second finds no row, and is remembered.
 */
record KeptDeletes(VersionedBytesStoreSupplier real) implements VersionedBytesStoreSupplier {
  @Override
  public KeyValueStore<Bytes, byte[]> get() {
    KeyValueStore<Bytes, byte[]> store = real.get();
    Class<?>[] types = {VersionedBytesStore.class};
    return (VersionedBytesStore) Proxy.newProxyInstance(getClass().getClassLoader(), types, (proxy, method, arguments) -> {
      Object result = method.invoke(store, arguments);
      if (method.getName().equals("put") && arguments[1] == null) method.invoke(store, arguments);
      return result;
    });
  }

  @Override
  public String name() {
    return real.name();
  }

  @Override
  public long historyRetentionMs() {
    return real.historyRetentionMs();
  }

  @Override
  public String metricsScope() {
    return real.metricsScope();
  }
}

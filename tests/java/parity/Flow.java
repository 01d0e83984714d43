package parity;

import com.fasterxml.jackson.databind.JsonNode;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.VersionedBytesStoreSupplier;

/** The result of a step: one of the DSL's objects, and the serde of its keys, which are String or Windowed. */
record Flow(Object dsl, Serde<Object> keys) {
  KStream<Object, Object> stream() {
    return Formats.untyped(dsl);
  }

  KTable<Object, Object> table() {
    return Formats.untyped(dsl);
  }

  GlobalKTable<Object, Object> globalTable() {
    return Formats.untyped(dsl);
  }

  boolean isTable() {
    return dsl instanceof KTable;
  }

  Flow then(Object next) {
    return new Flow(next, keys);
  }

  /** The store of a step, which is named (and so always materialised) only where the step names it. */
  <S extends StateStore> Materialized<Object, Object, S> store(JsonNode step, Serde<Object> values) {
    JsonNode store = step.get("store");
    if (store == null) return Materialized.with(keys, values);
    String name = (store.isObject() ? store.get("name") : store).asText();
    Materialized<Object, Object, S> named =
        store.has("history") ? Formats.untyped(Materialized.as(versioned(name, store))) : Materialized.as(name);
    return named
        .withKeySerde(keys)
        .withValueSerde(store.has("value") ? Formats.named(store.get("value")) : values);
  }

  private static VersionedBytesStoreSupplier versioned(String name, JsonNode store) {
    VersionedBytesStoreSupplier real = Stores.persistentVersionedKeyValueStore(name, Formats.duration(store.get("history")));
    return store.has("keptDeletes") ? new KeptDeletes(real) : real;
  }
}

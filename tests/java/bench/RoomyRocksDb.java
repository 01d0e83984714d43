package bench;

import java.util.Map;
import org.rocksdb.Options;

/** Also spends memory on a filter for each memtable, which spares the search for a new key. */
public final class RoomyRocksDb extends BoundedRocksDb {
  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    super.setConfig(store, options, settings);
    options.setMemtablePrefixBloomSizeRatio(0.02);
    options.setMemtableWholeKeyFiltering(true);
  }
}

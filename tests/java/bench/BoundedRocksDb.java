package bench;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** One memory budget for all stores, in place of about 100 MiB for each segment of each task. */
public class BoundedRocksDb implements RocksDBConfigSetter {
  static {
    RocksDB.loadLibrary(); // A setting that names this class loads it before any store is opened.
  }

  private static final long BYTES = Long.getLong("bench.rocksDbMib") << 20;
  private static final Cache CACHE = new LRUCache(BYTES);
  private static final WriteBufferManager WRITE_BUFFERS = new WriteBufferManager(BYTES / 2, CACHE);

  @Override
  public void setConfig(String store, Options options, Map<String, Object> settings) {
    BlockBasedTableConfig tables = (BlockBasedTableConfig) options.tableFormatConfig();
    tables.setBlockCache(CACHE);
    tables.setCacheIndexAndFilterBlocks(true);
    tables.setPinL0FilterAndIndexBlocksInCache(true);
    options.setTableFormatConfig(tables);
    options.setWriteBufferManager(WRITE_BUFFERS);
  }

  @Override
  public void close(String store, Options options) {
    // The cache and the budget outlive every store.
  }
}

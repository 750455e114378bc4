import java.io.File;
import java.util.Map;
import java.util.Properties;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** The Kafka Streams peer. Arguments: HOSTS NAME MODEL rocksdb|memory */
public final class Main {
  public static void main(String[] arguments) throws Exception {
    String name = arguments[1];
    boolean inMemory = arguments[3].equals("memory");
    Job job =
        new ObjectMapper()
            .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
            .readValue(new File(arguments[2]), Job.class);
    Model model = new Model(job);
    Topology topology =
        new Topology()
            .addSource("transactions", name + ".transactions")
            .addSource("labels", name + ".labels")
            .addProcessor("score", () -> new Payments.Score(job, model), "transactions")
            .addProcessor("learn", () -> new Payments.Learn(job, model), "labels")
            .addSink("decisions", name + ".decisions", "score")
            .addStateStore(store("records", inMemory), "score", "learn")
            // The cache spares the store and its changelog all but an entity's last change.
            .addStateStore(store("entities", inMemory).withCachingEnabled(), "score", "learn");

    Properties settings = new Properties();
    settings.put("application.id", name);
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("state.dir", "state");
    settings.put("enable.metrics.push", false);
    for (String client : new String[] {"consumer", "producer", "admin"}) {
      settings.put(client + ".enable.metrics.push", false);
    }
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("rocksdb.config.setter", RoomyRocksDb.class);
    settings.put("statestore.cache.max.bytes", 512 << 20);
    settings.put("commit.interval.ms", 5000);
    settings.put("max.task.idle.ms", -1);
    settings.put("buffered.records.per.partition", 20_000);
    settings.put("consumer.max.poll.records", 10_000);
    settings.put("consumer.max.partition.fetch.bytes", 8 << 20);
    settings.put("producer.batch.size", 512 << 10);
    settings.put("producer.linger.ms", 50);
    KafkaStreams streams = new KafkaStreams(topology, settings);
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static StoreBuilder<?> store(String name, boolean inMemory) {
    return Stores.keyValueStoreBuilder(
        inMemory ? Stores.inMemoryKeyValueStore(name) : Stores.persistentKeyValueStore(name),
        Serdes.ByteArray(),
        Serdes.ByteArray());
  }

  /** Enough memory that no read goes to disk, and no search for a key that a memtable lacks. */
  public static final class RoomyRocksDb implements RocksDBConfigSetter {
    private final LRUCache cache = new LRUCache(512 << 20);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> settings) {
      var table = (BlockBasedTableConfig) options.tableFormatConfig();
      options.setTableFormatConfig(table.setBlockCache(cache)).setWriteBufferSize(128 << 20);
      options.setMemtablePrefixBloomSizeRatio(0.02).setMemtableWholeKeyFiltering(true);
    }

    @Override
    public void close(String store, Options options) {
      cache.close();
    }
  }
}

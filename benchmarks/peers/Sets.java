import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The set workload on Kafka Streams: one thread, a cached RocksDB store, exactly once. */
public class Sets implements Processor<byte[], byte[], Void, Void> {
    private static final JsonFactory JSON = new JsonFactory();
    private KeyValueStore<String, Long> store;

    @Override
    public void init(ProcessorContext<Void, Void> context) {
        store = context.getStateStore("sets");
    }

    /** A record is one command or an array of them. */
    @Override
    public void process(Record<byte[], byte[]> record) {
        try (JsonParser parser = JSON.createParser(record.value())) {
            for (JsonToken token = parser.nextToken(); token != null; token = parser.nextToken()) {
                if (token == JsonToken.START_OBJECT) {
                    fold(parser);
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private void fold(JsonParser parser) throws IOException {
        String key = null, element = null;
        long mark = 0;
        for (String field = parser.nextFieldName(); field != null; field = parser.nextFieldName()) {
            parser.nextToken();
            switch (field) {
                case "op" -> mark += parser.getText().equals("set.add") ? 1 : 0;
                case "at" -> mark += 2 * parser.getLongValue();
                case "key" -> key = parser.getText();
                case "element" -> element = parser.getText();
                default -> parser.skipChildren();
            }
        }
        String name = key + "|" + element;
        Long old = store.get(name);
        if (old == null || mark > old) {
            store.put(name, mark);
        }
    }

    public static void main(String[] arguments) {
        var bytes = Serdes.ByteArray().deserializer();
        var store = Stores.keyValueStoreBuilder(
                Stores.persistentKeyValueStore("sets"), Serdes.String(), Serdes.Long());
        var topology = new Topology()
                .addSource("commands", bytes, bytes, arguments[1] + ".commands")
                .addProcessor("fold", Sets::new, "commands")
                .addStateStore(store.withCachingEnabled(), "fold");
        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[1]);
        settings.put("state.dir", arguments[2]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", "100");
        settings.put("statestore.cache.max.bytes", Integer.toString(96 << 20));
        settings.put("producer.batch.size", Integer.toString(256 << 10));
        new KafkaStreams(topology, settings).start();
    }
}

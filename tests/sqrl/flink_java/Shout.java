import java.util.Set;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.configuration.*;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.format.EncodingFormat;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.*;
import org.apache.flink.table.types.DataType;

/** A user's own format, which only its jar brings to a cluster. It writes the first column in upper case. */
public class Shout implements SerializationFormatFactory, EncodingFormat<SerializationSchema<RowData>> {
    public String factoryIdentifier() { return "shout"; }
    public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }
    public ChangelogMode getChangelogMode() { return ChangelogMode.insertOnly(); }
    public Shout createEncodingFormat(DynamicTableFactory.Context context, ReadableConfig options) { return this; }

    public SerializationSchema<RowData> createRuntimeEncoder(DynamicTableSink.Context context, DataType type) {
        return row -> row.getString(0).toString().toUpperCase().getBytes();
    }
}

import java.nio.file.*;
import java.util.*;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.*;
import org.apache.flink.types.Row;

/** Prints Flink's type and values for each case, one JSON object a line. Arguments: a CREATE TABLE, and files of cases. */
public class Answers {
    static final ObjectMapper JSON = new ObjectMapper();
    static final int CASES_PER_QUERY = 40;
    static final TableEnvironment FLINK = TableEnvironment.create(EnvironmentSettings.inBatchMode());

    public static void main(String[] arguments) throws Exception {
        FLINK.getConfig().set("parallelism.default", "1").set("table.local-time-zone", "UTC");
        FLINK.getConfig().set("rest.bind-address", "127.0.0.1").set("restart-strategy.type", "none");
        FLINK.executeSql(arguments[0]);
        for (int index = 1; index < arguments.length; index += 2) {
            String template = arguments[index];
            List<String> accepted = new ArrayList<>();
            for (String text : Files.readAllLines(Path.of(arguments[index + 1]))) {
                try {
                    FLINK.sqlQuery(template.replace("$cases", text));
                    accepted.add(text);
                } catch (Throwable error) {
                    fail(text, error);
                }
            }
            for (int start = 0; start < accepted.size(); start += CASES_PER_QUERY) {
                answer(template, accepted.subList(start, Math.min(start + CASES_PER_QUERY, accepted.size())));
            }
        }
        System.exit(0);
    }

    /** A query that fails is halved until the case is found. */
    static void answer(String template, List<String> cases) throws Exception {
        List<Row> rows = new ArrayList<>();
        Table table;
        try {
            table = FLINK.sqlQuery(template.replace("$cases", String.join(", ", cases)));
            table.execute().collect().forEachRemaining(rows::add);
        } catch (Throwable error) {
            if (cases.size() == 1) {
                fail(cases.get(0), error);
            } else {
                answer(template, cases.subList(0, cases.size() / 2));
                answer(template, cases.subList(cases.size() / 2, cases.size()));
            }
            return;
        }
        rows.sort(Comparator.comparing(row -> (Integer) row.getField(0)));
        for (int index = 0; index < cases.size(); index++) {
            List<Object> values = new ArrayList<>();
            for (Row row : rows) values.add(plain(row.getField(index + 1)));
            String type = table.getResolvedSchema().getColumnDataTypes().get(index + 1).toString();
            print(Map.of("sql", cases.get(index), "type", type, "values", values));
        }
    }

    static void fail(String text, Throwable error) throws Exception {
        while (error.getCause() != null) error = error.getCause();
        print(Map.of("sql", text, "error", String.valueOf(error.getMessage()).lines().findFirst().orElse("")));
    }

    static void print(Map<String, Object> answer) throws Exception {
        System.out.println(JSON.writeValueAsString(new TreeMap<>(answer)));
    }

    static Object plain(Object value) {
        if (value == null || value instanceof Boolean) return value;
        if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
        List<Object> items = new ArrayList<>();
        if (value instanceof Object[] array) {
            for (Object item : array) items.add(plain(item));
        } else if (value instanceof Row row) {
            for (int index = 0; index < row.getArity(); index++) items.add(plain(row.getField(index)));
        } else if (value instanceof Map<?, ?> map) {
            map.forEach((key, item) -> items.add(Arrays.asList(plain(key), plain(item))));
        } else {
            return value.toString();
        }
        return items;
    }
}

import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.fs.*;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.plugin.PluginUtils;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.*;
import org.apache.flink.table.api.*;

/**
 * Submits the job that running.py sends as one line of JSON, so that no secret is in a file or on a command line.
 * It answers with lines of JSON on standard error, each after MARK, and stops when standard input closes.
 */
public class Submit {
    static final String MARK = "millpond ";
    static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        JsonNode job = JSON.readTree(input.readLine());
        new Thread(() -> haltWhenClosed(input)).start();
        try {
            run(job);
        } catch (Throwable error) {
            fail(-1, error);
        }
        System.exit(0);
    }

    static void run(JsonNode job) throws Exception {
        Configuration settings = new Configuration();
        job.get("settings").fields().forEachRemaining(x -> settings.setString(x.getKey(), x.getValue().asText()));
        FileSystem.initialize(settings, PluginUtils.createPluginManagerFromRootFolder(settings));
        if (job.hasNonNull("checkpoints")) {
            Path checkpoint = newestCheckpoint(new Path(job.get("checkpoints").asText()));
            if (checkpoint != null) {
                settings.setString("execution.state-recovery.path", checkpoint.toString());
                tell(Map.of("event", "resumed", "checkpoint", checkpoint.toString()));
            }
        }
        TableEnvironment flink = TableEnvironment.create(settings);
        JsonNode statements = job.get("statements");
        for (int index = 0; index < statements.size(); index++) {
            try {
                // An INSERT is only planned here, so that Flink's objection to it has a line of the script.
                String sql = statements.get(index).asText();
                if (sql.startsWith("INSERT")) flink.explainSql(sql);
                else flink.executeSql(sql);
            } catch (Throwable error) {
                fail(index, error);
            }
        }
        tell(Map.of("event", "accepted"));
        if (!job.hasNonNull("statementSet")) return;
        TableResult result = flink.executeSql(job.get("statementSet").asText());
        JobClient client = result.getJobClient().orElseThrow();
        tell(Map.of("event", "started", "id", client.getJobID().toString()));
        if (job.get("waits").asBoolean()) {
            result.await();
            tell(Map.of("event", "finished"));
        }
    }

    /** Each start of a job has a folder of its own, and goes on counting from the checkpoint that it resumed. */
    static Path newestCheckpoint(Path folder) throws IOException {
        FileSystem disk = folder.getFileSystem();
        if (!disk.exists(folder)) return null;
        TreeMap<Long, Path> complete = new TreeMap<>();
        for (FileStatus start : disk.listStatus(folder)) {
            if (!start.isDir()) continue;
            for (FileStatus entry : disk.listStatus(start.getPath())) {
                String name = entry.getPath().getName();
                if (name.matches("chk-\\d+") && disk.exists(new Path(entry.getPath(), "_metadata"))) {
                    complete.put(Long.parseLong(name.substring(4)), entry.getPath());
                }
            }
        }
        return complete.isEmpty() ? null : complete.lastEntry().getValue();
    }

    static void haltWhenClosed(Reader input) {
        try {
            while (input.read() >= 0) {}
        } catch (IOException closed) {
            // The same as its end.
        }
        Runtime.getRuntime().halt(1);
    }

    static void fail(int statement, Throwable error) throws Exception {
        List<String> causes = new ArrayList<>();
        for (; error != null; error = error.getCause()) {
            causes.add(error.getMessage() == null ? error.toString() : error.getMessage());
        }
        tell(Map.of("event", "failed", "statement", statement, "causes", causes));
        Runtime.getRuntime().halt(1);
    }

    static void tell(Map<String, Object> event) throws Exception {
        System.err.println(MARK + JSON.writeValueAsString(event));
    }
}

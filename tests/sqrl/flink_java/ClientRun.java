import java.net.URI;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.table.api.*;
import org.apache.flink.table.api.internal.*;
import org.apache.flink.table.client.cli.*;
import org.apache.flink.table.client.gateway.*;
import org.apache.flink.table.operations.command.SetOperation;

/**
 * Gives a file to Flink's SQL client, as `sql-client.sh -f` does. The client reads it, cuts it into statements, and prints
 * each result. The gateway that it would start is not on PyPI, so a table environment takes the statements in its place.
 */
public class ClientRun implements Executor {
    private final TableEnvironmentInternal session =
        (TableEnvironmentInternal) TableEnvironment.create(EnvironmentSettings.inStreamingMode());
    private TableEnvironmentInternal planner;

    public static void main(String[] arguments) throws Exception {
        Path file = Path.of(arguments[0]);
        try (CliClient client = new CliClient(
                () -> TerminalUtils.createDumbTerminal(System.out), new ClientRun(), file.resolveSibling("history"))) {
            client.executeInNonInteractiveMode(file.toUri());
        }
        System.exit(0);
    }

    public StatementResult executeStatement(String statement) {
        try {
            TableResultInternal result = execute(statement);
            result.await();
            return new StatementResult(result.getResolvedSchema(), result.collectInternal(), false, ResultKind.SUCCESS, null);
        } catch (Exception error) {
            throw new SqlExecutionException("Flink refuses the statement", error);
        }
    }

    /** A planner is for batches or for streams from its start, so it is made after the settings. */
    private TableResultInternal execute(String statement) {
        if (planner == null && session.getParser().parse(statement).get(0) instanceof SetOperation setting) {
            session.getConfig().set(setting.getKey().get(), setting.getValue().get());
            return TableResultInternal.TABLE_RESULT_OK;
        }
        if (planner == null) {
            planner = (TableEnvironmentInternal) TableEnvironment.create(session.getConfig().getConfiguration());
        }
        return (TableResultInternal) planner.executeSql(statement);
    }

    public ReadableConfig getSessionConfig() {
        return session.getConfig();
    }

    public Map<String, String> getSessionConfigMap() {
        return session.getConfig().getConfiguration().toMap();
    }

    public void configureSession(String statement) {
        throw new UnsupportedOperationException();
    }

    public List<String> completeStatement(String statement, int position) {
        throw new UnsupportedOperationException();
    }

    public String deployScript(String script, URI address) {
        throw new UnsupportedOperationException();
    }

    public void close() {}
}

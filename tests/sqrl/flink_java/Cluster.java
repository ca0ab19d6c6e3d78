import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.*;

/** A session cluster on loopback. It prints its REST address, and stops when standard input closes. */
public class Cluster {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("rest.bind-port", "0");
        for (String key : "rest.address rest.bind-address jobmanager.bind-host taskmanager.bind-host".split(" ")) {
            settings.setString(key, "127.0.0.1");
        }
        MiniCluster cluster = new MiniCluster(
            new MiniClusterConfiguration.Builder().setConfiguration(settings).setNumSlotsPerTaskManager(2).build());
        cluster.start();
        System.out.println(cluster.getRestAddress().get());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }
}

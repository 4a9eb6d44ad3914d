import com.sun.net.httpserver.BasicAuthenticator;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import javax.management.ObjectName;
import org.apache.activemq.broker.BrokerService;
import org.jolokia.backend.BackendManager;
import org.jolokia.config.ConfigKey;
import org.jolokia.config.Configuration;
import org.jolokia.http.HttpRequestHandler;
import org.jolokia.restrictor.PolicyRestrictor;
import org.jolokia.util.QuietLogHandler;
import org.json.simple.JSONAware;

/**
 * ActiveMQ with Jolokia in front, which Debian packages apart and without the web console.
 * Arguments: the HTTP port, the STOMP port, a Jolokia policy file, a user and a password.
 */
public class Broker {
    /** The attributes of Artemis's QueueControl that tell of its messages. */
    public interface ArtemisQueueMBean {
        long getMessageCount();
        int getDeliveringCount();
        long getScheduledCount();
        boolean isPaused();
        void change(int pending, int delivering, int scheduled, boolean paused);
    }

    public static class ArtemisQueue implements ArtemisQueueMBean {
        int pending, delivering, scheduled;
        boolean paused;

        public long getMessageCount() { return pending + delivering + scheduled; }
        public int getDeliveringCount() { return delivering; }
        public long getScheduledCount() { return scheduled; }
        public boolean isPaused() { return paused; }

        public void change(int pending, int delivering, int scheduled, boolean paused) {
            this.pending += pending;
            this.delivering += delivering;
            this.scheduled += scheduled;
            this.paused = paused;
        }
    }

    public interface ArtemisMBean {
        String addQueue(String name, String routing) throws Exception;
    }

    public static class Artemis implements ArtemisMBean {
        public String addQueue(String name, String routing) throws Exception {
            String quoted = ObjectName.quote(name);
            return register(new ArtemisQueue(), "org.apache.activemq.artemis:broker=\"main\""
                + ",component=addresses,address=" + quoted + ",subcomponent=queues,routing-type="
                + ObjectName.quote(routing) + ",queue=" + quoted);
        }
    }

    static String register(Object bean, String name) throws Exception {
        ManagementFactory.getPlatformMBeanServer().registerMBean(bean, new ObjectName(name));
        return name;
    }

    static void answer(HttpRequestHandler jolokia, HttpExchange exchange) throws IOException {
        var uri = exchange.getRequestURI();
        Map<String, String[]> query = new HashMap<>();
        for (String pair : uri.getQuery() == null ? new String[0] : uri.getQuery().split("&")) {
            query.put(pair.split("=")[0], new String[] {pair.split("=")[1]});
        }
        String path = uri.getPath().substring(exchange.getHttpContext().getPath().length());
        JSONAware reply;
        try {
            String origin = exchange.getRequestHeaders().getFirst("Origin");
            jolokia.checkAccess("localhost", "127.0.0.1", origin);
            reply = exchange.getRequestMethod().equals("GET")
                ? jolokia.handleGetRequest(uri.toString(), path, query)
                : jolokia.handlePostRequest(uri.toString(), exchange.getRequestBody(), "UTF-8", query);
        } catch (Throwable error) {
            reply = jolokia.handleThrowable(error);
        }
        byte[] body = reply.toJSONString().getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] args) throws Exception {
        var broker = new BrokerService();
        broker.setBrokerName("main");
        broker.setPersistent(false);
        broker.setAdvisorySupport(false);
        broker.getManagementContext().setCreateConnector(false);
        broker.addConnector("stomp://127.0.0.1:" + args[1]);
        broker.start();
        register(new Artemis(), "test:type=Artemis");

        var config = new Configuration(ConfigKey.AGENT_ID, "test");
        var log = new QuietLogHandler();
        var policy = new PolicyRestrictor(new FileInputStream(args[2]));
        var jolokia = new HttpRequestHandler(config, new BackendManager(config, log, policy), log);
        var http = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        for (String root : new String[] {"/api/jolokia", "/console/jolokia"}) {
            http.createContext(root, exchange -> answer(jolokia, exchange))
                .setAuthenticator(new BasicAuthenticator("console") {
                    public boolean checkCredentials(String user, String password) {
                        return user.equals(args[3]) && password.equals(args[4]);
                    }
                });
        }
        http.start();
    }
}

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.concurrent.Callable;
import javax.security.auth.Subject;
import javax.security.auth.callback.Callback;
import javax.security.sasl.AuthorizeCallback;
import javax.security.sasl.Sasl;
import javax.security.sasl.SaslServer;

/**
 * The server's side of SASL GSSAPI, by the JDK's classes that a Kafka broker uses too. Each line
 * of input is a conversation's name and a token. Each answer is a state and a token.
 */
class SaslAcceptor {
    public static void main(String[] arguments) throws Exception {
        String keytab = arguments[0], service = arguments[1], host = arguments[2];
        var subject = new Subject();
        var module = new com.sun.security.auth.module.Krb5LoginModule();
        module.initialize(subject, null, Map.of(), Map.of(
            "useKeyTab", "true", "keyTab", keytab, "storeKey", "true", "isInitiator", "false",
            "principal", service + "/" + host));
        module.login();
        module.commit();
        Callable<SaslServer> create = () ->
            Sasl.createSaslServer("GSSAPI", service, host, Map.of(), SaslAcceptor::authorize);
        var servers = new HashMap<String, SaslServer>();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ", -1);
            try {
                if (!servers.containsKey(words[0])) {
                    servers.put(words[0], Subject.callAs(subject, create));
                }
                var server = servers.get(words[0]);
                byte[] reply = server.evaluateResponse(HexFormat.of().parseHex(words[1]));
                System.out.println(server.isComplete()
                    ? "done " + server.getAuthorizationID()
                    : "more " + HexFormat.of().formatHex(reply == null ? new byte[0] : reply));
            } catch (Exception refusal) {
                System.out.println("refused -");
            }
        }
    }

    static void authorize(Callback[] callbacks) {
        var asked = (AuthorizeCallback) callbacks[0];
        asked.setAuthorized(asked.getAuthenticationID().equals(asked.getAuthorizationID()));
    }
}

# No image is published. Build the Dockerfile, push it, and name it here.
image:
  repository: jobtide
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:0123…. It outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads and the others stand by.
replicas: 2
# Two releases in one namespace need different names here, or only one of them works.
leaseName: operator.jobtide.sh

# Uninstalling the chart, or setting one of these back to false, leaves the CRDs in place.
crds:
  # Turn this off only if something else installs them, such as another release of this chart.
  jobtide: true
  # For keda.sh manifests on a cluster that does not have KEDA's own CRDs.
  keda: false

# The API groups to serve: jobtide.sh, keda.sh or both. If empty, jobtide.sh is served, and keda.sh
# too when its CRDs are jobtide's. Stop KEDA before naming keda.sh, or both will create Jobs.
groups: []

# Serve only these namespaces, with a Role in each. They must exist. If empty, all are served.
watchNamespaces: []

scaledObjects:
  # Serving them lets the operator scale any workload, manage HPAs and patch any pod. If false, it
  # gets none of those rights, and serves only ScaledJobs.
  enabled: true
  # Anything with /scale can be a target. To read its pod template too, as a trigger's `…FromEnv`
  # keys need, name each kind other than Deployment and StatefulSet.
  # For example: [{apiGroup: argoproj.io, resources: [rollouts]}]
  otherTargets: []

# The API from which the HPAs of keda.sh ScaledObjects get their numbers. jobtide.sh ScaledObjects do
# not need it. A cluster can have only one provider: see docs/guides/install.md.
externalMetrics:
  # true, false or auto. With auto it is registered if the release serves keda.sh ScaledObjects and
  # Helm sees no other provider. Argo CD and `helm template` cannot see the cluster, so set true there.
  # It is never registered for a dry run, or with no replicas.
  enabled: auto
  # A Secret with tls.crt and tls.key for jobtide-external-metrics.NAMESPACE.svc. If empty, each replica
  # makes and renews its own certificate, and adds it to the APIService.
  certSecret: ""
  # With `certSecret`, give its CA as PEM, or annotations for the APIService that have it filled in,
  # such as cert-manager.io/inject-ca-from.
  caBundle: ""
  annotations: {}

# Log what would be done, from one replica with read-only rights. It covers keda.sh unless `groups`
# leaves that out.
dryRun: false

# immediate or gradual, for keda.sh ScaledJobs that name no rollout strategy. If empty, gradual, but
# immediate for those that set rollout.propagationPolicy.
defaultRollout: ""

# Begins the source and subject of each CloudEvent, unless its CloudEventSource gives another name.
# If empty, kubernetes-default.
clusterName: ""

log:
  level: info
  # text or json
  format: json

# The operator's policy file: see docs/concepts/security.md. The operator's rights follow
# `restrictSecretAccess` and `clusterObjectNamespace`, so set those here and not by variable.
policy: {}

rbac:
  create: true
  # With `watchNamespaces`, turning this off leaves the operator no right at the cluster's scope.
  # ClusterTriggerAuthentications, ClusterCloudEventSources and JobPools stop working, and /metrics
  # refuses every token until an administrator lets the operator review them: see docs/guides/install.md.
  clusterAuthentications: true
  # The ServiceAccounts for which the operator may request tokens, for boundServiceAccountToken,
  # Vault and pod identities. For example: [{namespace: media, names: [queue-reader]}]
  serviceAccountTokens: []
  # Roles, bound to nobody, for people who run `jobtide explain`, `jobtide top` and `jobtide logs`.
  viewer: true

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  # Such as eks.amazonaws.com/role-arn. Tenants use the identity only where `policy.grants` says so.
  annotations: {}

metrics:
  # Serve /metrics over HTTPS on port 8443, to tokens that may get that URL. If false, it is plain HTTP
  # on port 8080, and any pod can read every namespace's backlogs.
  secure: true
  # A Secret with tls.crt and tls.key for that port. If empty, each replica signs its own certificate.
  certSecret: ""

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
  # If empty, Prometheus sends the token of an account that the chart makes, which may only read
  # metrics. To send its own, name /var/run/secrets/kubernetes.io/serviceaccount/token, and bind the
  # metrics-reader ClusterRole to it.
  bearerTokenFile: ""
  # If empty, the certificate is checked against the ca.crt of `metrics.certSecret`, for the name
  # SERVICE.NAMESPACE.svc. A self-signed one is not checked.
  tlsConfig: {}
  interval: 30s
  # Prometheus's own default applies unless you set it:
  # scrapeTimeout: 10s
  # Keeps `namespace` as the ScaledJob's, which jobtide's dashboard and alerts go by.
  honorLabels: true
  relabelings: []
  metricRelabelings:
    # KEDA's dashboards look for it under another name.
    - sourceLabels: [__name__, namespace]
      regex: keda_.*;(.+)
      targetLabel: exported_namespace

# Also push KEDA's metrics to an OpenTelemetry collector: see docs/guides/opentelemetry.md.
opentelemetry:
  # Such as http://collector.monitoring:4318. If empty, nothing is pushed.
  endpoint: ""
  # http/protobuf or grpc. Other OTEL_ variables go in `extraEnv`.
  protocol: http/protobuf

# Created only for two or more replicas.
podDisruptionBudget:
  enabled: true

# The limit is enough for 10,000 objects with 50,000 pending pods; see docs/reference/performance.md.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 512Mi

# These two meet the Pod Security level `restricted`. The user comes from the image, so that OpenShift
# can assign its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# If empty, replicas prefer different nodes.
topologySpreadConstraints: []

# More flags for `jobtide operator`, such as --kube-api-qps=50.
extraArgs: []
extraEnv: []
extraEnvFrom: []
# Certificates mounted at /custom/ca are trusted beside the system's.
extraVolumes: []
extraVolumeMounts: []

# Replaces the release's name in the names of objects.
fullnameOverride: ""

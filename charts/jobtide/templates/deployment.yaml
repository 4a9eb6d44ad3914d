{{- /* Each of these also decides the operator's rights, which an extra variable or flag would not. */}}
{{- $values := dict "WATCH_NAMESPACE" "watchNamespaces" "KEDA_CLUSTER_OBJECT_NAMESPACE" "policy.clusterObjectNamespace" "KEDA_RESTRICT_SECRET_ACCESS" "policy.restrictSecretAccess" "--groups" "groups" "--dry-run" "dryRun" "--policy" "policy" "--leader-election-id" "leaseName" "--metrics-secure-bind-address" "metrics.secure" "--external-metrics-bind-address" "externalMetrics.enabled" }}
{{- range .Values.extraEnv }}
{{- if hasKey $values .name }}
{{- fail (printf "extraEnv: the operator's rights depend on %s; set the value %s instead" .name (get $values .name)) }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- if hasKey $values $flag }}
{{- fail (printf "extraArgs: the operator's rights depend on %s; set the value %s instead" $flag (get $values $flag)) }}
{{- end }}
{{- end }}
{{- if and .Values.metrics.certSecret (not .Values.metrics.secure) }}
{{- fail "metrics.certSecret: it is for HTTPS; remove it, or set metrics.secure" }}
{{- end }}
{{- $external := include "jobtide.externalMetrics" . }}
{{- $externalCert := and $external (.Values.externalMetrics).certSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jobtide.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "jobtide.replicas" . }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "jobtide.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "jobtide.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # The operator reads its policy once, so a new one needs new pods.
        checksum/policy: {{ toYaml .Values.policy | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "jobtide.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "jobtide.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            {{- if .Values.metrics.secure }}
            # Only a port-forward, such as those of `explain` and `top`, arrives here.
            - --metrics-bind-address=127.0.0.1:8080
            - --metrics-secure-bind-address=:8443
            {{- else }}
            - --metrics-bind-address=:8080
            {{- end }}
            {{- if .Values.metrics.certSecret }}
            - --metrics-cert-dir=/etc/jobtide-tls
            {{- end }}
            {{- if $external }}
            - --external-metrics-bind-address=:6443
            {{- if $externalCert }}
            - --cert-dir=/etc/jobtide-external-metrics-tls
            {{- else }}
            - --external-metrics-service={{ include "jobtide.externalMetrics.service" . }}
            {{- end }}
            {{- end }}
            - --health-probe-bind-address=:8081
            - --policy=/etc/jobtide/policy.yaml
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- else }}
            - --leader-elect
            - --leader-election-id={{ .Values.leaseName }}
            {{- end }}
            {{- with include "jobtide.groups" . }}
            - --groups={{ . }}
            {{- end }}
            {{- with .Values.defaultRollout }}
            - --default-rollout={{ . }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ print "--k8s-cluster-name=" . | quote }}
            {{- end }}
            {{- if (.Values.opentelemetry).endpoint }}
            - --enable-opentelemetry-metrics
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.watchNamespaces }}
            - name: WATCH_NAMESPACE
              value: {{ join "," . | quote }}
            {{- end }}
            {{- with (.Values.opentelemetry).endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ quote . }}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: {{ $.Values.opentelemetry.protocol | default "http/protobuf" }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            {{- if .Values.metrics.secure }}
            - name: https
              containerPort: 8443
            {{- end }}
            - name: health
              containerPort: 8081
            {{- if $external }}
            - name: external
              containerPort: 6443
          lifecycle:
            # The Service sends HPAs' requests to a pod for a moment after its deletion.
            preStop:
              exec:
                command: [python, -c, "import time; time.sleep(5)"]
            {{- end }}
          startupProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: policy
              mountPath: /etc/jobtide
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- if .Values.metrics.certSecret }}
            - name: metrics-tls
              mountPath: /etc/jobtide-tls
              readOnly: true
            {{- end }}
            {{- if $externalCert }}
            - name: external-metrics-tls
              mountPath: /etc/jobtide-external-metrics-tls
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: policy
          configMap:
            name: {{ include "jobtide.fullname" . | quote }}
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
        {{- with .Values.metrics.certSecret }}
        - name: metrics-tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with $externalCert }}
        - name: external-metrics-tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "jobtide.selector" . | nindent 14 }}
      {{- end }}
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}

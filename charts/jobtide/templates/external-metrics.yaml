{{- if include "jobtide.externalMetrics" . }}
{{- $values := .Values.externalMetrics | default dict }}
{{- if and $values.certSecret (not (or $values.caBundle $values.annotations)) }}
{{- fail "externalMetrics.certSecret: the API server must trust it; set externalMetrics.caBundle, or externalMetrics.annotations such as cert-manager.io/inject-ca-from" }}
{{- end }}
{{- if and $values.caBundle (not $values.certSecret) }}
{{- fail "externalMetrics.caBundle: it is for a certificate of your own; remove it, or set externalMetrics.certSecret" }}
{{- end }}
{{- $service := include "jobtide.externalMetrics.service" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $service }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "jobtide.labels" . | nindent 4 }}
spec:
  # Every replica answers, leader or not.
  selector:
    {{- include "jobtide.selector" . | nindent 4 }}
  ports:
    - name: external
      port: 443
      targetPort: external
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.external.metrics.k8s.io
  labels:
    {{- include "jobtide.labels" . | nindent 4 }}
  {{- with $values.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: {{ quote $service }}
    namespace: {{ quote .Release.Namespace }}
    port: 443
  {{- /* Otherwise the field is left out, so that an upgrade or a sync keeps what the replicas wrote. */}}
  {{- with $values.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{- define "jobtide.externalMetrics.service" -}}
{{ include "jobtide.fullname" . | trunc 46 | trimSuffix "-" }}-external-metrics
{{- end }}

{{/* Not empty if the operator may come to serve keda.sh ScaledObjects. */}}
{{- define "jobtide.externalMetrics.useful" -}}
{{- if and (include "jobtide.scaledObjects" .) (contains "keda.sh" (include "jobtide.rights.groups" .)) }}true{{ end }}
{{- end }}

{{/* Not empty if the release registers the external metrics API. */}}
{{- define "jobtide.externalMetrics" -}}
{{- $wanted := dig "enabled" "auto" (.Values.externalMetrics | default dict) | toString }}
{{- $useful := include "jobtide.externalMetrics.useful" . }}
{{- /* An APIService that nothing answers would hold up the deletion of every namespace. */}}
{{- if or .Values.dryRun (not (int .Values.replicas)) }}
{{- else if eq $wanted "true" }}
{{- if not $useful }}
{{- fail "externalMetrics.enabled: only keda.sh ScaledObjects use that API; set scaledObjects.enabled and put keda.sh in groups, or leave it at auto" }}
{{- end -}}
true
{{- else if and (eq $wanted "auto") $useful .Values.crds.keda }}
{{- if not (include "jobtide.foreignCrd" "scaledobjects.keda.sh") }}
{{- include "jobtide.externalMetrics.free" . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if the API has no provider, or this release is the one. */}}
{{- define "jobtide.externalMetrics.free" -}}
{{- $found := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.external.metrics.k8s.io" }}
{{- if $found }}
{{- $service := $found.spec.service | default dict }}
{{- if and (eq $service.namespace .Release.Namespace) (eq $service.name (include "jobtide.externalMetrics.service" .)) }}true{{ end }}
{{- else if .Capabilities.APIVersions.Has "external.metrics.k8s.io/v1beta1" }}
{{- /* Argo CD tells a chart which APIs there are, but lets it read no object. */}}
{{- fail "externalMetrics.enabled: the cluster has an external metrics API, and the chart cannot see whose it is; set true if it is this release's, or else false" }}
{{- else -}}
true
{{- end }}
{{- end }}

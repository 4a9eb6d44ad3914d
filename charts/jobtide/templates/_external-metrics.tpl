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
{{- else if and (eq $wanted "auto") $useful .Values.rbac.create (include "jobtide.rights.clusterScope" .) }}
{{- if include "jobtide.externalMetrics.servesKeda" . }}
{{- include "jobtide.externalMetrics.free" . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if keda.sh is named, or the operator will find that its CRD is jobtide's. */}}
{{- define "jobtide.externalMetrics.servesKeda" -}}
{{- with include "jobtide.groups" . }}
{{- if contains "keda.sh" . }}true{{ end }}
{{- else }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "scaledobjects.keda.sh" }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $crd) "jobtide" }}true{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if the API is seen to have no provider, or this release is the one. */}}
{{- define "jobtide.externalMetrics.free" -}}
{{- with lookup "apiregistration.k8s.io/v1" "APIService" "" "v1beta1.external.metrics.k8s.io" }}
{{- $service := .spec.service | default dict }}
{{- if and (eq $service.namespace $.Release.Namespace) (eq $service.name (include "jobtide.externalMetrics.service" $)) }}true{{ end }}
{{- else }}
{{- /* Under `helm template` and Argo CD every look-up finds nothing, even this, which all clusters have. */}}
{{- if lookup "apiregistration.k8s.io/v1" "APIService" "" "v1." }}true{{ end }}
{{- end }}
{{- end }}

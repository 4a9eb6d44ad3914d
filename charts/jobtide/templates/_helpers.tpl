{{- define "jobtide.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-jobtide" .Release.Name) (contains "jobtide" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{/* For objects outside the release's namespace, where two releases of one name would collide. */}}
{{- define "jobtide.sharedName" -}}
{{- list (include "jobtide.fullname" .) .Release.Namespace | uniq | join "-" -}}
{{- end }}

{{- define "jobtide.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "jobtide.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name: name the account to use, or set serviceAccount.create" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{/* `explain` and `top` find the operator by the name label, so no value changes it. */}}
{{- define "jobtide.selector" -}}
app.kubernetes.io/name: jobtide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "jobtide.labels" -}}
{{ include "jobtide.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/part-of: jobtide
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "jobtide.metadata" -}}
name: {{ include "jobtide.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "jobtide.labels" . | nindent 2 }}
{{- end }}

{{- define "jobtide.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}
{{- end }}

{{/* A dry run takes no Lease, so a second replica would only repeat the first one's log. */}}
{{- define "jobtide.replicas" -}}
{{- ternary (min 1 .Values.replicas) (int .Values.replicas) .Values.dryRun -}}
{{- end }}

{{/*
The value of --groups. It is empty when the operator is to go by the CRD's label, which takes a right
at the cluster's scope.
*/}}
{{- define "jobtide.groups" -}}
{{- if .Values.groups -}}
{{- join "," .Values.groups -}}
{{- else if or .Values.dryRun .Values.crds.keda -}}
jobtide.sh,keda.sh
{{- else if .Values.watchNamespaces -}}
jobtide.sh
{{- end -}}
{{- end }}

{{/* Not empty if ScaledObjects are served. `helm upgrade --reuse-values` may not have the value. */}}
{{- define "jobtide.scaledObjects" -}}
{{- if dig "enabled" true (.Values.scaledObjects | default dict) }}true{{ end }}
{{- end }}

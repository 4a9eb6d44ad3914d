{{- define "jobtide.rights.viewer" -}}
- apiGroups: [jobtide.sh, keda.sh]
  resources: [scaledjobs, scaledobjects]
  verbs: [get, list]
{{- if not .Values.watchNamespaces }}
# Its status names every member, so this counts only where the role is bound for the whole cluster.
- apiGroups: [jobtide.sh]
  resources: [jobpools]
  verbs: [get, list]
{{- end }}
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list]
{{- include "jobtide.rights.otherTargets" . }}
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- end }}

{{/* Apart from the viewer's, since RBAC cannot limit this to the pods of ScaledJobs. */}}
{{- define "jobtide.rights.logs" -}}
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
{{- end }}

{{- define "jobtide.rights.live" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote .Values.leaseName }}]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
# A WebSocket needs get, and from Kubernetes 1.35 create too.
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
{{- end }}

{{- if and .Values.rbac.create .Values.rbac.viewer }}
{{- $name := include "jobtide.sharedName" . }}
{{- $rules := include "jobtide.rights.viewer" . }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-viewer") "namespace" . "rules" $rules "unbound" true) }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-log-viewer") "namespace" . "rules" (include "jobtide.rights.logs" $) "unbound" true) }}
{{- end }}
{{- $rules = include "jobtide.rights.live" . }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-live-viewer") "namespace" .Release.Namespace "rules" $rules "unbound" true) }}
{{- end }}

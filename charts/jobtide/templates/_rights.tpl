{{/* The groups that the operator may come to serve, as a JSON list. */}}
{{- define "jobtide.rights.groups" -}}
{{- include "jobtide.groups" . | default "jobtide.sh,keda.sh" | splitList "," | toJson -}}
{{- end }}

{{/* The same for CloudEventSources, which have groups of their own. */}}
{{- define "jobtide.rights.eventingGroups" -}}
{{- $groups := list }}
{{- range include "jobtide.rights.groups" . | fromJsonArray }}
{{- $groups = append $groups (print "eventing." .) }}
{{- end }}
{{- toJson $groups -}}
{{- end }}

{{/* What the operator needs in every namespace that it serves. */}}
{{- define "jobtide.rights.served" -}}
{{- $groups := include "jobtide.rights.groups" . }}
{{- $eventing := include "jobtide.rights.eventingGroups" . }}
{{- if include "jobtide.scaledObjects" . }}
{{- include "jobtide.rights.scaledObjects" . }}
{{- end }}
- apiGroups: {{ $eventing }}
  resources: [cloudeventsources]
  verbs: [list, watch]
- apiGroups: {{ $groups }}
  resources: [scaledjobs, triggerauthentications]
  verbs: [get, list, watch]
{{- if not (contains "," $groups) }}
# A ScaledJob may have a namesake in the other group, and only one of the two may create Jobs.
- apiGroups: [{{ ternary "jobtide.sh" "keda.sh" (contains "keda.sh" $groups) }}]
  resources: [scaledjobs]
  verbs: [list, watch]
{{- end }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# A ScaledJob's last proven template and its used-up cron windows are kept in one of these.
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list{{ if not .Values.dryRun }}, create, delete{{ end }}]
# Only an event says why a Job has no pod.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
- apiGroups: [""]
  resources: [{{ if not .Values.policy.restrictSecretAccess }}secrets, {{ end }}configmaps, serviceaccounts]
  verbs: [get, list, watch]
{{- if not .Values.dryRun }}
- apiGroups: {{ $groups }}
  resources: [scaledjobs, scaledjobs/status, triggerauthentications, triggerauthentications/status]
  verbs: [patch]
- apiGroups: {{ $eventing }}
  resources: [cloudeventsources, cloudeventsources/status]
  verbs: [patch]
# Some clusters, such as OpenShift, ask for this of whoever names a ScaledJob as a Job's owner.
- apiGroups: {{ $groups }}
  resources: [scaledjobs/finalizers]
  verbs: [update]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create, patch, delete]
# A pod is only ever tried, by a server-side dry run, before a rollout deletes anything.
- apiGroups: [""]
  resources: [pods, events]
  verbs: [create]
{{- end }}
{{- end }}

{{/* What ScaledObjects add to that. */}}
{{- define "jobtide.rights.scaledObjects" -}}
{{- $groups := include "jobtide.rights.groups" . }}
- apiGroups: {{ $groups }}
  resources: [scaledobjects]
  verbs: [list, watch]
{{- if not (contains "," $groups) }}
# A ScaledObject of the other group may have the same target, and only one of the two may scale it.
- apiGroups: [{{ ternary "jobtide.sh" "keda.sh" (contains "keda.sh" $groups) }}]
  resources: [scaledobjects]
  verbs: [list, watch]
{{- end }}
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list, watch]
{{- include "jobtide.rights.otherTargets" . }}
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get{{ if not .Values.dryRun }}, patch{{ end }}]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch{{ if not .Values.dryRun }}, create, patch, delete{{ end }}]
# A cpu or memory trigger needs a request, which a LimitRange may supply.
- apiGroups: [""]
  resources: [limitranges]
  verbs: [list]
{{- if not .Values.dryRun }}
- apiGroups: {{ $groups }}
  resources: [scaledobjects, scaledobjects/status]
  verbs: [patch]
# Some clusters ask for this of whoever names a ScaledObject as an HPA's owner.
- apiGroups: {{ $groups }}
  resources: [scaledobjects/finalizers]
  verbs: [update]
# For the label that warns a pod of a scale-in, and the cost that spares a busy one.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- end }}

{{/* To read the pod templates of the targets that are neither Deployments nor StatefulSets. */}}
{{- define "jobtide.rights.otherTargets" -}}
{{- range (.Values.scaledObjects).otherTargets }}
- apiGroups: [{{ quote .apiGroup }}]
  resources: {{ toJson .resources }}
  verbs: [get]
{{- end }}
{{- end }}

{{/* What it needs of kinds that have no namespace. */}}
{{- define "jobtide.rights.cluster" -}}
{{- $groups := include "jobtide.rights.groups" . }}
{{- $eventing := include "jobtide.rights.eventingGroups" . }}
{{- if .Values.rbac.clusterAuthentications }}
- apiGroups: {{ $groups }}
  resources: [clustertriggerauthentications]
  verbs: [get, list, watch]
- apiGroups: {{ $eventing }}
  resources: [clustercloudeventsources]
  verbs: [list, watch]
{{- if not .Values.dryRun }}
- apiGroups: {{ $groups }}
  resources: [clustertriggerauthentications, clustertriggerauthentications/status]
  verbs: [patch]
- apiGroups: {{ $eventing }}
  resources: [clustercloudeventsources, clustercloudeventsources/status]
  verbs: [patch]
{{- end }}
{{- end }}
{{- if and (include "jobtide.rights.clusterScope" .) (contains "jobtide.sh" $groups) }}
- apiGroups: [jobtide.sh]
  resources: [jobpools]
  verbs: [list, watch]
{{- if not .Values.dryRun }}
- apiGroups: [jobtide.sh]
  resources: [jobpools/status]
  verbs: [patch]
{{- end }}
{{- end }}
{{- if not (include "jobtide.groups" .) }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    - scaledjobs.keda.sh
    - scaledobjects.keda.sh
    - cloudeventsources.eventing.keda.sh
    - clustercloudeventsources.eventing.keda.sh
  verbs: [list, watch]
{{- end }}
{{- end }}

{{/* Not empty unless the release is to have no object at the cluster's scope. */}}
{{- define "jobtide.rights.clusterScope" -}}
{{- if or (not .Values.watchNamespaces) .Values.rbac.clusterAuthentications }}true{{ end }}
{{- end }}

{{/* To ask who a caller is and what it may do. Neither kind is stored. */}}
{{- define "jobtide.rights.reviews" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "jobtide.rights.metrics" -}}
- nonResourceURLs: [/metrics]
  verbs: [get]
{{- end }}

{{/* To put each replica's certificate into the APIService's caBundle. */}}
{{- define "jobtide.rights.apiService" -}}
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1beta1.external.metrics.k8s.io]
  verbs: [list, watch, patch]
{{- end }}

{{- define "jobtide.rights.lease" -}}
# RBAC cannot limit a create to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote .Values.leaseName }}]
  verbs: [get, update]
{{- end }}

{{/* What ClusterTriggerAuthentications refer to. */}}
{{- define "jobtide.rights.clusterObjects" -}}
- apiGroups: [""]
  resources: [secrets, configmaps, serviceaccounts]
  verbs: [get, list, watch]
{{- end }}

{{/*
A role, and unless `unbound` its binding to the operator, or to another `account`. Takes `root`,
`name` and `rules` as text, and is a ClusterRole unless it has a `namespace`.
*/}}
{{- define "jobtide.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "jobtide.role.metadata" . | nindent 2 }}
rules:
  {{- trim .rules | nindent 2 }}
{{- if not .unbound }}
{{- include "jobtide.binding" . }}
{{- end }}
{{- end }}

{{/* The binding alone. With `role` it binds one of Kubernetes's own. */}}
{{- define "jobtide.binding" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "jobtide.role.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .role | default .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "jobtide.serviceAccountName" .root) | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}

{{- define "jobtide.role.metadata" -}}
name: {{ quote .name }}
{{- with .namespace }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "jobtide.labels" .root | nindent 2 }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "jobtide.sharedName" . }}
{{- $served := include "jobtide.rights.served" . }}

{{- range .Values.watchNamespaces }}
{{- include "jobtide.role" (dict "root" $ "name" $name "namespace" . "rules" $served) }}
{{- end }}

{{- with print (ternary $served "" (empty .Values.watchNamespaces)) (include "jobtide.rights.cluster" .) }}
{{- include "jobtide.role" (dict "root" $ "name" $name "rules" .) }}
{{- end }}

{{- $external := include "jobtide.externalMetrics" . }}
{{- if or $external (include "jobtide.rights.clusterScope" .) }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-reviews") "rules" (include "jobtide.rights.reviews" .)) }}
{{- if .Values.metrics.secure }}
{{- $account := print (include "jobtide.fullname" .) "-metrics-reader" }}
{{- $unbound := or (not .Values.serviceMonitor.enabled) .Values.serviceMonitor.bearerTokenFile }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-metrics-reader") "rules" (include "jobtide.rights.metrics" .) "account" $account "unbound" $unbound) }}
{{- end }}
{{- end }}

{{- if $external }}
{{- include "jobtide.binding" (dict "root" $ "name" (print $name "-auth-reader") "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}
{{- if not (.Values.externalMetrics).certSecret }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-api-service") "rules" (include "jobtide.rights.apiService" .)) }}
{{- end }}
{{- end }}

{{- if not .Values.dryRun }}
{{- $rules := include "jobtide.rights.lease" . }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-lease") "namespace" .Release.Namespace "rules" $rules) }}
{{- end }}

{{- if or .Values.policy.restrictSecretAccess (and .Values.watchNamespaces .Values.rbac.clusterAuthentications) }}
{{- $namespace := .Values.policy.clusterObjectNamespace | default .Release.Namespace }}
{{- $rules := include "jobtide.rights.clusterObjects" . }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-cluster-objects") "namespace" $namespace "rules" $rules) }}
{{- end }}

{{- $accounts := dict }}
{{- range .Values.rbac.serviceAccountTokens }}
{{- $_ := set $accounts .namespace (concat (get $accounts .namespace | default list) .names) }}
{{- end }}
{{- range $namespace, $names := $accounts }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "serviceaccounts/token") "resourceNames" $names "verbs" (list "create") }}
{{- include "jobtide.role" (dict "root" $ "name" (print $name "-tokens") "namespace" $namespace "rules" (toYaml (list $rule))) }}
{{- end }}
{{- end }}

{{- define "operator.jobRules" -}}
- apiGroups: [doris-streaming.dev]
  resources: [streamingjobs]
  # patch adds and removes the finalizer.
  verbs: [get, list, watch, patch]
- apiGroups: [doris-streaming.dev]
  resources: [streamingjobs/status]
  verbs: [patch]
- apiGroups: ['']
  resources: [pods]
  verbs: [get, list, watch, create, delete]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get, list, create, update, delete]
- apiGroups: ['']
  resources: [events]
  # list finds out why a pod does not start.
  verbs: [list, create]
{{- end -}}

{{- define "operator.ownRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "operator.fullname" . | quote }}]
  verbs: [get, update]
# Names a slot that a deleted namespace left behind.
- apiGroups: ['']
  resources: [events]
  verbs: [create]
{{- end -}}

{{- define "operator.tokenRules" -}}
# A worker proves with a token which pod it is.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- end -}}

{{/* A role with the named rules and its binding. Without a namespace, both are cluster-wide. */}}
{{- define "operator.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s:%s" (include "operator.qualifiedName" .root) .rules }}
{{- $metadata := dict "name" $name "labels" (include "operator.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include (printf "operator.%sRules" .rules) .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- if .Values.rbac.create }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "operator.grant" (dict "root" $ "rules" "job" "namespace" .) }}
{{- end }}
{{- include "operator.grant" (dict "root" . "rules" "own" "namespace" .Release.Namespace) }}
{{- include "operator.grant" (dict "root" . "rules" "token") }}
{{- end }}

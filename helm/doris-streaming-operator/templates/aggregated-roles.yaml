{{- if .Values.rbac.aggregateRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "operator.qualifiedName" . }}:view
  labels:
    {{- include "operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [doris-streaming.dev]
    resources: [streamingjobs, streamingjobs/status]
    verbs: [get, list, watch]
---
# admin includes edit, and edit includes view. None of them writes status, which stores checkpoints.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "operator.qualifiedName" . }}:edit
  labels:
    {{- include "operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: [doris-streaming.dev]
    resources: [streamingjobs]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}

{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "operator.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this never blocks a drain when there is one replica.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "operator.selectorLabels" . | nindent 6 }}
{{- end }}
